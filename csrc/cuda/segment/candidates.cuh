// Turns elements into (slot, key) candidates, and offers those to a table.
#pragma once

#include <cuda/atomic>

#include "cuda/device.cuh"
#include "segment/problem.h"

namespace segops::cuda {

using Key = unsigned long long;  // The type that atomicMax takes.

// A key of zero is no candidate.
struct Candidate {
  int64_t slot;
  Key key;
};

// Offers keys to consecutive slots. Most lose, and a read costs far less than an atomic. Keys only
// grow, so a stale read can cause a needless atomic but never lose a winner.
template <::cuda::thread_scope kScope, int kCount>
__device__ __forceinline__ void OfferPack(Key* table, int64_t slot, const Pack<Key, kCount>& keys) {
  if (slot < 0) return;
  Key best[kCount];
  for (int i = 0; i < kCount; ++i) {
    best[i] = ::cuda::atomic_ref<Key, kScope>(table[slot + i]).load(::cuda::memory_order_relaxed);
  }
  for (int i = 0; i < kCount; ++i) {
    if (best[i] < keys.items[i]) atomicMax(table + slot + i, keys.items[i]);
  }
}

template <::cuda::thread_scope kScope>
__device__ __forceinline__ void Offer(Key* table, Candidate candidate) {
  if (candidate.key != 0) OfferPack<kScope, 1>(table, candidate.slot, {candidate.key});
}

// Merges `next` into `run` if they share a slot. Otherwise offers `run` and starts anew.
template <::cuda::thread_scope kScope>
__device__ __forceinline__ void ExtendRun(Key* table, Candidate& run, Candidate next) {
  if (next.slot == run.slot) {
    run.key = Max(run.key, next.key);
  } else if (next.slot >= 0) {
    Offer<kScope>(table, run);
    run = next;
  }
}

// Offers a candidate per lane, once per run of equal slots in lanes `stride` apart. Sorted ids
// would otherwise queue a whole warp on one address. All lanes must call this.
template <::cuda::thread_scope kScope>
__device__ __forceinline__ void OfferByWarp(Key* table, Candidate candidate, int stride) {
  const int64_t previous = __shfl_up_sync(kAllLanes, candidate.slot, stride);
  const bool follows = Lane() >= stride && previous == candidate.slot && candidate.slot >= 0;
  if (__ballot_sync(kAllLanes, follows) != 0) {
    for (int distance = stride; distance < kWarpSize; distance *= 2) {
      const int64_t slot = __shfl_down_sync(kAllLanes, candidate.slot, distance);
      const Key key = __shfl_down_sync(kAllLanes, candidate.key, distance);
      if (slot == candidate.slot) candidate.key = Max(candidate.key, key);
    }
  }
  if (!follows) Offer<kScope>(table, candidate);
}

// One pass over a batch, into keys[batch, segments, width].
//
// A 64-bit score leaves no room for an index, so it takes two. The first finds each slot's best
// score. The second gets those as `best_scores`, and finds the first row that has it.
template <class Scorer>
struct Pass {
  SegmentBatch batch;
  Scorer scorer;
  Key* keys;
  const Key* best_scores;

  // The candidates of kCount elements of `problem`, which is batch[entry], from (row, column) on.
  // They lie in one row and share an id, or with kDownRows the width is 1. One that is dropped or
  // not `available` has slot -1.
  template <int kCount, bool kDownRows>
  __device__ __forceinline__ Pack<Candidate, kCount> Load(const SegmentProblem& problem,
                                                          int64_t entry, int64_t row,
                                                          int64_t column, int64_t available) const {
    const int64_t width = kDownRows ? 1 : problem.shape.width, element = row * width + column;
    const auto data = LoadPack<kCount>(
        static_cast<const typename Scorer::Bits*>(problem.data) + element, available);

    int32_t segments[kCount];
    problem.ids.Visit([&](const auto* ids) {
      if (kDownRows || (kCount == 1 && problem.shape.ids_per_element)) {
        const auto pack = LoadPack<kCount>(ids + element, available);
        for (int i = 0; i < kCount; ++i) segments[i] = problem.SegmentOf(pack.items[i]);
      } else {
        for (int i = 0; i < kCount; ++i) segments[i] = problem.SegmentOf(ids[row]);
      }
    });
    Pack<uint8_t, kCount> mask;
    if (problem.mask != nullptr && problem.mask_per_element) {
      mask = LoadPack<kCount>(problem.mask + element, available);
    } else {
      for (int i = 0; i < kCount; ++i) mask.items[i] = problem.mask == nullptr || problem.mask[row];
    }

    Pack<Candidate, kCount> candidates;
    for (int i = 0; i < kCount; ++i) {
      Candidate& candidate = candidates.items[i] = {-1, 0};
      if (i >= available || segments[i] < 0) continue;
      candidate.slot =
          entry * problem.shape.Slots() + segments[i] * width + (kDownRows ? 0 : column + i);
      const auto score = scorer(data.items[i]);
      if (mask.items[i] && Scorer::TakesPart(score)) {
        candidate.key =
            KeyOf(score, static_cast<uint32_t>(kDownRows ? row + i : row), candidate.slot);
      }
    }
    return candidates;
  }

 private:
  __device__ __forceinline__ Key KeyOf(int32_t score, uint32_t row, int64_t) const {
    return PackKey(score, row);
  }

  __device__ __forceinline__ Key KeyOf(int64_t score, uint32_t row, int64_t slot) const {
    if (best_scores == nullptr) return Unsigned(score);
    return Unsigned(score) == best_scores[slot] ? PackKey(0, row) : 0;
  }
};

}  // namespace segops::cuda
