// Groups rows by segment. Offsets are used as they are. Ids take a stable counting sort of the row
// numbers, which leaves out the rows that take no part.
#pragma once

#include <optional>

#include "cpu/grouping/groups.h"
#include "cpu/threads.h"
#include "grouping/grouping.h"

namespace segops::cpu {

// How many threads can count rows by segment, each in a table of its own.
int64_t MaxCounterTables(const Grouping& grouping);

// The scratch for GroupRows, in whole cache lines. The size from RowSortScratchBytesUpTo is also
// enough for any problem with fewer rows or segments.
int64_t RowSortScratchBytes(const Grouping& grouping);
int64_t RowSortScratchBytesUpTo(int64_t rows, int64_t segments);
// The finished groups occupy only this many bytes at the start of the scratch, so the caller can
// reuse the rest.
int64_t GroupsBytes(const Grouping& grouping);

// The result points into `scratch`, or into the offsets, which must be clean.
Groups GroupRows(const Grouping& grouping, char* scratch, Threads threads);
// Returns the groups if the rows need no sort, and otherwise nothing. It needs room only for the
// ends of the segments, which RowSortScratchBytesUpTo(0, segments) gives.
std::optional<Groups> GroupsIfInOrder(const Grouping& grouping, char* scratch, Threads threads);

// A backward pass moves values from the segments to the rows of the data. That is a forward pass
// over the transposed grouping, which has a segment for each row of the data, and whose `take`
// points at the original segments.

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
