// What loops do with vectors of scores.
#pragma once

#include "cpu/grouping/thresholds.h"
#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

// Whether any of the kRowBlock values at `data` has a score higher than `score`. If none has, the
// block can be skipped. The check runs as fast as memory delivers the values.
template <class Scorer, class Score = typename Scorer::Score>
SEGOPS_INLINE bool AnyBeats(Scorer scorer, const typename Scorer::Bits* data, Score score) {
  Vector<Score> best = Splat(score);
  for (int64_t i = 0; i < kRowBlock; i += kLanes<Score>) {
    __builtin_prefetch(data + i + kPrefetchBytes / sizeof *data);
    const Vector<Score> scores = scorer.OfLanes(Load<Score>(data + i));
    best = scores > best ? scores : best;
  }
  return ToBits(best > score) != 0;
}

// A running winner in each lane of a vector.
template <class Scorer>
struct Winners {
  using Score = typename Scorer::Score;
  using Lanes = Vector<Score>;

  Lanes scores;
  Lanes indices;

  SEGOPS_INLINE static Winners Empty(Lanes none) { return {Splat(Scorer::kLowest), none}; }

  // Candidates come in ascending order of index, so a tie changes nothing.
  SEGOPS_INLINE void Offer(Lanes score, Lanes index, Lanes none) {
    Lanes wins = score > scores;
    if constexpr (Scorer::kLowestIsAValue) wins |= indices == none;
    indices = wins ? index : indices;
    scores = score > scores ? score : scores;
  }

  SEGOPS_INLINE void OfferWhere(Lanes mask, Lanes score, Lanes index, Lanes none) {
    if constexpr (Scorer::kLowestIsAValue) index = mask ? index : none;
    Offer(mask ? score : Splat(Scorer::kLowest), index, none);
  }

  // An empty lane's index is the highest, so it loses any tie.
  SEGOPS_INLINE void Merge(const Winners& other) {
    const Lanes wins =
        (other.scores > scores) | ((other.scores == scores) & (other.indices < indices));
    indices = wins ? other.indices : indices;
    scores = wins ? other.scores : scores;
  }
};

}  // namespace
}  // namespace segops::cpu
