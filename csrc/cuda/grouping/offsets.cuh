// A caller's offsets may hold any numbers. Kernels read a clean copy, whose offsets lie between 0
// and the number of rows, and never decrease.
#pragma once

#include "cuda/scratch.h"
#include "cuda/spans.cuh"
#include "grouping/grouping.h"

namespace segops::cuda {

// Takes no scratch and launches nothing for a batch that has ids.
struct CleanOffsets {
  CleanOffsets(Scratch& scratch, const Batch<Grouping>& batch);
  void Fill(const Batch<Grouping>& batch, cudaStream_t stream) const;

  SEGOPS_DEVICE const int32_t* Of(int64_t entry) const {
    return offsets + (lists == 1 ? 0 : entry) * (segments + 1);
  }

  // The segment that `row` lies in, or -1.
  SEGOPS_DEVICE int32_t SegmentOf(int64_t entry, int64_t row) const {
    const int32_t* borders = Of(entry);
    int32_t low = 0, high = static_cast<int32_t>(segments);
    if (row < borders[low] || row >= borders[high]) return -1;
    SEGOPS_NO_UNROLL
    while (high - low > 1) {
      const int32_t middle = low + (high - low) / 2;
      (borders[middle] <= row ? low : high) = middle;
    }
    return low;
  }

  int64_t segments;
  int64_t lists;  // One for each entry of the batch, or one that they all share.
  Spans spans;
  int32_t* span_maxima;  // [lists, spans.count]
  int32_t* offsets;      // [lists, segments + 1]
};

}  // namespace segops::cuda
