// The sum table visits the rows in their order, and adds each to its row of the result.
//
// A float32 row that collects very many terms would lose accuracy, but counting them would take as
// long as adding them. So after each block of rows, the table picks a few of those at random, and
// spills the rows that they went to: these move to a list, and start again from zero. A busy row is
// thus spilled often. The list is added to the table at the end, and spills to its own end as it
// is. The picks come from a generator with a fixed seed, so they are the same in every run.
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
  // If so, each row of the result is that of one row, and is never spilled.
  SEGOPS_INLINE bool KeepsRows() const { return is_spread && !problem.grouping.has_take; }
  // The repeats of a row of the data all go to that one row.
  SEGOPS_INLINE int64_t TermsPerRow() const { return is_spread ? problem.data_repeats : 1; }
  SEGOPS_INLINE int64_t RowsPerBlock() const { return kRowBlock / TermsPerRow(); }
  SEGOPS_INLINE int64_t SpillsFor(int64_t rows) const {
    return CeilDiv(rows * TermsPerRow(), kTermsPerSpill);
  }
};

struct SumTable {
  void* values;
  // These are null if the table cannot lose accuracy.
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
