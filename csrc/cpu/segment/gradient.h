// The backward pass of a reduction.
#pragma once

#include <cstdint>

#include "cpu/grouping/groups.h"
#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

int64_t ScratchBytes(const GradientBatch& batch);
void Run(const GradientBatch& batch, void* scratch, Threads threads);

// One entry's operands. `rows.data` and `winners` have a row per segment.
struct GradientProblem {
  SegmentProblem rows;
  IntArray winners;
};

struct GradientLoops {
  // Without `take`: writes the gradient of `rows`, into a matrix of all rows.
  void (*put)(const GradientProblem&, Range rows, void* gradient);
  // With `take`, where the rows are grouped by their source and `segments` has each row's segment:
  // writes a row of `sums` for each source in the span.
  void (*add_up)(const GradientProblem&, const int32_t* segments, Groups, const GroupSpan&,
                 void* sums);
};

}  // namespace segops::cpu
