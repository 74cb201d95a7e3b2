// The output table keeps each slot's winning row in the output itself, so it clears no other
// memory. It is for far more segments than rows, and for the rare calls that no other strategy can
// run.
#pragma once

#include "cpu/threads.h"
#include "extremum/problem.h"

namespace segops::cpu {

// Scratch holds the indices if the caller wants none.
int64_t OutputTableScratchBytes(const ExtremumProblem& problem);
void ReduceWithOutputTable(ExtremumProblem problem, char* scratch, Threads threads);

struct OutputTableLoops {
  // Computes a part of the output.
  void (*reduce)(const ExtremumProblem&, Range segments, Range columns);
};

}  // namespace segops::cpu
