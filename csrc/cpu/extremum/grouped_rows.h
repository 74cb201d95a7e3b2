// The grouped-rows strategy sorts the row numbers by segment, unless they are in order already. It
// then reduces one segment at a time in registers, and writes each result once. It is for wide
// rows, and needs an id per row.
#pragma once

#include "cpu/grouping/groups.h"
#include "cpu/threads.h"
#include "extremum/problem.h"

namespace segops::cpu {

// Scratch starts on a cache line.
int64_t GroupedRowsScratchBytes(const ExtremumProblem& problem);
void ReduceWithGroupedRows(const ExtremumProblem& problem, char* scratch, Threads threads);

// Matrices with a row for each segment of a span. Either may be null.
struct SpanResults {
  IntArray indices;
  void* values;
};

struct GroupedRowsLoops {
  // Reduces the tile of columns that starts at `first_column`.
  void (*reduce)(const ExtremumProblem&, Groups, const GroupSpan&, int64_t first_column,
                 SpanResults);
};

}  // namespace segops::cpu
