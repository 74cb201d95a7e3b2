// Groups rows by segment. Offsets are used as they are. Ids take a stable counting sort of the row
// numbers, which leaves out the rows that take no part.
#pragma once

#include <cstdint>
#include <optional>

#include "cpu/segment/groups.h"
#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

// Each is a multiple of a cache line.
int64_t RowSortScratchBytes(const SegmentShape& shape);
int64_t RowSortScratchBytesUpTo(int64_t rows, int64_t segments);

// The result points into `scratch`, or into the offsets, which must be clean.
Groups GroupRows(const SegmentProblem& problem, char* scratch, Threads threads);
// The same, if the rows need no sort. A look at a few of them usually tells.
std::optional<Groups> GroupsIfInOrder(const SegmentProblem& problem, char* scratch,
                                      Threads threads);

// For grouping alone.
inline SegmentProblem ProblemOfIds(IntArray ids, int64_t rows, int64_t segments) {
  SegmentProblem problem = {};
  problem.shape.rows = problem.shape.data_rows = rows;
  problem.shape.width = 1;
  problem.shape.segments = segments;
  problem.ids = ids;
  return problem;
}

}  // namespace segops::cpu
