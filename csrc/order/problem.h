// Top-k and rank within each segment, as pointers and sizes. The data of each batch entry is a
// single column of values.
#pragma once

#include <cstdint>

#include "extremum/problem.h"

namespace segops {

// The rank of an element that takes no part.
inline constexpr int64_t kNoRank = kMaxInt32;

// Finds the best k rows of each segment, in order. If a segment has fewer than k, its remaining
// places get the total number of rows as their index.
struct TopKBatch {
  static constexpr char kName[] = "segment_top_k";
  // data[batch..., rows, 1], ids or offsets, mask? -> indices[batch..., segments, k]
  static TopKBatch Decode(const Call& call);

  SegmentBatch rows;
  int64_t k;
  IntArray indices;
};

// Finds each row's rank: the number of rows of the same segment that come before it in the order.
struct RankBatch {
  static constexpr char kName[] = "segment_rank";
  // data[batch..., rows, 1], ids or offsets, mask? -> ranks[batch..., rows, 1]
  static RankBatch Decode(const Call& call);

  SegmentBatch rows;
  // If true, rows are ranked by their row number, and the data is not read.
  bool by_position;
  IntArray ranks;
};

}  // namespace segops
