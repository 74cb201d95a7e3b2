// A running winner in each lane of a vector.
#pragma once

#include "cpu/vector/simd.h"

namespace segops::cpu {
namespace {

template <class Ranker>
struct Winners {
  using Rank = typename Ranker::Rank;
  using Lanes = Vector<Rank>;

  Lanes ranks;
  Lanes indices;

  SEGOPS_INLINE static Winners Empty(Lanes none) { return {Splat(Ranker::kLowest), none}; }

  // Candidates come in ascending order of index, so a tie changes nothing.
  SEGOPS_INLINE void Offer(Lanes rank, Lanes index, Lanes none) {
    Lanes wins = rank > ranks;
    if constexpr (Ranker::kLowestIsAValue) wins |= indices == none;
    indices = wins ? index : indices;
    ranks = rank > ranks ? rank : ranks;
  }

  SEGOPS_INLINE void OfferWhere(Lanes mask, Lanes rank, Lanes index, Lanes none) {
    if constexpr (Ranker::kLowestIsAValue) index = mask ? index : none;
    Offer(mask ? rank : Splat(Ranker::kLowest), index, none);
  }

  // An empty lane's index is the highest, so it loses any tie.
  SEGOPS_INLINE void Merge(const Winners& other) {
    const Lanes wins = (other.ranks > ranks) | ((other.ranks == ranks) & (other.indices < indices));
    indices = wins ? other.indices : indices;
    ranks = wins ? other.ranks : ranks;
  }
};

}  // namespace
}  // namespace segops::cpu
