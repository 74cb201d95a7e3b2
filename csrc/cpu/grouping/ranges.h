// Threads can share one table if each owns a range of its segments. The owner of a range picks its
// rows out of all rows, and visits them in their order. So each segment sees the
// same rows in the same order, however many ranges there are.
#pragma once

#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/thresholds.h"
#include "grouping/grouping.h"

namespace segops::cpu {

// Into how many ranges a table may be cut, if it has `segment_bytes` for each segment.
int64_t MaxRanges(int64_t segments, int64_t segment_bytes);

// The fewest segments that fill whole cache lines. It is a power of two.
int64_t SegmentsPerLines(int64_t segment_bytes);

// Returns one of at most MaxRanges `ranges` that cover the segments. They share the work
// about evenly, also if most rows lie in a few segments, so some may be empty. Their borders are
// multiples of SegmentsPerLines, so in an aligned array no two ranges share a cache line.
Range RangeOf(const Grouping& grouping, int64_t segment_bytes, int64_t number, int64_t ranges);

// Offsets tell where the rows of some segments lie, so their owner need not scan the other `rows`.
SEGOPS_INLINE Range RowsThatMayBelongTo(Range segments, Range rows, const Grouping& grouping) {
  if (!grouping.has_offsets) return rows;
  return {Clamp(grouping.offsets.Get(segments.begin), rows.begin, rows.end),
          Clamp(grouping.offsets.Get(segments.end), rows.begin, rows.end)};
}

#ifdef SEGOPS_LEVEL
namespace {

// Lists the rows that belong to a range of segments, so that a loop over a block of rows can run on
// that list instead. Vectors scan the ids many times as fast as such a loop visits rows.

// Makes the next list, of at most kRowBlock `rows` and their `ids`, and returns its length. It
// takes the rows that it has scanned off the front of `unread`.
//
// ids_of(first, count) must return the int32 ids of that many rows. A caller that needs more than
// the ids from that step can copy it in listed(first, places), which follows each step.
template <class IdsOf, class Listed>
SEGOPS_INLINE int64_t ListRowsOfRange(Range& unread, Range range, int32_t* rows, int32_t* ids,
                                      IdsOf ids_of, Listed listed) {
  int64_t length = 0;
  while (unread.begin < unread.end && length <= kRowBlock / 2) {
    // The list has room even if all these rows belong to the range.
    const int64_t first = unread.begin,
                  count = Min((kRowBlock - length) / 64 * 64, unread.end - first);
    const int64_t found = OwnLoops<RowIdLoops>().pick_rows(ids_of(first, count), first, count,
                                                           range, rows + length, ids + length);
    listed(first, Range{length, length + found});
    length += found;
    unread.begin += count;
  }
  return length;
}

// The same for the rows of a grouping that take part, and their segments.
SEGOPS_INLINE int64_t ListRowsOfRange(const Grouping& grouping, Range& unread, Range range,
                                      int32_t* rows, int32_t* segments) {
  alignas(kCacheLine) int32_t buffer[kRowBlock];
  const auto ids_of = [&](int64_t first, int64_t count) __attribute__((always_inline)) {
    return OwnLoops<RowIdLoops>().ids_of_rows(grouping, first, count, buffer);
  };
  return ListRowsOfRange(unread, range, rows, segments, ids_of, [](int64_t, Range) {});
}

}  // namespace
#endif
}  // namespace segops::cpu
