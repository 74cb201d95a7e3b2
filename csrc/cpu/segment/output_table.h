// Keeps the winners in the output itself, without scratch. Takes any shape.
#pragma once

#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

void ReduceWithOutputTable(const SegmentBatch& batch, Range entries, Threads threads);

struct OutputTableLoops {
  // Computes a part of the output of some batch entries, without scratch.
  void (*reduce)(const SegmentBatch&, Range entries, Range segments, Range columns);
};

}  // namespace segops::cpu
