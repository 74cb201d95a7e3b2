// A backward pass moves values from the segments to the rows of the data. That is a forward pass
// over the transposed grouping, which has a segment for each row of the data, and whose `take`
// points at the original segments.
#pragma once

#include "cpu/grouping/groups.h"
#include "cpu/threads.h"
#include "grouping/grouping.h"

namespace segops::cpu {

// The scratch for GroupBySource, in whole cache lines.
int64_t BySourceScratchBytes(const Grouping& grouping);

struct BySource {
  Grouping transposed;
  Groups groups;  // Those of `transposed`.
  // Each row's original segment, which is out of range if the row takes no part.
  const int32_t* segments;
};

// The offsets of `grouping` must be clean. The result points into `scratch`.
BySource GroupBySource(const Grouping& grouping, char* scratch, Threads threads);

}  // namespace segops::cpu
