// Some of a problem's rows, in ascending order, each with a segment. The others need no ordering.
#pragma once

#include <cstdint>

#include "cpu/order/members.h"
#include "cpu/segment/row_sort.h"

namespace segops::cpu {

class Shortlist {
 public:
  // For up to all rows of `shape`, in up to `segments` segments.
  static int64_t Bytes(const SegmentShape& shape, int64_t segments) {
    return 2 * ListBytes(shape) + RowSortScratchBytesUpTo(shape.rows, segments);
  }

  Shortlist(const SegmentShape& shape, char* memory)
      : rows(reinterpret_cast<int32_t*>(memory)),
        ids(reinterpret_cast<int32_t*>(memory + ListBytes(shape))),
        sort_scratch_(memory + 2 * ListBytes(shape)) {}

  // Groups the first `count` entries. The result holds their rows, not their places in the list.
  Groups Group(int64_t count, int64_t segments, Threads threads) const {
    const Groups groups =
        GroupRows(ProblemOfIds({ids, false}, count, segments), sort_scratch_, threads);
    if (groups.rows == nullptr) return {rows, groups.ends};
    for (int64_t i = 0; i < count; ++i) ids[i] = rows[groups.rows[i]];
    return {ids, groups.ends};
  }

  int32_t* const rows;
  int32_t* const ids;

 private:
  static int64_t ListBytes(const SegmentShape& shape) {
    return RoundUp(shape.rows * sizeof(int32_t), kCacheLine);
  }

  char* const sort_scratch_;
};

}  // namespace segops::cpu
