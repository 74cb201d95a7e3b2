// The sum table visits the rows in their order, and adds each to its row of the result.
//
// To stay accurate, it counts the terms in each of those rows. A row that has many is spilled: it
// moves to a list, and starts again from zero. The list is added to the table at the end, in the
// same way, so it may spill to its own end.
#pragma once

#include "cpu/sum/thresholds.h"
#include "cpu/threads.h"
#include "sum/problem.h"

namespace segops::cpu {

// A sum moves values from the data to the segments, and a spread moves them back.
struct Flow {
  SumProblem problem;
  bool is_spread;

  SEGOPS_INLINE int64_t Targets() const {
    return is_spread ? problem.grouping.data_rows : problem.grouping.segments;
  }
  SEGOPS_INLINE int64_t TargetWidth() const {
    return is_spread ? problem.DataWidth() : problem.width;
  }
  // If so, each row of the result is that of one row, and needs no counting.
  SEGOPS_INLINE bool KeepsRows() const { return is_spread && !problem.grouping.has_take; }
  // The repeats of a row of the data all go to that one row.
  SEGOPS_INLINE int64_t TermsPerRow() const { return is_spread ? problem.data_repeats : 1; }
};

struct SumTable {
  void* values;
  // These are null if the table cannot lose accuracy.
  uint16_t* counts;
  int32_t* spilled_targets;
  void* spilled_values;
};

struct SumTableLoops {
  // Clears the table and adds `rows` to it. A flow that keeps its rows touches only those.
  void (*fill)(const Flow&, Range rows, SumTable);
  // Adds some elements of the table `later` to those of `first`.
  void (*merge)(const Flow&, Range elements, void* first, const void* later);
};

// The flow must read 32-bit or 64-bit values.
int64_t SumTableScratchBytes(const Flow& flow);
void AddUpInTables(const Flow& flow, char* scratch, Threads threads);

}  // namespace segops::cpu
