// The two families of kernels that raise a cleared table keys[batch, segments, width].
#pragma once

#include "cuda/segment/candidates.cuh"
#include "cuda/segment/thresholds.h"

namespace segops::cuda {

// For the commonest calls, with no branch on any option in their loops. Returns false, having done
// nothing, for all others.
bool TryLeanFold(const SegmentBatch& batch, Key* keys, cudaStream_t stream);

// For any call. Pass says what `best_scores` is for.
void GeneralFold(const SegmentBatch& batch, const int32_t* clean_offsets, const Key* best_scores,
                 Key* keys, cudaStream_t stream);

// Elements per thread and step, in rows of one value or across a wide row.
inline constexpr int kPack = 4;

// The elements that a block folds at a time, with `step` in each round.
inline int64_t TileElements(const SegmentBatch& batch, int64_t least, int64_t step) {
  return RoundUp(Max(least, batch.size * batch.first.shape.Elements() / kTargetBlocks), step);
}

// Whether an entry has enough elements to pay for a table in shared memory.
inline bool SharedTablePays(const SegmentShape& shape, int64_t step) {
  return shape.Slots() <= kSharedSlots &&
         shape.Elements() >= Max(shape.Slots() * kElementsPerSharedSlot, step);
}

// The rows that a thread walks down, where `threads_per_row` share a row.
inline int64_t StripRows(const SegmentBatch& batch, int64_t threads_per_row) {
  const int64_t steps = batch.size * batch.first.shape.rows * threads_per_row;
  return Clamp(steps / (kTargetBlocks * kBlockThreads), kMinStripRows, kMaxStripRows);
}

}  // namespace segops::cuda
