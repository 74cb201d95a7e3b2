// Reads the elements of a batch in order, each as a key and the slot that it competes for.
#pragma once

#include "cuda/extremum/keys.cuh"
#include "cuda/extremum/thresholds.h"
#include "cuda/grouping/offsets.cuh"
#include "cuda/pack.cuh"

namespace segops::cuda {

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
