// Weighted sums over segments, and their two transposes, as pointers and sizes.
#pragma once

#include "common/element_type.h"
#include "grouping/grouping.h"

namespace segops {

// What a row adds: its values times its weights or its deviations, or else, whatever the data
// holds, its gaps or its squared deviations. The last three are in the order of the option `power`.
enum class Summand { kWeighted, kTimesDeviations, kGaps, kSquaredDeviations };

// Row r links a row of the data, take[r], with a segment, ids[r], through its weights. Each
// of the kernels reads two of data, weights and per_segment, and writes the third. All of
// them need an id per row, and at most a mask per row.
struct SumProblem {
  enum { kData = Grouping::kNumArrays, kWeights, kPerSegment };
  // A kernel may add this many repeats in a row, so more of them would cost accuracy.
  static constexpr int64_t kMaxRepeats = 256;

  Grouping grouping;
  int64_t width;  // That of `per_segment`.
  // The number of weights per row, or 0 without weights.
  int64_t heads;
  // The kernel's first operand may hold 16-bit floats. All other arrays have the type that
  // SumTypeOf gives for it.
  ElementType data_type, per_segment_type;
  void* data;  // [data rows, width / data_repeats]
  // DotBatch writes its results here, which are shaped as weights are.
  void* weights;  // [rows, heads]
  // Sums, their cotangents, or the queries of a dot product.
  void* per_segment;  // [segments, width]
  // A row of the data, or else one of the weights, may stand for this many copies side by side.
  int64_t data_repeats = 1, weight_repeats = 1;
  // Where there are centres, a row's gap is points[take[r]] - centres[ids[r]]. Its deviation is the
  // gap minus rests[ids[r]], which is the part of a mean that its centre cannot hold.
  Summand summand = Summand::kWeighted;
  const void* points = nullptr;                     // Laid out as the data.
  const void *centres = nullptr, *rests = nullptr;  // Laid out as `per_segment`.
  // Tests and benchmarks can ask for a strategy by its number. It is -1 in all other calls.
  int64_t forced_strategy = -1;

  SEGOPS_INLINE int64_t Repeats() const { return data_repeats * weight_repeats; }
  SEGOPS_INLINE int64_t DataWidth() const { return width / data_repeats; }
  SEGOPS_INLINE bool HasCentres() const { return summand != Summand::kWeighted; }
  // Whether it is no more than a weighted sum, in which data and per_segment have one width.
  SEGOPS_INLINE bool IsPlain() const { return Repeats() == 1 && !HasCentres(); }
  // The number of neighbouring columns that share a weight.
  SEGOPS_INLINE int64_t HeadWidth() const {
    return heads == 0 ? width / data_repeats : width / weight_repeats / heads;
  }
  SEGOPS_INLINE int SumBytes() const { return SumBytesOf(data_type); }

  SEGOPS_INLINE void Advance(const Strides& start, int64_t entry) {
    grouping.Advance(start, entry);
    MoveForward(data, start.of[kData], data_type.bytes);
    MoveForward(weights, start.of[kWeights], SumBytes());
    MoveForward(per_segment, start.of[kPerSegment], per_segment_type.bytes);
    if (!HasCentres()) return;
    MoveForward(points, start.of[kData], data_type.bytes);
    MoveForward(centres, start.of[kPerSegment], per_segment_type.bytes);
    MoveForward(rests, start.of[kPerSegment], per_segment_type.bytes);
  }
};

// per_segment[ids[r]] += weights[r] * data[take[r]]
struct SumBatch : Batch<SumProblem> {
  static constexpr char kName[] = "segment_sum";
  // data[batch..., data rows, width], ids or offsets, take?, mask?, weights?
  //   -> result[batch..., segments, width]
  static SumBatch Decode(const Call& call);
};

// data[take[r]] += weights[r] * per_segment[ids[r]]
struct SpreadBatch : Batch<SumProblem> {
  static constexpr char kName[] = "segment_spread";
  // per_segment[batch..., segments, width], ids or offsets, take?, mask?, weights?
  //   -> result[batch..., data rows, width]
  static SpreadBatch Decode(const Call& call);
};

// weights[r] = the dot product of data[take[r]] and per_segment[ids[r]], for each head. It is zero
// for a row that takes no part.
struct DotBatch : Batch<SumProblem> {
  static constexpr char kName[] = "segment_dot";
  // data[batch..., data rows, width], per_segment[batch..., segments, width], ids or offsets,
  // take?, mask?
  //   -> result[batch..., rows, heads]
  static DotBatch Decode(const Call& call);
};

// A sum whose weights are deviations, or with the option `power`, a sum of their powers.
struct DeviationSumBatch : SumBatch {
  static constexpr char kName[] = "segment_sum_of_deviations";
  // As a sum, with points, centres and rests in place of the weights. A power takes no data, and a
  // power of 1 no rests.
  static DeviationSumBatch Decode(const Call& call);
};

// A spread whose weights are deviations.
struct DeviationSpreadBatch : SpreadBatch {
  static constexpr char kName[] = "segment_spread_by_deviations";
  // As a spread, with centres, rests and points in place of the weights.
  static DeviationSpreadBatch Decode(const Call& call);
};

// result[r] = exp(data[r] - shifts[ids[r]]) for each column, or zero for a row that takes no part.
// No difference may be positive, and no shift -inf. The shifts are laid out as `per_segment`, and
// the result as weights.
struct ExponentialBatch : Batch<SumProblem> {
  static constexpr char kName[] = "segment_exponentials";
  // data[batch..., rows, width], shifts[batch..., segments, width], ids or offsets, mask?
  //   -> result[batch..., rows, width]
  static ExponentialBatch Decode(const Call& call);
};

}  // namespace segops
