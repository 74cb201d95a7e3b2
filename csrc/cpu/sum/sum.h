// The CPU entry points of weighted sums and their transposes.
#pragma once

#include <cstdint>

#include "cpu/grouping/groups.h"
#include "cpu/threads.h"
#include "sum/problem.h"

namespace segops::cpu {

int64_t ScratchBytes(const SumBatch& batch);
void Run(const SumBatch& batch, void* scratch, Threads threads);

int64_t ScratchBytes(const SpreadBatch& batch);
void Run(const SpreadBatch& batch, void* scratch, Threads threads);

int64_t ScratchBytes(const DotBatch& batch);
void Run(const DotBatch& batch, void* scratch, Threads threads);

struct SumLoops {
  // Writes a row of `sums` for each segment of the span.
  void (*add_up)(const SegmentProblem&, Groups, const GroupSpan&, void* sums);
};

struct DotLoops {
  // Writes the dot products of `rows`. `dots` points to the start of the whole matrix.
  void (*dot)(const SegmentProblem&, const void* sums, Range rows, void* dots);
};

}  // namespace segops::cpu
