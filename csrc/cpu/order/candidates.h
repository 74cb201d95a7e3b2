// In a long segment, most rows fall short of the k-th best so far. This filter drops those in
// vectors. The remaining rows are the candidates for a place among the first k.
#pragma once

#include <cstdint>

#include "cpu/order/thresholds.h"
#include "segment/problem.h"

namespace segops::cpu {

// The segment and the score of each row of a block, and which of the rows are candidates.
template <class Score>
struct CandidateBlock {
  alignas(kCacheLine) int32_t segments[kRowBlock];
  alignas(kCacheLine) Score scores[kRowBlock];
  uint16_t listed[kRowBlock + 64];
};

// The lowest score normally marks a NaN that is skipped, or a place that is not filled yet. Only
// integers as wide as a score can have it as a real value.
SEGOPS_INLINE bool LowestScoreIsAValue(const SegmentProblem& problem) {
  return problem.ordering.type.kind != Kind::kFloat && problem.shape.value_bytes >= 4;
}

// A segment's bound is the score that a row must beat. One more bound, which no row beats, is for
// the rows that take no part.
template <class Score>
SEGOPS_INLINE void ResetBounds(Score* bounds, int64_t segments) {
  for (int64_t i = 0; i < segments; ++i) bounds[i] = Scorer<Score, false>::kLowest;
  bounds[segments] = Scorer<Score, false>::kHighest;
}

template <class Score>
struct CandidateLoops {
  // Fills in the block for `count` rows from `first` on, and returns how many it has listed.
  int64_t (*find)(const SegmentProblem&, int64_t first, int64_t count, const Score* bounds,
                  CandidateBlock<Score>&);
};

}  // namespace segops::cpu
