// Folds whole rows into a table with vectors of winners per segment. Needs an id per row.
#pragma once

#include <cstdint>

#include "cpu/segment/sizing.h"
#include "cpu/threads.h"

namespace segops::cpu {

// Scratch starts on a cache line.
int64_t RowTableScratchBytes(const SegmentShape& shape);
void ReduceWithRowTable(const SegmentProblem& problem, char* scratch, Threads threads);

// A score and an index for each slot, with a spare segment, and rows padded to whole vectors.
SEGOPS_INLINE int64_t RowTableBytes(const SegmentShape& shape) {
  const int64_t bytes = ScoreBytesPerRow(shape);
  const int64_t padded = RoundUp(bytes, bytes <= kShortRowBytes ? kShortRowBytes : kCacheLine);
  return (shape.segments + 1) * 2 * padded;
}

struct RowTableLoops {
  // Offers `rows`, which follow all that `table` has seen. A new table is cleared first.
  void (*fold)(const SegmentProblem&, Range rows, void* table, bool is_new);
  // Merges `count` consecutive row tables, and writes the results of `segments`.
  void (*write)(const SegmentProblem&, char* tables, int64_t count, Range segments);
};

}  // namespace segops::cpu
