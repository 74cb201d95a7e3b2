// Offers keys to a table. Most of them lose, and a read costs far less than an atomic, so a slot is
// read first. Keys only grow, so a stale read can cause a needless atomic but never lose a winner.
#pragma once

#include <cuda/atomic>

#include "cuda/extremum/keys.cuh"

namespace segops::cuda {

inline constexpr auto kInGlobal = ::cuda::thread_scope_device;
inline constexpr auto kInShared = ::cuda::thread_scope_block;

// A key and the slot that it competes for. A key of zero offers nothing, whatever its slot.
template <class Slot>
struct Candidate {
  Slot slot;
  Key key;
};

template <::cuda::thread_scope kScope>
SEGOPS_DEVICE Key Peek(Key* slot) {
  return ::cuda::atomic_ref<Key, kScope>(*slot).load(::cuda::memory_order_relaxed);
}

// Reads all slots before it compares any, so that the reads are in flight together.
template <::cuda::thread_scope kScope, class Slot, int kCount>
SEGOPS_DEVICE void Offer(Key* table, const Candidate<Slot> (&candidates)[kCount]) {
  Key best[kCount];
  for (int i = 0; i < kCount; ++i) {
    best[i] = candidates[i].key == 0 ? 0 : Peek<kScope>(table + candidates[i].slot);
  }
  for (int i = 0; i < kCount; ++i) {
    if (best[i] < candidates[i].key) atomicMax(table + candidates[i].slot, candidates[i].key);
  }
}

// Like Offer, but of neighbouring candidates with the same slot it offers only the best. With
// sorted ids, a whole warp would otherwise queue on one address. Consecutive candidates within a
// lane count as neighbours, and so do the last candidates of lanes that are `stride` apart. All
// lanes must call this.
template <::cuda::thread_scope kScope, class Slot, int kCount>
SEGOPS_DEVICE void OfferRuns(Key* table, Candidate<Slot> (&candidates)[kCount], int stride) {
  for (int i = 1; i < kCount; ++i) {
    Candidate<Slot>&earlier = candidates[i - 1], &later = candidates[i];
    if (earlier.slot != later.slot) continue;
    later.key = Max(earlier.key, later.key);
    earlier.key = 0;
  }
  Candidate<Slot>& last = candidates[kCount - 1];
  const Slot previous = __shfl_up_sync(kAllLanes, last.slot, stride);
  const bool follows = Lane() >= stride && previous == last.slot && last.slot >= 0;
  if (__ballot_sync(kAllLanes, follows) != 0) {
    SEGOPS_NO_UNROLL
    for (int distance = stride; distance < kWarpSize; distance *= 2) {
      const Slot slot = __shfl_down_sync(kAllLanes, last.slot, distance);
      const Key key = __shfl_down_sync(kAllLanes, last.key, distance);
      if (slot == last.slot) last.key = Max(last.key, key);
    }
    if (follows) last.key = 0;
  }
  Offer<kScope>(table, candidates);
}

}  // namespace segops::cuda
