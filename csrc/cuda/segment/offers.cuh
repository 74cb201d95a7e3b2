// Offers candidates to a table of keys. Most lose, and a read costs far less than an atomic. Keys
// only grow, so a stale read can cause a needless atomic but never lose a winner.
#pragma once

#include <cuda/atomic>

#include "cuda/segment/candidates.cuh"
#include "cuda/segment/thresholds.h"

namespace segops::cuda {

inline constexpr auto kInGlobal = ::cuda::thread_scope_device;
inline constexpr auto kInShared = ::cuda::thread_scope_block;

template <::cuda::thread_scope kScope>
__device__ __forceinline__ Key Peek(Key* slot) {
  return ::cuda::atomic_ref<Key, kScope>(*slot).load(::cuda::memory_order_relaxed);
}

// Reads all slots before it compares any, so that the reads are in flight together.
template <::cuda::thread_scope kScope, class Slot, int kCount>
__device__ __forceinline__ void Offer(Key* table, const Pack<Candidate<Slot>, kCount>& candidates) {
  Key best[kCount];
  for (int i = 0; i < kCount; ++i) {
    const auto [slot, key] = candidates.items[i];
    best[i] = key == 0 ? 0 : Peek<kScope>(table + slot);
  }
  for (int i = 0; i < kCount; ++i) {
    const auto [slot, key] = candidates.items[i];
    if (best[i] < key) atomicMax(table + slot, key);
  }
}

// To consecutive slots in global memory. An even number of them must be aligned to 16 bytes.
template <int kCount>
__device__ __forceinline__ void OfferRow(Key* slots, const Pack<Key, kCount>& keys) {
  Key best[kCount];
  if constexpr (kCount == 1) best[0] = Peek<kInGlobal>(slots);
  for (int i = 0; i + 1 < kCount; i += 2) {
    const ulonglong2 pair = __ldcg(reinterpret_cast<const ulonglong2*>(slots + i));
    best[i] = pair.x;
    best[i + 1] = pair.y;
  }
  for (int i = 0; i < kCount; ++i) {
    if (best[i] < keys.items[i]) atomicMax(slots + i, keys.items[i]);
  }
}

// Offers a pack per lane, once per run of equal slots: first within the pack, and then in lanes
// `stride` apart. Sorted ids would otherwise queue a whole warp on one address. A slot is negative
// only with a key of zero. All lanes must call this.
template <::cuda::thread_scope kScope, class Slot, int kCount>
__device__ __forceinline__ void OfferRuns(Key* table, Pack<Candidate<Slot>, kCount> candidates,
                                          int stride) {
  for (int i = 1; i < kCount; ++i) {
    Candidate<Slot>&earlier = candidates.items[i - 1], &later = candidates.items[i];
    if (earlier.slot != later.slot) continue;
    later.key = Max(earlier.key, later.key);
    earlier.key = 0;
  }
  Candidate<Slot>& last = candidates.items[kCount - 1];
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

// Runs `fold` on a cleared table in shared memory, and then offers that to `keys`. All threads of
// the block must call this.
template <class Fold>
__device__ __forceinline__ void WithSharedTable(Key* keys, int slots, Fold fold) {
  __shared__ Key table[kSharedSlots];
  // A thread clears only the slots that it merged itself, so no barrier is needed in between.
  SEGOPS_NO_UNROLL
  for (int slot = threadIdx.x; slot < slots; slot += kBlockThreads) table[slot] = 0;
  __syncthreads();
  fold(table);
  __syncthreads();
  SEGOPS_NO_UNROLL
  for (int slot = threadIdx.x; slot < slots; slot += kBlockThreads) {
    Offer<kInGlobal, int, 1>(keys, {{{slot, table[slot]}}});
  }
}

}  // namespace segops::cuda
