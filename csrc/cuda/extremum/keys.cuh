// Keys in registers and in tables, and the results that they stand for.
#pragma once

#include <type_traits>

#include "cuda/extremum/strategies.h"
#include "cuda/grouping/groups.cuh"
#include "cuda/launch.cuh"
#include "cuda/pack.cuh"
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

// Reads the elements of a batch in order, each as a key and the slot that it competes for.

// A slot of an entry is segment * width + column. An element that takes no part has slot -1, and
// its key means nothing.
template <class Bits, class Slot>
struct Element {
  Slot slot;
  FullKey<Bits> key;
};

// Mixes the bits of a number, so that no regular pattern of rows gives a regular result.
SEGOPS_DEVICE uint32_t Scrambled(uint32_t x) {
  constexpr uint32_t kGoldenRatio = 0x9e3779b9;
  x *= kGoldenRatio;
  return (x ^ x >> 16) * kGoldenRatio;
}

// How blocks divide a batch between them. Each reads one part of one entry at a time.
struct Parts {
  // `shared_slots` is the size of each block's table in shared memory, if it has one.
  Parts(const ExtremumBatch& batch, int64_t shared_slots) {
    const int64_t elements = batch.first.Elements();
    const int64_t useful = Max(elements / kElementsPerThread, shared_slots / kSharedSlotsPerThread);
    const int threads = Clamp(RoundUp(useful, kWarpSize), kWarpSize, kMaxBlockThreads);
    const int64_t resident_blocks = Limits().multiprocessors * (kMaxBlockThreads / threads);
    const int64_t min_elements = Max(kMinElementsPerBlock, shared_slots * kElementsPerSharedSlot);
    per_entry = Clamp(resident_blocks / batch.size, 1, CeilDiv(elements, min_elements));
    grid = {batch.size * per_entry, threads, shared_slots * int64_t{sizeof(Key)}};
  }

  int64_t per_entry;
  Grid grid;
};

template <class Bits>
class ElementReader {
 public:
  // With a `sample_step` over 1, it reads only about one in that many elements.
  ElementReader(const ExtremumBatch& batch, const CleanOffsets& offsets, int sample_step = 1)
      : batch(batch), codec(batch.first), offsets_(offsets), sample_step_(sample_step) {}

  // Calls `visit` with arrays of Elements, which between them cover this thread's share of a part.
  // All lanes of a warp make the same calls, and hold neighbouring elements.
  template <class Visit>
  SEGOPS_DEVICE void ForEach(int64_t entry, int64_t part, int64_t parts, Visit visit) const {
    const ExtremumProblem problem = batch[entry];
    const uint32_t warp = (part * blockDim.x + threadIdx.x) / kWarpSize;
    const uint32_t warps = parts * blockDim.x / kWarpSize;

    const uint32_t packs = HasPacks(problem) ? problem.grouping.rows / kPack : 0;
    SEGOPS_NO_UNROLL
    for (uint32_t step = warp; FirstOf(step) < packs; step += warps) {
      // Lanes past the end read the last pack again, and drop it.
      const uint32_t pack = FirstOf(step) + Lane();
      Element<Bits, int32_t> elements[kPack];
      ReadPack(problem, Min(pack, packs - 1) * kPack, pack < packs, elements);
      visit(elements);
    }

    const int64_t first = int64_t{packs} * kPack, rest = problem.Elements() - first;
    SEGOPS_NO_UNROLL
    for (int64_t step = warp; FirstOf(step) < rest; step += warps) {
      Element<Bits, int64_t> elements[] = {ReadOne(problem, entry, first + FirstOf(step) + Lane())};
      visit(elements);
    }
  }

  SEGOPS_DEVICE Element<Bits, int64_t> ReadOne(const ExtremumProblem& problem, int64_t entry,
                                               int64_t element) const {
    const Grouping& grouping = problem.grouping;
    if (element >= problem.Elements()) return {-1, 0};
    const auto [row, column] = Divide(element, problem.width);
    const int64_t source = grouping.SourceOf(row);
    if (source < 0) return {-1, 0};
    const Bits value = static_cast<const Bits*>(problem.data)[source * problem.width + column];
    const int64_t segment =
        grouping.has_offsets
            ? offsets_.SegmentOf(entry, row)
            : grouping.SegmentOf(grouping.ids.Get(grouping.ids_per_element ? element : row));
    const bool is_kept =
        grouping.mask == nullptr || grouping.mask[grouping.mask_per_element ? element : row];
    return {segment >= 0 && is_kept ? segment * problem.width + column : -1,
            codec.KeyOf(value, row)};
  }

  ExtremumBatch batch;
  KeyCodec<Bits> codec;

 private:
  static constexpr int kPack = 4;

  // The index of the first of the 32 items that a warp reads in a step. When sampling, only one
  // stretch of 32 is read out of every `sample_step` stretches. Which one is chosen varies, because
  // a fixed choice could miss every row of a segment whose id recurs at regular intervals.
  template <class Index>
  SEGOPS_DEVICE Index FirstOf(Index step) const {
    return (step * sample_step_ + __umulhi(Scrambled(step), sample_step_)) * kWarpSize;
  }

  // The commonest call, of single values with int32 ids, is read in wide loads.
  SEGOPS_DEVICE static bool HasPacks(const ExtremumProblem& problem) {
    const Grouping& grouping = problem.grouping;
    return problem.width == 1 && !grouping.has_take && !grouping.has_offsets &&
           !grouping.clip_ids && !grouping.ids.is_64bit &&
           IsPackAligned<kPack>(static_cast<const Bits*>(problem.data)) &&
           IsPackAligned<kPack>(static_cast<const int32_t*>(grouping.ids.data)) &&
           IsPackAligned<kPack>(grouping.mask);
  }

  SEGOPS_DEVICE void ReadPack(const ExtremumProblem& problem, uint32_t row, bool is_wanted,
                              Element<Bits, int32_t> (&elements)[kPack]) const {
    const auto values = LoadPack<kPack>(static_cast<const Bits*>(problem.data) + row);
    const auto ids = LoadPack<kPack>(static_cast<const uint32_t*>(problem.grouping.ids.data) + row);
    Pack<uint8_t, kPack> mask = {1, 1, 1, 1};
    if (problem.grouping.mask != nullptr) mask = LoadPack<kPack>(problem.grouping.mask + row);
    const uint32_t segments = is_wanted ? problem.grouping.segments : 0;
    for (int i = 0; i < kPack; ++i) {
      const bool takes_part = ids.items[i] < segments && mask.items[i];
      elements[i] = {takes_part ? static_cast<int32_t>(ids.items[i]) : -1,
                     codec.KeyOf(values.items[i], row + i)};
    }
  }

  CleanOffsets offsets_;
  uint32_t sample_step_;
};

}  // namespace segops::cuda
