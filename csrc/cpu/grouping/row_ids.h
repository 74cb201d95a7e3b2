// A call can say in many ways which segment a row belongs to: by ids or offsets of two widths,
// with clipping, a mask or `take`. These functions turn all of them into one int32 per row, so that
// other loops need to handle only that form.
#pragma once

#include "cpu/grouping/thresholds.h"
#include "cpu/levels.h"
#include "cpu/tuning.h"
#include "grouping/grouping.h"

namespace segops::cpu {

// A grouping with offsets must first go through CleanOffsets.
struct RowIdLoops {
  // Returns `count` ids from `first` on as int32, clipped if the call asks for that. They are
  // copied to `buffer` only if they must change. The caller must drop those out of range.
  const int32_t* (*narrow_ids)(const Grouping&, int64_t first, int64_t count, int32_t* buffer);
  // Writes the segment of each of `count` rows, which is at most kRowBlock. A row that takes no
  // part gets the number of segments, so a table with one spare entry needs no check.
  void (*segments_of_rows)(const Grouping&, int64_t first, int64_t count, int32_t* segments);
  // Returns an id for each of `count` rows, which is at most kRowBlock. It is out of range if the
  // row takes no part. Where the call's own ids say that already, nothing is copied to `buffer`.
  const int32_t* (*ids_of_rows)(const Grouping&, int64_t first, int64_t count, int32_t* buffer);
  // Writes the entry of `take` for each of `count` rows. An entry out of range becomes 0, so that
  // it is safe to read; segments_of_rows drops that row.
  void (*sources_of_rows)(const Grouping&, int64_t first, int64_t count, int32_t* sources);
  // Writes the id of each row, from the `lists_to_expand`. `ids` must have room for one more
  // vector.
  void (*expand_lists)(const Grouping&, int32_t* ids);
  // Writes the number and the id of each of `count` rows, from `first` on, whose id lies in
  // `range`. Returns how many those are. Both lists need room for `count` entries, and `picked_ids`
  // may be `ids`.
  int64_t (*pick_rows)(const int32_t* ids, int64_t first, int64_t count, Range range,
                       int32_t* picked_rows, int32_t* picked_ids);
  // Returns whether the segments of `rows` never decrease, and all lie between segments.begin and
  // segments.end inclusive. If so, it has also written the end of each segment in [segments.begin,
  // segments.end) to `ends`.
  bool (*find_ends)(const Grouping&, Range rows, Range segments, int32_t* ends);
};

// Calls body(first row, count, segments) for each block of `rows`.
template <class Body>
SEGOPS_INLINE void ForEachRowBlock(const RowIdLoops& loops, const Grouping& grouping, Range rows,
                                   Body body) {
  alignas(kCacheLine) int32_t segments[kRowBlock];
  for (int64_t first = rows.begin; first < rows.end; first += kRowBlock) {
    const int64_t count = Min(kRowBlock, rows.end - first);
    loops.segments_of_rows(grouping, first, count, segments);
    body(first, count, segments);
  }
}

// The scratch for `count` int32s, in whole cache lines.
SEGOPS_INLINE int64_t IntsBytes(int64_t count) { return RoundUp(4 * count, kCacheLine); }

SEGOPS_INLINE int64_t CleanOffsetsBytes(const Grouping& grouping) {
  if (grouping.lists_to_expand > 0) return IntsBytes(grouping.rows) + kWidestVectorBytes;
  return grouping.has_offsets ? IntsBytes(grouping.segments + 1) : 0;
}

// Users may pass any offsets, but the loops need clean ones: int32, between 0 and the number of
// rows, and never decreasing. Unless they are clean already, this replaces them by a clean copy in
// `scratch`. Lengths become offsets there, and the lists of joined entries become ids.
void CleanOffsets(Grouping& grouping, char* scratch);

template <class Problem>
Problem WithCleanOffsets(Problem problem, char* scratch) {
  CleanOffsets(problem.grouping, scratch);
  return problem;
}

}  // namespace segops::cpu
