// The GPU's two conversions of float16. Not every host compiler has that type.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

// The highest exponent means infinity or NaN. The two lowest have steps of the same size.
inline float WidenFloat16(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float finite = std::ldexp(fraction + (exponent > 0) * 1024.0f, std::max(exponent, 1) - 25);
  const float magnitude = exponent < 31 ? finite : fraction == 0 ? INFINITY : NAN;
  return bits >> 15 ? -magnitude : magnitude;
}

inline uint16_t RoundToFloat16(float number) {
  if (std::isnan(number)) return 0x7fff;
  // Rounding up may carry into the exponent, and 65536 has the bits of infinity.
  const float magnitude = std::min(std::abs(number), 65536.0f);
  const int exponent = std::max(std::ilogb(magnitude), -14);
  const int steps = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return std::signbit(number) << 15 | (((exponent + 14) << 10) + steps);
}
