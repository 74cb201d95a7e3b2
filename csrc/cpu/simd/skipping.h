// Checks whether a block of values can be skipped because none of them can win. The check runs as
// fast as memory delivers the values.
#pragma once

#include "cpu/grouping/thresholds.h"
#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

// Whether any of the kRowBlock values at `data` has a score higher than `score`.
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

}  // namespace
}  // namespace segops::cpu
