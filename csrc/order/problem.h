// The order within each segment, as pointers and sizes. Every entry is one column of values.
#pragma once

#include <cstdint>

#include "segment/problem.h"

namespace segops {

// The rank of an element that takes no part.
inline constexpr int64_t kNoRank = kMaxInt32;

// The first k rows of each segment. A place that a segment cannot fill gets the number of rows.
struct TopKBatch {
  static constexpr char kName[] = "segment_top_k";
  // data[batch..., rows, 1], ids or offsets, mask? -> indices[batch..., segments, k]
  static TopKBatch Decode(const Call& call);

  SegmentBatch rows;
  int64_t k;
  IntArray indices;
};

// For each row, how many of its segment come before it.
struct RankBatch {
  static constexpr char kName[] = "segment_rank";
  // data[batch..., rows, 1], ids or offsets, mask? -> ranks[batch..., rows, 1]
  static RankBatch Decode(const Call& call);

  SegmentBatch rows;
  bool by_position;  // Then the data is not read.
  IntArray ranks;
};

}  // namespace segops
