// Turns elements into keys, each with the slot that it competes for.
#pragma once

#include "cuda/device.cuh"
#include "segment/problem.h"

namespace segops::cuda {

using Key = unsigned long long;  // The type that atomicMax takes.

// A key of zero is no candidate.
template <class Slot>
struct Candidate {
  Slot slot;
  Key key;
};

// Scratch for offsets[batch, segments + 1] as int32, within the rows, and never falling.
int64_t CleanOffsetsBytes(const SegmentBatch& batch);
void CleanOffsets(const SegmentBatch& batch, int32_t* clean, cudaStream_t stream);

// The segment that `row` lies in, or -1. `guess` is tried first.
__device__ __forceinline__ int32_t SearchOffsets(const int32_t* offsets, int32_t segments,
                                                 int32_t row, int32_t guess) {
  if (guess >= 0 && offsets[guess] <= row && row < offsets[guess + 1]) return guess;
  if (row < offsets[0] || row >= offsets[segments]) return -1;
  int32_t low = 0;
  SEGOPS_NO_UNROLL
  for (int32_t high = segments; high - low > 1;) {
    const int32_t middle = low + (high - low) / 2;
    (offsets[middle] <= row ? low : high) = middle;
  }
  return low;
}

// One pass over a batch with any options. It serves all dtypes of one size, to keep the code small.
//
// A 64-bit score leaves no room for an index, so it takes two. The first finds each slot's best
// score. The second gets those as `best_scores`, and finds the first row that has it.
template <class Bits>
struct Pass {
  static constexpr bool kMayBeFloat = sizeof(Bits) > 1;

  Pass(const SegmentBatch& batch, const int32_t* clean_offsets, const Key* best_scores)
      : batch(batch),
        clean_offsets(clean_offsets),
        best_scores(best_scores),
        float_scorer(batch.first.ordering),
        integer_scorer(batch.first.ordering) {}

  SegmentBatch batch;
  const int32_t* clean_offsets;
  const Key* best_scores;
  Scorer<Bits, kMayBeFloat> float_scorer;
  Scorer<Bits, false> integer_scorer;

  __device__ __forceinline__ SegmentProblem Entry(int64_t entry) const {
    return batch.size == 1 ? batch.first : OperandsAt(batch.first, batch.StartOf(entry));
  }

  // The candidates of kCount elements of `problem`, which is Entry(entry), from (row, column) on.
  // They lie in one row and share an id, or with kDownRows the width is 1 and there is no `take`.
  // One that is dropped or not `available` has slot -1. `segment` is a guess, and is updated.
  template <int kCount, bool kDownRows>
  __device__ __forceinline__ Pack<Candidate<int64_t>, kCount> Load(const SegmentProblem& problem,
                                                                   int64_t entry, int64_t row,
                                                                   int64_t column,
                                                                   int64_t available,
                                                                   int32_t& segment) const {
    const SegmentShape& shape = batch.first.shape;
    const int64_t width = kDownRows ? 1 : shape.width, element = row * width + column;
    const int64_t source = kDownRows ? row : problem.SourceOf(row);
    if (source < 0) available = 0;
    const auto data = LoadPack<kCount>(
        static_cast<const Bits*>(problem.data) + Max<int64_t>(source, 0) * width + column,
        available);

    int32_t segments[kCount];
    if (shape.has_offsets) {
      const int32_t* offsets = clean_offsets + entry * (shape.segments + 1);
      for (int i = 0; i < kCount; ++i) {
        if (i == 0 || (kDownRows && i < available))
          segment = SearchOffsets(offsets, shape.segments, row + i, segment);
        segments[i] = segment;
      }
    } else {
      problem.ids.Visit([&](const auto* ids) {
        if (kDownRows || (kCount == 1 && shape.ids_per_element)) {
          const auto pack = LoadPack<kCount>(ids + element, available);
          for (int i = 0; i < kCount; ++i) segments[i] = problem.SegmentOf(pack.items[i]);
        } else {
          for (int i = 0; i < kCount; ++i) segments[i] = problem.SegmentOf(ids[row]);
        }
      });
    }
    Pack<uint8_t, kCount> mask;
    if (shape.mask_per_element) {
      mask = LoadPack<kCount>(problem.mask + element, available);
    } else {
      for (int i = 0; i < kCount; ++i) mask.items[i] = problem.mask == nullptr || problem.mask[row];
    }

    const bool is_float = kMayBeFloat && batch.first.ordering.type.kind == Kind::kFloat;
    Pack<Candidate<int64_t>, kCount> candidates;
    for (int i = 0; i < kCount; ++i) {
      Candidate<int64_t>& candidate = candidates.items[i] = {-1, 0};
      if (i >= available || segments[i] < 0) continue;
      candidate.slot = entry * shape.Slots() + segments[i] * width + (kDownRows ? 0 : column + i);
      const auto score = is_float ? float_scorer(data.items[i]) : integer_scorer(data.items[i]);
      if (mask.items[i] && (!is_float || float_scorer.TakesPart(score))) {
        candidate.key =
            KeyOf(score, static_cast<uint32_t>(kDownRows ? row + i : row), candidate.slot);
      }
    }
    return candidates;
  }

  // For kernels that number the elements of an entry in order. One past its end is no candidate.
  template <int kCount>
  __device__ __forceinline__ Pack<Candidate<int64_t>, kCount> LoadAt(int64_t entry,
                                                                     int64_t element) const {
    const SegmentShape& shape = batch.first.shape;
    Pack<Candidate<int64_t>, kCount> candidates;
    for (int i = 0; i < kCount; ++i) candidates.items[i] = {-1, 0};
    if (element >= shape.Elements()) return candidates;
    const int64_t row = kCount > 1 ? element : Quotient(element, shape.width);
    int32_t segment = -1;
    return Load<kCount, (kCount > 1)>(Entry(entry), entry, row,
                                      kCount > 1 ? 0 : element - row * shape.width,
                                      shape.Elements() - element, segment);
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
