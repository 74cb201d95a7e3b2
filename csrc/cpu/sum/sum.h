// What the strategies of a sum share with their inner loops.
#pragma once

#include "cpu/grouping/groups.h"
#include "cpu/grouping/thresholds.h"
#include "cpu/threads.h"
#include "sum/problem.h"

namespace segops::cpu {

// The numbers that choose between the strategies of a sum, or size their steps. They affect how
// sums are rounded, so none may depend on the number of threads.

// Grouped rows add up one head at a time in a vector, which pays from this many columns on.
inline constexpr int64_t kMinGroupedHeadWidth = 8;
// For narrower rows, sorting them takes longer than adding them to a table.
inline constexpr int64_t kMinSortedWidth = 48;

// Further tables spare threads from scanning each other's rows, but even a single thread must clear
// and merge them. So together they take this share of the rows' size, within these limits for a
// row.
inline constexpr int64_t kRowBytesPerTableByte = 8, kMinTableBytesPerRow = 2,
                         kMaxTableBytesPerRow = 32;
inline constexpr int64_t kMaxSumTables = 64;
// The tables take stripes of the rows in turn, this many each. So they share a long run of one id,
// such as the padding edges of a batch of graphs, which the threads of one table cannot.
inline constexpr int64_t kStripesPerTable = 16;
// Single float32 values are added up faster in float64 than they are counted, if a table has enough
// rows for each segment to repay its doubled size, and still fits the cache.
inline constexpr int64_t kMinRowsPerTotal = 2, kMaxTotalsBytes = 4 << 20;
// Neighbouring rows of a table share a count, so that the counts stay in the cache, as long as they
// expect at most this many terms together. They then still hardly ever spill.
inline constexpr int64_t kTermsPerSharedCount = 64;
// Adding a row takes about as long as reading it and this many bytes more.
inline constexpr int64_t kRowOverheadBytes = 8;

// Rows at random places in an array are prefetched if it is larger than this, and so misses the L2
// cache. Within a smaller one, prefetching would take longer than adding.
inline constexpr int64_t kMinPrefetchedBytes = 1 << 20;
// Those prefetches compete with the ones for listed rows of the data, which come from memory. The
// targets of such rows are therefore prefetched only if they miss the L3 cache too.
inline constexpr int64_t kMinPrefetchedRangeBytes = 4 << 20;

// The sums of a dot product's lanes hold at most this many terms each.
inline constexpr int64_t kTermsPerLane = 512;

// The inner loops of sums by groups, dot products and exponentials, and the shapes that they
// favour.

// Whether each segment is one stretch of memory, of which a vector holds several whole rows.
SEGOPS_INLINE bool HasNarrowStretches(const SumProblem& problem) {
  const Grouping& grouping = problem.grouping;
  return grouping.has_offsets && !grouping.has_take && !grouping.HasMask() && problem.heads == 0 &&
         (problem.width == 1 || problem.width == 2 || problem.width == 4);
}

// Whether it is the product of a CSR matrix and one vector. Its terms make such stretches too.
SEGOPS_INLINE bool IsMatrixTimesVector(const SumProblem& problem) {
  const Grouping& grouping = problem.grouping;
  return grouping.has_offsets && grouping.has_take && !grouping.HasMask() && problem.width == 1 &&
         problem.data_type.bytes >= 4;
}

struct GroupedSumLoops {
  // Writes a row of `sums` for each segment of the span.
  void (*add_up)(const SumProblem&, Groups, const GroupSpan&, void* sums);
  // The same for a problem with centres. A spread comes with its data and sums exchanged.
  void (*add_up_deviations)(const SumProblem&, bool is_spread, Groups, const GroupSpan&,
                            void* sums);
};

struct RowResultLoops {
  // Writes the dot products of `rows` to their weights.
  void (*dot)(const SumProblem&, Range rows);
  // Writes the exponentials of `rows` to their weights.
  void (*exponentiate)(const SumProblem&, Range rows);
};

// The sum table visits the rows in their order, and adds each to its row of the result.
//
// A float32 row that collects very many terms would lose accuracy. So each row counts its terms in
// a byte, and spills when that wraps around: it moves its sums to a total in float64, and starts
// again from zero. Only the rows that spill get a total.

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
