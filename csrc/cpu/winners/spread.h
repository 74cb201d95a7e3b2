// The inner loops of the backward pass of a maximum.
#pragma once

#include "cpu/grouping/groups.h"
#include "winners/problem.h"

namespace segops::cpu {

struct WinnersLoops {
  // For calls without `take`. Writes the gradient of `rows`.
  void (*put)(const WinnersProblem&, Range rows);
  // For calls with `take`. Writes one row of `sums` for each source row in the span.
  void (*add_up)(const WinnersProblem&, const BySource&, const GroupSpan&, void* sums);
};

}  // namespace segops::cpu
