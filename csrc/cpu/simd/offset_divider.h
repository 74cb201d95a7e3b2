// Division that vectorises.
#pragma once

#include <cstdint>

#include "common/base.h"

namespace segops::cpu {
namespace {

// Divides start + offset by a fixed divisor, in a form that vectorises, given that
// start < divisor and offset < kMaxOffset.
class OffsetDivider {
 public:
  static constexpr int32_t kMaxOffset = 1 << 16;

  SEGOPS_INLINE OffsetDivider(int64_t start, int64_t divisor) {
    // The divisor is capped at kMaxOffset, so that floats hold all the numbers exactly. With a
    // larger divisor the quotient can only be 0 or 1, and the start is moved so that the quotient
    // still changes at the same offset.
    const int64_t small = Min<int64_t>(divisor, kMaxOffset);
    start_ = static_cast<float>(small - Min(divisor - start, small)) + 0.5f;
    reciprocal_ = 1.0f / static_cast<float>(small);
  }

  // The result is exact. The 0.5 added to `start_` keeps the product so far from any whole number
  // that rounding errors cannot carry it across one.
  SEGOPS_INLINE int32_t Quotient(int32_t offset) const {
    return static_cast<int32_t>((static_cast<float>(offset) + start_) * reciprocal_);
  }

 private:
  float start_;
  float reciprocal_;
};

}  // namespace
}  // namespace segops::cpu
