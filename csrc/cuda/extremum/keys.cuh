// Keys in registers and in tables, and the results that they stand for.
#pragma once

#include <type_traits>

#include "cuda/extremum/table_key.h"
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

}  // namespace segops::cuda
