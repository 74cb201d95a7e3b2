// Says which rows lie in which segment. Every operation on segments holds one in its problem.
#pragma once

#include <cstdint>

#include "common/base.h"

namespace segops {

// Where the arrays of each problem of a batch lie in memory.

// How many elements each array of a problem advances per step along a batch axis. An array that is
// broadcast along the axis has a stride of zero, so `vmap` need not copy it. Each type of problem
// numbers its arrays in an enum.
struct Strides {
  static constexpr int kMaxArrays = 7;

  int64_t of[kMaxArrays];

  SEGOPS_INLINE Strides Plus(int64_t steps, const Strides& step) const {
    Strides sum = *this;
    for (int i = 0; i < kMaxArrays; ++i) sum.of[i] += steps * step.of[i];
    return sum;
  }

  bool operator==(const Strides&) const = default;
};

// Pointer arithmetic for an array whose element type is known only at run time.
template <class Void>
SEGOPS_INLINE void MoveForward(Void*& pointer, int64_t elements, int64_t element_bytes) {
  pointer = static_cast<char*>(const_cast<void*>(pointer)) + elements * element_bytes;
}

struct BatchAxes {
  static constexpr int kMaxAxes = 8;

  int64_t size;
  int num_axes;
  int64_t sizes[kMaxAxes];  // The innermost axis comes first.
  Strides strides[kMaxAxes];

  SEGOPS_INLINE Strides StartOf(int64_t entry) const {
    Strides start = {};
    SEGOPS_NO_UNROLL
    for (int i = 0; i < num_axes; ++i) {
      int64_t position = entry;
      if (i + 1 < num_axes) {
        entry /= sizes[i];
        position -= entry * sizes[i];
      }
      start = start.Plus(position, strides[i]);
    }
    return start;
  }

  // How many different copies of an array the entries read.
  int64_t CopiesOf(int array) const {
    int64_t copies = 1;
    for (int i = 0; i < num_axes; ++i) copies *= strides[i].of[array] != 0 ? sizes[i] : 1;
    return copies;
  }
  bool IsShared(int array) const { return CopiesOf(array) == 1; }
};

// Problems that differ only in where their arrays lie. `Problem::Advance` moves all its pointers.
template <class Problem>
struct Batch : BatchAxes {
  Problem first;

  SEGOPS_INLINE Problem operator[](int64_t entry) const {
    // Copying the problem first would keep it in registers during the loop over the axes.
    const Strides start = StartOf(entry);
    Problem problem = first;
    problem.Advance(start, entry);
    return problem;
  }
};

class Call;

// Absent arrays are null. So are all others while scratch is sized, which is why flags say which
// arrays a call has.
struct Grouping {
  // An operation numbers its own arrays from kNumArrays on.
  enum { kIds, kOffsets, kTake, kMask, kNumArrays };

  int64_t rows;  // With `take`, this is the length of `take`.
  int64_t segments;
  // The number of rows in the data, which `take` indexes. Without `take`, it equals `rows`.
  int64_t data_rows;
  // A call has either ids, or the segments + 1 offsets at which the segments start and end.
  IntArray ids, offsets;
  IntArray take;
  const uint8_t* mask;
  bool has_offsets, has_take, clip_ids;
  // The next two are for the CPU, whose CleanOffsets does away with both. The first says that
  // `offsets` holds the length of each segment instead.
  bool are_lengths;
  // If not 0, `offsets` holds this many lists that are to become ids, and `has_offsets` is false.
  // Each list is that of one of several joined entries, between whose segments rows may lie.
  int32_t lists_to_expand;
  // If false, there is one id per row. It is always false for rows of one column.
  bool ids_per_element;
  // Both are false without a mask. Both are true for a mask on rows of one column.
  bool mask_per_row, mask_per_element;

  SEGOPS_INLINE bool HasMask() const { return mask_per_row || mask_per_element; }
  // Whether all elements of a row lie in one segment, and take part together.
  bool KeepsRowsWhole() const { return !ids_per_element && (mask_per_row || !HasMask()); }

  // The segment that `id` names, or -1 if it is out of range and ids are not clipped.
  template <class Id>
  SEGOPS_INLINE int32_t SegmentOf(Id id) const {
    const Id last = static_cast<Id>(segments - 1);
    const Id clipped = Min(Max(id, Id{0}), last);
    return static_cast<int32_t>(clip_ids || clipped == id ? clipped : -1);
  }

  // The row of the data that `row` refers to: take[row], or `row` itself without `take`. Returns -1
  // if take[row] is out of range, in which case the row takes no part.
  SEGOPS_INLINE int64_t SourceOf(int64_t row) const {
    if (!has_take) return row;
    const int64_t source = take.Get(row);
    return static_cast<uint64_t>(source) < static_cast<uint64_t>(data_rows) ? source : -1;
  }

  // A lower bound on the size of a call's inputs. It assumes 32-bit ids, and with `take` it counts
  // the indices in `take` instead of the data.
  SEGOPS_INLINE int64_t InputBytes(int64_t width, int value_bytes) const {
    const int64_t id_count = has_offsets ? segments : ids_per_element ? rows * width : rows;
    return 4 * id_count + rows * (has_take ? 4 : width * value_bytes);
  }

  SEGOPS_INLINE void Advance(const Strides& start, int64_t /*entry*/) {
    ids = ids + start.of[kIds];
    offsets = offsets + start.of[kOffsets];
    if (has_take) take = take + start.of[kTake];
    if (mask != nullptr) mask += start.of[kMask];
  }
};

inline Grouping GroupingOfIds(IntArray ids, int64_t rows, int64_t segments) {
  Grouping grouping = {};
  grouping.rows = grouping.data_rows = rows;
  grouping.segments = segments;
  grouping.ids = ids;
  return grouping;
}

inline Grouping WithSourcesAsIds(const Grouping& grouping) {
  return GroupingOfIds(grouping.take, grouping.rows, grouping.data_rows);
}

template <class Problem>
Batch<Grouping> GroupingsOf(const Batch<Problem>& batch) {
  return {batch, batch.first.grouping};
}

}  // namespace segops
