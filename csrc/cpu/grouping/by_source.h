// A backward pass moves values from the segments to the rows of the data. That is a forward pass in
// which the ids and `take` have changed places.
#pragma once

#include <cstdint>

#include "cpu/grouping/groups.h"
#include "cpu/threads.h"
#include "extremum/problem.h"

namespace segops::cpu {

// The shape of the swapped problem, which has a segment for each row of the data.
SegmentShape ShapeBySource(const SegmentShape& shape);

// The scratch for GroupBySource, in whole cache lines.
int64_t BySourceScratchBytes(const SegmentShape& shape);

struct BySource {
  // The swapped problem. Its `take` holds each row's segment as int32, and is out of range for a
  // row that takes no part.
  SegmentProblem problem;
  Groups groups;
};

// The offsets of `problem` must be clean. The result points into `scratch`.
BySource GroupBySource(const SegmentProblem& problem, char* scratch, Threads threads);

}  // namespace segops::cpu
