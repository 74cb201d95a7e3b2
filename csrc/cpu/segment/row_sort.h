// A stable counting sort of row numbers by segment, which leaves out the dropped rows.
#pragma once

#include <cstdint>

#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

// Row numbers sorted by segment: segment s has rows[ends[s - 1]] up to before rows[ends[s]].
struct Groups {
  const int32_t* rows;
  const int32_t* ends;
};

int64_t RowSortScratchInts(const SegmentShape& shape);

// The result points into `scratch`.
Groups SortRows(const SegmentProblem& problem, int32_t* scratch, Threads threads);

struct RowSortLoops {
  // The segment of each of `count` rows, or the number of segments for a dropped one.
  void (*segments_of_rows)(const SegmentProblem&, int64_t first, int64_t count, int32_t* segments);
};

}  // namespace segops::cpu
