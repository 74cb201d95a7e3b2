// Sorts row numbers by segment, then reduces one segment at a time. Needs an id per row.
#pragma once

#include <cstdint>

#include "cpu/segment/row_sort.h"
#include "cpu/segment/sizing.h"
#include "cpu/threads.h"

namespace segops::cpu {

// Scratch starts on a cache line.
int64_t GroupedRowsScratchBytes(const SegmentShape& shape);
void ReduceWithGroupedRows(const SegmentProblem& problem, char* scratch, Threads threads);

// A point in the walk through all groups: the current segment, and a position in `rows`.
struct GroupCursor {
  int64_t segment;
  int64_t position;
};

struct GroupedRowsLoops {
  // Reduces one tile of columns. Writes the results of the segments that end in [begin, end), and
  // the winners so far of the one that goes on to `unfinished`.
  void (*reduce)(const SegmentProblem&, Groups, GroupCursor begin, GroupCursor end,
                 int64_t first_column, int32_t* unfinished);
};

}  // namespace segops::cpu
