// In a long segment, most rows are worse than the k-th best seen so far. This filter drops those
// rows with vector comparisons. The rows that remain are the candidates for a place in the top k.
#pragma once

#include "cpu/order/thresholds.h"
#include "order/problem.h"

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
SEGOPS_INLINE bool LowestScoreIsAValue(const OrderProblem& problem) {
  return problem.ordering.type.kind != Kind::kFloat && problem.ValueBytes() >= 4;
}

// A segment's bound is the score that a row must beat to become a candidate. Rows that take no part
// are compared with an extra bound after the last segment's, which no score can beat.
template <class Score>
SEGOPS_INLINE void ResetBounds(Score* bounds, int64_t segments) {
  for (int64_t i = 0; i < segments; ++i) bounds[i] = Scorer<Score, false>::kLowest;
  bounds[segments] = Scorer<Score, false>::kHighest;
}

template <class Score>
struct CandidateLoops {
  // Fills in the block for `count` rows from `first` on, and returns how many it has listed.
  int64_t (*find)(const OrderProblem&, int64_t first, int64_t count, const Score* bounds,
                  CandidateBlock<Score>&);
};

}  // namespace segops::cpu
