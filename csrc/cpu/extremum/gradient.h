// The backward pass of a reduction.
#pragma once

#include "cpu/grouping/by_source.h"
#include "cpu/threads.h"
#include "extremum/problem.h"

namespace segops::cpu {

int64_t ScratchBytes(const GradientBatch& batch);
void Run(const GradientBatch& batch, void* scratch, Threads threads);

struct GradientLoops {
  // For calls without `take`. Writes the gradient of `rows`.
  void (*put)(const GradientProblem&, Range rows);
  // For calls with `take`. Writes one row of `sums` for each source row in the span.
  void (*add_up)(const GradientProblem&, const BySource&, const GroupSpan&, void* sums);
};

}  // namespace segops::cpu
