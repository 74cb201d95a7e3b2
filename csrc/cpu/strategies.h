// The ways to reduce segments on a CPU. Scratch starts on a cache line.
#pragma once

#include <cstdint>

#include "common/segment_problem.h"
#include "cpu/loops.h"
#include "cpu/threads.h"
#include "cpu/thresholds.h"

namespace segops::cpu {

// How many threads can have a table of `table_bytes` each, in time and in memory.
inline int64_t TablesPaidFor(const SegmentShape& shape, int64_t table_bytes) {
  const int64_t input_bytes = shape.Elements() * shape.value_bytes + 4 * shape.rows;
  return Min(shape.rows / (kRowsPerSegmentPerTable * shape.segments),
             2 * input_bytes / table_bytes);
}

// As many of those as have enough elements to be worth a thread, and at least one.
inline int64_t MaxTables(const SegmentShape& shape, int64_t table_bytes) {
  const int64_t worth_a_thread = shape.Elements() / kElementsPerThread;
  return Clamp(Min(TablesPaidFor(shape, table_bytes), worth_a_thread), 1, kMaxThreads);
}

// Keeps the winners in the output itself. Takes any shape.
void ReduceInPlace(const SegmentBatch& batch, Range entries, Threads threads);

// Folds keys into tables with a slot per result.
int64_t KeyTableScratchBytes(const SegmentShape& shape);
void ReduceWithKeyTable(const SegmentProblem& problem, char* scratch, Threads threads);

// Folds whole rows into tables with vectors of winners per segment. Needs an id per row.
int64_t RowTableScratchBytes(const SegmentShape& shape);
void ReduceWithRowTable(const SegmentProblem& problem, char* scratch, Threads threads);

// Sorts row numbers by segment, then reduces one segment at a time. Needs an id per row.
int64_t GroupedScratchBytes(const SegmentShape& shape);
void ReduceGroupedRows(const SegmentProblem& problem, char* scratch, Threads threads);

}  // namespace segops::cpu
