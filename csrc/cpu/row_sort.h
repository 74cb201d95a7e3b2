// A stable counting sort of row numbers by segment, which leaves out the dropped rows.
#pragma once

#include <cstdint>

#include "common/segment_problem.h"
#include "cpu/loops.h"
#include "cpu/threads.h"

namespace segops::cpu {

int64_t RowSortScratchInts(const SegmentShape& shape);

// The result points into `scratch`.
Groups SortRows(const SegmentProblem& problem, int32_t* scratch, Threads threads);

}  // namespace segops::cpu
