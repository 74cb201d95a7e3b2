// Keys in registers and in tables, and the results that they stand for.
#pragma once

#include <type_traits>

#include "cuda/extremum/strategies.h"
#include "cuda/launch.cuh"
#include "cuda/scratch.h"
#include "extremum/problem.h"

namespace segops::cuda {

// A key with the score in its high bits and the inverted row number in its low bits, as in
// common/key.h. Zero means that there is no element. With a 64-bit score the key is too wide for an
// atomic, so it is then kept only in registers.
template <class Bits>
using FullKey = std::conditional_t<sizeof(Bits) == 8, unsigned __int128, Key>;

// A NaN that is to be skipped scores below all numbers, and kernels let it compete. It wins only
// where nothing else takes part, so it is enough to drop it in RowOf.
template <class Bits>
class KeyCodec {
  using Score = typename LinearScorer<Bits>::Score;

 public:
  explicit KeyCodec(const ExtremumProblem& problem)
      : scorer_(problem.ordering), rows_(static_cast<uint32_t>(problem.grouping.rows)) {}

  SEGOPS_DEVICE FullKey<Bits> KeyOf(Bits bits, uint32_t row) const {
    return FullKey<Bits>{scorer_(bits)} << 32 | ~row;
  }

  // The winning row, or the number of rows for an empty slot.
  SEGOPS_DEVICE uint32_t RowOf(FullKey<Bits> key) const {
    return scorer_.TakesPart(ScoreOf(key)) ? IndexOfKey(static_cast<Key>(key), rows_) : rows_;
  }

  // The winning value. It is decoded from the key's score where possible, because reading it from
  // the data would be a scattered access. Only zeros and NaNs are fetched with `read(row)`, since
  // their score does not determine their bits.
  template <class ReadRow>
  SEGOPS_DEVICE Bits ValueOf(FullKey<Bits> key, const ExtremumProblem& problem,
                             ReadRow read) const {
    const uint32_t row = RowOf(key);
    if (row == rows_) return static_cast<Bits>(problem.empty_value);
    if (scorer_.HasOneValue(ScoreOf(key))) return scorer_.BitsOf(ScoreOf(key));
    return read(row);
  }

 private:
  SEGOPS_DEVICE static Score ScoreOf(FullKey<Bits> key) { return static_cast<Score>(key >> 32); }

  LinearScorer<Bits> scorer_;
  uint32_t rows_;
};

// One pass of atomics over a KeyTable.
struct TablePass {
  Key* raised;
  const Key* best_scores;  // Only in the second pass over 64-bit values.

  // What `key` offers to its slot of `raised`. Zero offers nothing.
  SEGOPS_DEVICE Key OfferOf(Key key, int64_t) const { return key; }

  SEGOPS_DEVICE Key OfferOf(unsigned __int128 key, int64_t slot) const {
    const Key score = static_cast<Key>(key >> 32);
    if (best_scores == nullptr) return score;
    return score == best_scores[slot] ? static_cast<uint32_t>(key) : 0;
  }
};

// The highest key of each slot, in scratch. Values of 64 bits take two passes. The first finds each
// slot's best score, and the second finds the first row that has it.
class KeyTable {
 public:
  KeyTable(Scratch& scratch, int64_t slots, int value_bytes)
      : keys_(scratch.TakeCleared<Key>(slots)),
        best_scores_(value_bytes == 8 ? scratch.TakeCleared<Key>(slots) : nullptr) {}

  template <class Body>
  void ForEachPass(Body body) const {
    if (best_scores_ != nullptr) body(TablePass{best_scores_, nullptr});
    body(TablePass{keys_, best_scores_});
  }

  template <class Bits>
  SEGOPS_DEVICE FullKey<Bits> At(int64_t slot) const {
    if constexpr (sizeof(Bits) == 8) {
      return FullKey<Bits>{best_scores_[slot]} << 32 | keys_[slot];
    } else {
      return keys_[slot];
    }
  }

 private:
  Key* keys_;
  Key* best_scores_;
};

// Offers keys to a table. Where most of them lose, a slot is read first, because a read costs less
// than an atomic. Keys only grow, so a stale read can cause a needless atomic but never lose a
// winner.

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
