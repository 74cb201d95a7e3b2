// Weighted sums over segments, and their two transposes, as pointers and sizes.
#pragma once

#include "common/element_type.h"
#include "grouping/grouping.h"

namespace segops {

// Row r links a row of the data, take[r], with a row of the sums, ids[r], through its weights. Each
// of the three kernels reads two of data, weights and sums, and writes the third. All of them need
// an id per row, and at most a mask per row.
struct SumProblem {
  enum { kData = Grouping::kNumArrays, kWeights, kSums };

  Grouping grouping;
  int64_t width;
  // The number of weights per row, or 0 without weights.
  int64_t heads;
  // A kernel's first operand may hold 16-bit floats. All other arrays have the type that SumTypeOf
  // gives for it.
  ElementType data_type, sums_type;
  void* data;     // [data rows, width]
  void* weights;  // [rows, heads]
  void* sums;     // [segments, width]

  // The number of neighbouring columns that share a weight.
  SEGOPS_INLINE int64_t HeadWidth() const { return heads == 0 ? width : width / heads; }
  SEGOPS_INLINE int SumBytes() const { return SumBytesOf(data_type); }

  SEGOPS_INLINE void Advance(const Strides& start, int64_t entry) {
    grouping.Advance(start, entry);
    MoveForward(data, start.of[kData], data_type.bytes);
    MoveForward(weights, start.of[kWeights], SumBytes());
    MoveForward(sums, start.of[kSums], sums_type.bytes);
  }
};

// sums[ids[r]] += weights[r] * data[take[r]]
struct SumBatch : Batch<SumProblem> {
  static constexpr char kName[] = "segment_sum";
  // data[batch..., data rows, width], ids or offsets, take?, mask?, weights?
  //   -> result[batch..., segments, width]
  static SumBatch Decode(const Call& call);
};

// data[take[r]] += weights[r] * sums[ids[r]]
struct SpreadBatch : Batch<SumProblem> {
  static constexpr char kName[] = "segment_spread";
  // sums[batch..., segments, width], ids or offsets, take?, mask?, weights?
  //   -> result[batch..., data rows, width]
  static SpreadBatch Decode(const Call& call);
};

// weights[r] = the dot product of data[take[r]] and sums[ids[r]], for each head. It is zero for a
// row that takes no part.
struct DotBatch : Batch<SumProblem> {
  static constexpr char kName[] = "segment_dot";
  // data[batch..., data rows, width], sums[batch..., segments, width], ids or offsets, take?, mask?
  //   -> result[batch..., rows, heads]
  static DotBatch Decode(const Call& call);
};

}  // namespace segops
