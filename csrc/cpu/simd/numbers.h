// Loads values as the numbers that they are weighted and added up in, and rounds them back. Only
// Arm can convert float16 at every level, so elsewhere that takes integer operations.
#pragma once

#include <cstdint>
#include <type_traits>

#include "common/element_type.h"
#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

// This mirrors SumTypeOf.
template <class Value>
using SumOf = std::conditional_t<sizeof(Value) == 2, float, Value>;

// Calls `body` with a zero of the C++ type for `type`, which must be a float or int32. Integers are
// taken as unsigned, so that their sums wrap around.
template <class Body>
SEGOPS_INLINE void VisitNumber(const ElementType& type, Body body) {
  if (type.kind != Kind::kFloat) return body(uint32_t{});
  if (type.bytes == sizeof(float)) return body(float{});
  if (type.bytes == sizeof(double)) return body(double{});
  return type.infinity == kFloat16.infinity ? body(Float16{}) : body(BFloat16{});
}

// Splat adds to zero, which would turn -0.0 into 0.0. Subtracting zero keeps every number.
template <class Number>
SEGOPS_INLINE Vector<Number> SplatNumber(Number number) {
  return number - Vector<Number>{};
}

// Adds the upper half of the lanes to the lower half, until kWanted lanes are left.
template <int kWanted, class Sum, int kCount = kLanes<Sum>>
SEGOPS_INLINE Vector<Sum, kWanted> FoldLanes(Vector<Sum, kCount> lanes) {
  if constexpr (kCount == kWanted) {
    return lanes;
  } else {
    using Half = Vector<Sum, kCount / 2>;
    const char* const bytes = reinterpret_cast<const char*>(&lanes);
    return FoldLanes<kWanted, Sum, kCount / 2>(LoadAs<Half>(bytes) +
                                               LoadAs<Half>(bytes + sizeof(Half)));
  }
}

// A float16 has 13 fewer bits of fraction than a float32, and its exponent's bias is 112 lower.
constexpr int kFloat16Shift = 13;
constexpr uint32_t kFloat16Rebias = 112 << 23, kSmallestNormalFloat16 = 0x400;

// Loads a vector of numbers, of which only `available` may be read. The other lanes are zero.
template <class Value>
SEGOPS_INLINE Vector<SumOf<Value>> LoadNumbers(const Value* from, int64_t available) {
  using Floats = Vector<float>;
  if constexpr (std::is_same_v<Value, BFloat16>) {
    return Floats(LoadAtMost<uint32_t>(from, available) << 16);
  } else if constexpr (std::is_same_v<Value, Float16>) {
#if defined(__aarch64__)
    return Floats(vcvt_f32_f16(float16x4_t(vmovn_u32(LoadAtMost<uint32_t>(from, available)))));
#else
    using Bits = Vector<uint32_t>;
    const Vector<int32_t> half = LoadAtMost<int32_t>(from, available), magnitude = half & 0x7fff;
    const Bits subnormal = Bits(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
    const Bits normal = Bits(magnitude << kFloat16Shift) + kFloat16Rebias;
    const Bits number = magnitude < int32_t{kSmallestNormalFloat16} ? subnormal
                        : magnitude < int32_t{kFloat16.infinity}    ? normal
                                                                    : normal + kFloat16Rebias;
    return Floats(number | Bits(half ^ magnitude) << 16);
#endif
  } else {
    return LoadAtMost<Value>(from, available);
  }
}

// Stores a whole vector, rounded to the nearest Value, with ties to even.
template <class Value>
SEGOPS_INLINE void StoreRounded(Value* to, Vector<SumOf<Value>> numbers) {
  if constexpr (sizeof(Value) == 2) {
    using Bits = Vector<uint32_t>;
    const Bits magnitude = Bits(numbers) & 0x7fffffff;
    const auto drop_bits = [](Bits bits, int count) __attribute__((always_inline)) {
      return (bits + ((1u << (count - 1)) - 1) + (bits >> count & 1)) >> count;
    };
    Bits rounded = drop_bits(magnitude, 16);
    if constexpr (std::is_same_v<Value, Float16>) {
      // The last bit of 0.5f is worth as much as that of a subnormal float16, so adding it rounds.
      const Bits subnormal = Bits(Vector<float>(magnitude) + 0.5f) - Bits(Splat(0.5f));
      const Bits normal = drop_bits(magnitude - kFloat16Rebias, kFloat16Shift);
      const Bits infinity = Splat<uint32_t>(kFloat16.infinity);
      rounded = magnitude < kFloat16Rebias + (kSmallestNormalFloat16 << kFloat16Shift) ? subnormal
                : normal < infinity                                                    ? normal
                                                                                       : infinity;
    }
    const Bits nan = Splat<uint32_t>(0x7fff), sign = (Bits(numbers) ^ magnitude) >> 16;
    const Bits bits = (magnitude > uint32_t{kFloat32.infinity} ? nan : rounded) | sign;
    Store(to, __builtin_convertvector(bits, Vector<uint16_t, kLanes<float>>));
  } else {
    Store(to, numbers);
  }
}

}  // namespace
}  // namespace segops::cpu
