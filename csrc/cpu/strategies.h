// The ways to reduce segments on a CPU. Scratch starts on a cache line.
#pragma once

#include <cstdint>

#include "common/segment_problem.h"
#include "cpu/loops.h"
#include "cpu/threads.h"

namespace segops::cpu {

// Keeps the winners in the output itself. Takes any shape.
void ReduceInPlace(const SegmentBatch& batch, Range entries, Threads threads);

// Folds keys into tables with a slot per result.
int64_t KeyTableScratchBytes(const SegmentShape& shape);
void ReduceWithKeyTable(const SegmentProblem& problem, char* scratch, Threads threads);

// Sorts row numbers by segment, then reduces one segment at a time. Needs an id per row.
int64_t GroupedScratchBytes(const SegmentShape& shape);
void ReduceGroupedRows(const SegmentProblem& problem, char* scratch, Threads threads);

}  // namespace segops::cpu
