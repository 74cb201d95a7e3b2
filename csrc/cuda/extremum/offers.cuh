// Offers keys to a table. Where most of them lose, a slot is read first, because a read costs less
// than an atomic. Keys only grow, so a stale read can cause a needless atomic but never lose a
// winner.
#pragma once

#include "cuda/extremum/keys.cuh"

namespace segops::cuda {

// Reads a slot that other threads may be raising. It saves including <cuda/atomic>, which takes
// about as long to compile as a file's kernels do.
#ifdef __CUDACC__  // The emulator defines its own.
template <class Word>
SEGOPS_DEVICE Word Peek(Word* slot) {
  return *static_cast<volatile Word*>(slot);
}
#endif

// A key and the slot that it competes for. A key of zero offers nothing, whatever its slot.
template <class Slot, class Word = Key>
struct Candidate {
  Slot slot;
  Word key;
};

// Reads all slots before it compares any, so that the reads are in flight together.
template <class Word, class Slot, int kCount>
SEGOPS_DEVICE void Offer(Word* table, const Candidate<Slot, Word> (&candidates)[kCount],
                         bool reads_first = true) {
  Word best[kCount];
  for (int i = 0; i < kCount; ++i) {
    best[i] = reads_first && candidates[i].key != 0 ? Peek(table + candidates[i].slot) : 0;
  }
  for (int i = 0; i < kCount; ++i) {
    if (best[i] < candidates[i].key) atomicMax(table + candidates[i].slot, candidates[i].key);
  }
}

// Of neighbouring candidates with the same slot, only the best keeps its key. With
// sorted ids, a whole warp would otherwise queue on one address. Consecutive candidates within a
// lane count as neighbours, and so do the last candidates of lanes that are `stride` apart. All
// lanes must call this.
template <class Slot, int kCount>
SEGOPS_DEVICE void MergeRuns(Candidate<Slot> (&candidates)[kCount], int stride) {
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
}

}  // namespace segops::cuda
