// The sum table visits the rows in their order, and adds each to its row of the result.
//
// A float32 row that collects very many terms would lose accuracy. So each row counts its terms in
// a byte, and spills when that wraps around: it moves its sums to a total in float64, and starts
// again from zero. Only the rows that spill get a total.
#pragma once

#include "cpu/sum/thresholds.h"
#include "cpu/threads.h"
#include "sum/problem.h"

namespace segops::cpu {

inline constexpr int64_t kCountPerSpill = UINT8_MAX + 1;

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
  // Whether it is the drop-in sum, of the rows as they are.
  SEGOPS_INLINE bool IsUnweighted() const {
    return !is_spread && problem.heads == 0 && problem.IsPlain() && !problem.grouping.has_take;
  }
  // The repeats of a row of the data all go to that one row.
  SEGOPS_INLINE int64_t TermsPerRow() const { return is_spread ? problem.data_repeats : 1; }
  // What a row adds to the count of its target. It is a power of two, so that the count wraps to
  // exactly zero, and large enough that this happens within kRowsPerChunkOfSums terms.
  SEGOPS_INLINE int64_t CountPerRow() const {
    int64_t count = 1;
    while (kCountPerSpill * TermsPerRow() > count * kRowsPerChunkOfSums) count *= 2;
    return count;
  }
};

// The rows of one table.
struct Part {
  int64_t all_rows, number, parts;

  SEGOPS_INLINE int64_t Stripes() const { return parts == 1 ? 1 : kStripesPerTable; }
  SEGOPS_INLINE Range Stripe(int64_t i) const {
    return ShareOf(all_rows, i * parts + number, Stripes() * parts);
  }
  SEGOPS_INLINE int64_t MostRows() const {
    return Stripes() * CeilDiv(all_rows, Stripes() * parts);
  }
};

struct Spills {
  // A table that cannot lose accuracy never spills. With kEachTerm, each target has a total, and
  // its terms go straight to that. Only kByCounts uses the fields other than `totals`.
  enum { kNever, kEachTerm, kByCounts } when;
  // The count of a target is counts[target >> shift]. Targets that share one spill together.
  uint8_t* counts;
  int shift;
  int32_t* total_numbers;  // For each target, which row of `totals` is its own, or -1.
  double* totals;
  int32_t* totals_in_use;  // The ranges of a table share this, and change it atomically.
};

// One thread's share of a table. It touches only what belongs to its `targets`.
struct SumTable {
  void* values;
  Range targets;
  Spills spills;
};

struct SumTableLoops {
  // Clears the table, and adds those rows of the part that go to its targets.
  void (*fill)(const Flow&, Part, SumTable);
  // Writes some rows of the result of a flow that keeps its rows.
  void (*write)(const Flow&, Range rows);
  // Adds some elements of the table `later` to those of `first`.
  void (*merge)(const Flow&, Range elements, void* first, const void* later);
};

// The flow must read 32-bit or 64-bit values.
int64_t SumTableScratchBytes(const Flow& flow);
void AddUpInTables(const Flow& flow, char* scratch, Threads threads);

}  // namespace segops::cpu
