// For values alone: keeps each slot's best value, as it is, in the output. Needs an id per row, and
// that a row takes part as a whole or not at all. So it cannot both skip NaNs and have a fill.
#pragma once

#include <cstdint>

#include "cpu/segment/thresholds.h"
#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

// Scratch starts on a cache line.
int64_t ValueTableScratchBytes(const SegmentShape& shape);
void ReduceWithValueTable(const SegmentProblem& problem, char* scratch, Threads threads);

// Short float rows that only their ids can drop. Listing the rows that take part would take as long
// as offering them. 16-bit floats take so many steps that a far table needs the list's prefetches.
SEGOPS_INLINE bool NeedsNoList(const SegmentProblem& problem) {
  const SegmentShape& shape = problem.shape;
  const int64_t row_bytes = shape.width * shape.value_bytes;
  return problem.ordering.type.kind == Kind::kFloat && row_bytes <= kMaxUnlistedRowBytes &&
         (shape.value_bytes > 2 || shape.segments * row_bytes < kMinPrefetchedValueTableBytes) &&
         !problem.mask && !shape.has_take && !shape.has_offsets;
}

// Values start as the worst that there is, so they cannot tell an empty segment from one that
// holds that value.
struct ValueTable {
  void* values;
  uint8_t* is_used;  // For each segment. Null if the empty value is the worst anyway.
};

struct ValueTableLoops {
  // Clears `segments`, and offers them those of `rows` that are theirs.
  void (*fold)(const SegmentProblem&, Range rows, Range segments, ValueTable);
  // Offers `segments` what a table of later rows holds for them.
  void (*merge)(const SegmentProblem&, Range segments, ValueTable, ValueTable later);
};

}  // namespace segops::cpu
