// Groups rows by segment. Offsets are used as they are. Ids take a stable counting sort of the row
// numbers, which leaves out the rows that take no part.
#pragma once

#include <cstdint>

#include "cpu/segment/groups.h"
#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

// A multiple of a cache line.
int64_t RowSortScratchBytes(const SegmentShape& shape);

// The result points into `scratch`, or into the offsets, which must be clean.
Groups GroupRows(const SegmentProblem& problem, char* scratch, Threads threads);

}  // namespace segops::cpu
