// The gradient of a maximum with `take`, written as a sum over segments.
#pragma once

#include "common/element_type.h"
#include "grouping/grouping.h"

namespace segops {

// The data are the cotangents of the maximum, and each segment is one row of its gradient. Column c
// of row r is added to its segment only if winners[take[r], c] == row_numbers[r].
struct SumOfWinnersProblem {
  enum { kData = Grouping::kNumArrays, kWinners, kRowNumbers };

  Grouping grouping;
  int64_t width;
  ElementType data_type;       // Float32 or float64. The sums have it too.
  const void* data;            // [data rows, width]
  IntArray winners;            // [data rows, width]
  const int32_t* row_numbers;  // [rows]
  void* per_segment;           // [segments, width]

  SEGOPS_INLINE void Advance(const Strides& start, int64_t entry) {
    grouping.Advance(start, entry);
    MoveForward(data, start.of[kData], data_type.bytes);
    winners = winners + start.of[kWinners];
    row_numbers += start.of[kRowNumbers];
    MoveForward(per_segment, entry * grouping.segments * width, data_type.bytes);
  }
};

// Only CUDA has this kernel. A CPU uses "segment_gradient", which sorts the rows itself.
struct SumOfWinnersBatch : Batch<SumOfWinnersProblem> {
  static constexpr char kName[] = "segment_sum_of_winners";
  // data[batch..., data rows, width], winners of that shape, offsets, take, row_numbers
  //   -> result[batch..., segments, width]
  static SumOfWinnersBatch Decode(const Call& call);
};

}  // namespace segops
