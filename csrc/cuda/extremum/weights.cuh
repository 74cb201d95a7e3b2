// The weights of one column of a reduction. Without kHasWeights, it leaves values as they are and
// compiles to nothing.
#pragma once

#include "cuda/numbers.cuh"
#include "extremum/problem.h"

namespace segops::cuda {

template <class Bits, bool kHasWeights>
class Weights {
  using Number = NumberOf<Bits>;

 public:
  SEGOPS_DEVICE Weights(const ExtremumProblem& problem, uint32_t column)
      : problem_(problem), column_(column), head_(HeadOf(column, problem.width, problem.heads)) {}

  SEGOPS_DEVICE Number Of(uint32_t row) const {
    if (!kHasWeights) return 1;
    const uint64_t first = uint64_t{row} * static_cast<uint32_t>(problem_.heads);
    return __ldg(static_cast<const Number*>(problem_.weights) + (first + head_));
  }

  // The product, rounded to the type of the data.
  SEGOPS_DEVICE Bits Times([[maybe_unused]] Number weight, Bits value) const {
    if constexpr (kHasWeights) {
      const bool is_bfloat16 = IsBFloat16(problem_.ordering.type);
      return ToBits<Bits>(weight * ToNumber(value, is_bfloat16), is_bfloat16);
    } else {
      return value;
    }
  }

  // Whether a mask per element leaves out this column of `row`.
  SEGOPS_DEVICE bool IsMasked(uint32_t row) const {
    const Grouping& grouping = problem_.grouping;
    return kHasWeights && grouping.mask_per_element &&
           !grouping.mask[row * problem_.width + column_];
  }

 private:
  const ExtremumProblem& problem_;
  uint32_t column_, head_;
};

}  // namespace segops::cuda
