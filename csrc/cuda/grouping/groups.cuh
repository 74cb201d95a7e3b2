// How kernels find the rows of each segment.
#pragma once

#include "cuda/scratch.h"
#include "cuda/spans.cuh"
#include "grouping/grouping.h"

namespace segops::cuda {

// A caller's offsets may hold any numbers. Kernels read a clean copy, whose offsets lie between 0
// and the number of rows, and never decrease.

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

// The rows of each segment, as a range in a list of members.
//
// With offsets, the list has all rows in their order. With ids, it has only those that take part,
// and neither the segments nor the rows within them lie in a fixed order. The groups therefore
// suit only reductions whose result does not depend on that order.

struct alignas(8) Member {
  int32_t row;
  int32_t source;  // Its row of the data, or -1 if it takes no part.
};

struct Groups {
  Groups(Scratch& scratch, const Batch<Grouping>& batch);
  // The scratch must have been cleared.
  void Fill(const Batch<Grouping>& batch, cudaStream_t stream) const;

  // Returns null if the member at each position is simply the row with that number, which is so for
  // offsets without `take` or a mask.
  SEGOPS_DEVICE const Member* MembersOf(int64_t entry) const {
    return lists == 0 ? nullptr : members + ListOf(entry) * rows;
  }

  // The positions of a segment's members.
  SEGOPS_DEVICE Range RangeOf(int64_t entry, int64_t segment) const {
    if (has_offsets) return {offsets.Of(entry)[segment], offsets.Of(entry)[segment + 1]};
    const int64_t i = ListOf(entry) * segments + segment;
    return {starts[i], starts[i] + counts[i]};
  }

  // The segment whose range holds `position`, or -1.
  SEGOPS_DEVICE int32_t SegmentAt(const Grouping& grouping, int64_t entry, int64_t position) const {
    if (has_offsets) return offsets.SegmentOf(entry, position);
    if (position >= totals[ListOf(entry)]) return -1;
    return grouping.SegmentOf(grouping.ids.Get(MembersOf(entry)[position].row));
  }

  SEGOPS_DEVICE int64_t ListOf(int64_t entry) const { return lists == 1 ? 0 : entry; }

  bool has_offsets;
  int64_t rows, segments;
  int64_t lists;  // One for each entry of the batch, one that they all share, or none.
  // These four are empty with offsets.
  int32_t* totals;  // [lists]: the number of members.
  int32_t* counts;  // [lists, segments]
  int32_t* starts;  // [lists, segments]
  int32_t* places;  // [lists, rows]: a row's place among those of its segment.
  Member* members;  // [lists, rows]
  CleanOffsets offsets;
};

}  // namespace segops::cuda
