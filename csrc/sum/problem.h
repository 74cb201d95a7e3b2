// Weighted sums over segments, and their two transposes, as pointers and sizes.
//
// Row r links a row of the data, take[r], with a row of the sums, ids[r], through its weights. Each
// of the three kernels reads two of data, sums and weights, and computes an array shaped as the
// third. All of them need an id per row, and at most a mask per row. Results have the type that
// SumTypeOf gives.
#pragma once

#include <cstdint>

#include "extremum/problem.h"

namespace segops {

struct ProductBatch : BatchAxes {
  SegmentProblem first;
  void* result;
};

// sums[ids[r]] += weights[r] * data[take[r]]
struct SumBatch : ProductBatch {
  static constexpr char kName[] = "segment_sum";
  // data[batch..., data rows, width], ids or offsets, take?, mask?, weights?
  //   -> result[batch..., segments, width]
  static SumBatch Decode(const Call& call);
};

// data[take[r]] += weights[r] * sums[ids[r]]. The operand named "data" holds the sums here.
struct SpreadBatch : ProductBatch {
  static constexpr char kName[] = "segment_spread";
  // data[batch..., segments, width], ids or offsets, take?, mask?, weights?
  //   -> result[batch..., data rows, width]
  static SpreadBatch Decode(const Call& call);
};

// weights[r] = the dot product of data[take[r]] and sums[ids[r]], for each head. It is zero for a
// row that takes no part.
struct DotBatch : ProductBatch {
  static constexpr char kName[] = "segment_dot";
  // data[batch..., data rows, width], sums[batch..., segments, width], ids or offsets, take?, mask?
  //   -> result[batch..., rows, heads]
  static DotBatch Decode(const Call& call);

  const void* sums;
};

}  // namespace segops
