// Keys of 4 bytes, for calls that want no indices. A table of them takes half as much of the cache.
//
// A short key is the value's score, shifted so that zero is left to mean an empty slot. That is all
// that most winners need. But zeros share a score and so do NaNs, and the first of them must give
// its bits. So each of these two scores is widened into a range of codes, one for each stretch of
// rows, with the highest for the first stretch. The winner is then found by reading its stretch,
// which is a single row in all but the largest calls.
#pragma once

#include "cuda/extremum/keys.cuh"
#include "cuda/extremum/thresholds.h"

namespace segops::cuda {

using ShortKey = unsigned;

// Such values use all codes, so the worst of them cannot be told from an empty slot.
inline bool UsesAllCodes(ElementType type) {
  return type.kind != Kind::kFloat && type.bytes == sizeof(ShortKey);
}

// Without a fill value, an empty slot gets the worst value anyway.
inline bool CanUseShortKeys(const ExtremumProblem& problem) {
  return !problem.has_indices && problem.ValueBytes() <= int{sizeof(ShortKey)} &&
         !(UsesAllCodes(problem.ordering.type) && problem.has_fill);
}

template <class Bits>
class ShortKeyCodec {
 public:
  // The winner has `key`, or else is the best of the slot's elements in `rows`.
  struct Winner {
    Key key;
    Range rows;
  };

  explicit ShortKeyCodec(const ExtremumProblem& problem) {
    const Ordering& ordering = problem.ordering;
    const LinearScorer<Bits> scorer(ordering);
    worst_score_ = scorer(ordering.WorstBits());
    worst_code_ = UsesAllCodes(ordering.type) ? 0 : 1;
    if (ordering.type.kind != Kind::kFloat) return;
    zero_rank_ = scorer(0) - worst_score_;
    nan_rank_ = 2 * zero_rank_ + 1;
    last_stretch_ = kMaxStretches - 1;
    while (problem.grouping.rows > kMaxStretches << stretch_bits_) ++stretch_bits_;
  }

  SEGOPS_DEVICE ShortKey Shorten(Key key) const {
    const uint32_t score = key >> 32, rank = score - worst_score_;
    // A NaN that is to be skipped scores below the worst number.
    if (key == 0 || score < worst_score_) return 0;
    const uint32_t stretch = Min(~static_cast<uint32_t>(key) >> stretch_bits_, last_stretch_);
    const uint32_t earliness =
        rank == zero_rank_ || rank == nan_rank_ ? last_stretch_ - stretch : 0;
    return worst_code_ + rank + (rank > zero_rank_ ? last_stretch_ : 0) + earliness;
  }

  SEGOPS_DEVICE Winner Expand(ShortKey key) const {
    if (key == 0) return {};
    const uint32_t code = key - worst_code_;
    // The codes below those of zero wrap around, and so get too high an earliness too.
    const uint32_t lowest_nan = nan_rank_ + last_stretch_;
    const uint32_t earliness = code - (code >= lowest_nan ? lowest_nan : zero_rank_);
    if (last_stretch_ > 0 && earliness <= last_stretch_) {
      const int64_t stretch = last_stretch_ - earliness;
      return {0, {stretch << stretch_bits_, (stretch + 1) << stretch_bits_}};
    }
    // Any row will do for a score that has only one value.
    const uint32_t rank = code > zero_rank_ ? code - last_stretch_ : code;
    return {Key{rank + worst_score_} << 32 | ~0u, {}};
  }

 private:
  // A rank is a score less that of the worst value. Integers have no ties to break, and so no
  // stretches.
  uint32_t worst_score_, worst_code_;
  uint32_t zero_rank_ = 0, nan_rank_ = 0;
  uint32_t last_stretch_ = 0, stretch_bits_ = 0;
};

}  // namespace segops::cuda
