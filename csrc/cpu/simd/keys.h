// Keys for 32-bit and 64-bit scores. A key is twice as wide as its score.
#pragma once

#include <cstdint>

#include "common/key.h"

namespace segops::cpu {
namespace {

using segops::PackKey;
using WideKey = __uint128_t;

SEGOPS_INLINE WideKey PackKey(int64_t score, uint32_t index) {
  return WideKey{Unsigned(score)} << 64 | ~index;
}

// Sets `best` to the larger of the two keys. It uses no branch, because a branch would often be
// mispredicted on random data.
SEGOPS_INLINE void Raise(uint64_t& best, uint64_t key) { best = Max(best, key); }

SEGOPS_INLINE void Raise(WideKey& best, WideKey key) {
  const uint64_t high = best >> 64, low = best, key_high = key >> 64, key_low = key;
  const uint64_t wins = -static_cast<uint64_t>(best < key);
  best = WideKey{Max(high, key_high)} << 64 | (low ^ ((low ^ key_low) & wins));
}

// The score in a key, with its sign bit still flipped.
SEGOPS_INLINE int32_t UpperHalf(const uint64_t& key) { return static_cast<int32_t>(key >> 32); }
SEGOPS_INLINE int64_t UpperHalf(const WideKey& key) { return static_cast<int64_t>(key >> 64); }

template <class Scorer>
using KeyFor = decltype(PackKey(typename Scorer::Score{}, 0));

}  // namespace
}  // namespace segops::cpu
