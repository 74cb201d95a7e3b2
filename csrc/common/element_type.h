// Kernels see elements as bit patterns, and order them by integer scores. Comparing them as floats
// would go wrong, because XLA runs CPU handlers with subnormals flushed to zero. The few loops that
// do compare floats turn that off first; see cpu/simd/floats.h.
#pragma once

#include <cstdint>

#include "common/base.h"

namespace segops {

enum class Kind { kBool, kUnsigned, kSigned, kFloat, kComplex };

struct ElementType {
  Kind kind;
  int bytes;
  uint64_t infinity = 0;  // Floats only. A larger magnitude is a NaN.

  bool operator==(const ElementType&) const = default;

  // An element is nonzero if any of these bits is set. They are all its bits except the sign bits
  // of floats and complex numbers, since -0.0 is zero too.
  SEGOPS_INLINE uint64_t NonzeroBits() const {
    const uint64_t all = ~uint64_t{0} >> (64 - 8 * bytes);
    if (kind == Kind::kFloat) return all >> 1;
    if (kind == Kind::kComplex) return (all >> 1) & ~(uint64_t{1} << (4 * bytes - 1));
    return all;
  }
};

inline constexpr ElementType kFloat16{Kind::kFloat, 2, 0x7c00};
inline constexpr ElementType kBFloat16{Kind::kFloat, 2, 0x7f80};
inline constexpr ElementType kFloat32{Kind::kFloat, 4, 0x7f800000};
inline constexpr ElementType kFloat64{Kind::kFloat, 8, 0x7ff0000000000000};
inline constexpr ElementType kInt32{Kind::kSigned, 4};
inline constexpr ElementType kComplex64{Kind::kComplex, 8};

// The type in which values of `type` are weighted and added up.
inline ElementType SumTypeOf(ElementType type) {
  return type == kFloat16 || type == kBFloat16 ? kFloat32 : type;
}
SEGOPS_INLINE int SumBytesOf(ElementType type) { return Max(type.bytes, 4); }

SEGOPS_INLINE uint64_t LoadBits(const void* array, int64_t i, int bytes) {
  return bytes == 1   ? static_cast<const uint8_t*>(array)[i]
         : bytes == 2 ? static_cast<const uint16_t*>(array)[i]
         : bytes == 4 ? static_cast<const uint32_t*>(array)[i]
                      : static_cast<const uint64_t*>(array)[i];
}

// Calls `body` with a zero of the unsigned integer type that is `bytes` wide. Kernels share this
// switch to turn a dtype into a template argument.
template <class Body>
inline __attribute__((always_inline)) auto VisitBits(int bytes, Body body) {
  switch (bytes) {
    case 1:
      return body(uint8_t{});
    case 2:
      return body(uint16_t{});
    case 4:
      return body(uint32_t{});
    default:
      return body(uint64_t{});
  }
}

}  // namespace segops
