// Top-k and rank within each segment, as pointers and sizes.
#pragma once

#include "common/key.h"
#include "grouping/grouping.h"

namespace segops {

// The rank of an element that takes no part.
inline constexpr int64_t kNoRank = kMaxInt32;

// A single column of values, to be ordered within each segment. Its grouping has no `take`.
struct OrderProblem {
  enum { kData = Grouping::kNumArrays };

  Grouping grouping;
  Ordering ordering;
  const void* data;

  SEGOPS_INLINE int ValueBytes() const { return ordering.type.bytes; }

  SEGOPS_INLINE void Advance(const Strides& start, int64_t entry) {
    grouping.Advance(start, entry);
    MoveForward(data, start.of[kData], ValueBytes());
  }
};

// Finds the best k rows of each segment, in order. If a segment has fewer than k, its remaining
// places get the total number of rows as their index.
struct TopKBatch : Batch<OrderProblem> {
  static constexpr char kName[] = "segment_top_k";
  // data[batch..., rows, 1], ids or offsets, mask? -> indices[batch..., segments, k]
  static TopKBatch Decode(const Call& call);

  int64_t k;
  IntArray indices;
  int64_t forced_strategy;
};

// Finds each row's rank: the number of rows of the same segment that come before it in the order.
struct RankBatch : Batch<OrderProblem> {
  static constexpr char kName[] = "segment_rank";
  // data[batch..., rows, 1], ids or offsets, mask? -> ranks[batch..., rows, 1]
  static RankBatch Decode(const Call& call);

  // If true, rows are ranked by their row number, and the data is not read.
  bool by_position;
  IntArray ranks;
  int64_t forced_strategy;
};

// Sorts each entry stably, with its NaNs as the largest values. The entries lie end to end.
struct SortProblem {
  static constexpr char kName[] = "sort";
  // data[batch..., rows, 1] -> indices?, values?, both shaped as the data
  static SortProblem Decode(const Call& call);

  OrderProblem column;  // All entries' values. Its grouping is empty.
  int64_t entries, rows;
  bool has_indices, has_values;
  IntArray indices;
  void* values;
};

}  // namespace segops
