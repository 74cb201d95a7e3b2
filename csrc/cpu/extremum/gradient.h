// The backward pass of a reduction.
#pragma once

#include <cstdint>

#include "cpu/grouping/groups.h"
#include "cpu/threads.h"
#include "extremum/problem.h"

namespace segops::cpu {

int64_t ScratchBytes(const GradientBatch& batch);
void Run(const GradientBatch& batch, void* scratch, Threads threads);

// One entry's operands. `rows.data` and `winners` have a row per segment.
struct GradientProblem {
  SegmentProblem rows;
  IntArray winners;
};

struct GradientLoops {
  // For calls without `take`. Writes the gradient of `rows`. `gradient` points to the start of the
  // whole matrix, not to the first of `rows`.
  void (*put)(const GradientProblem&, Range rows, void* gradient);
  // For calls with `take`. Writes one row of `sums` for each source row in the span. The groups
  // must hold the rows grouped by their source, and `segments` must hold each row's segment.
  void (*add_up)(const GradientProblem&, const int32_t* segments, Groups, const GroupSpan&,
                 void* sums);
};

}  // namespace segops::cpu
