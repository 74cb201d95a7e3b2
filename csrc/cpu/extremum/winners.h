// A running winner in each lane of a vector.
#pragma once

#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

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
