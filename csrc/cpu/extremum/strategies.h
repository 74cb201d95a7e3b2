// The five ways to reduce, among which segment_argmax_kernel.cc chooses.
#pragma once

#include "cpu/extremum/thresholds.h"
#include "cpu/grouping/groups.h"
#include "cpu/threads.h"
#include "extremum/problem.h"

namespace segops::cpu {

// Three strategies keep each segment's running winners in a table: the key table, the row table
// and the value table. This is what they share: sizing tables, and spreading them over threads.

// One thread's running winners for `segments`. Its memory starts on a cache line, and ends with
// kSpareBytes in which a strategy can collect the rows that it drops.
struct Table {
  static constexpr int64_t kSpareBytes = 256;

  char* memory;
  Range segments;
  bool is_first;  // Whether this is the table into which the others are merged.

  SEGOPS_INLINE int64_t Length() const { return segments.end - segments.begin; }
};

struct TableLoops {
  // Offers the table those of `rows` that belong to its segments. `rows_seen` is the number of rows
  // that earlier calls passed for this table, all of which must come before `rows`. If it is zero,
  // the table is cleared first.
  void (*fold)(const ExtremumProblem&, Range rows, int64_t rows_seen, Table);
  // Merges the winners of `later` into `first`, for `segments` only.
  void (*merge)(const ExtremumProblem&, Range segments, Table first, Table later);
  // Writes the results of some `segments` of the first table.
  void (*write)(const ExtremumProblem&, Range segments, Table first);
};

struct TableKind {
  const TableLoops& loops;
  int64_t segment_bytes;
  // The bytes per segment in the first table. This is less than `segment_bytes` if that table keeps
  // some of its contents in the output.
  int64_t first_segment_bytes;
  // Threads share a table by ranges only if it has at least this size.
  int64_t min_shared_bytes;
  // Whether the table stores indices, which can break ties. If so, a table can take any chunks of
  // the rows, and a fast thread can take more chunks than a slow one. If not, each table takes one
  // consecutive range of rows, and the tables are merged in order so that the earlier row wins a
  // tie.
  bool has_indices;
};

// How many threads can have a table of their own. Each table needs enough rows to repay clearing
// and merging it, and all tables together may take at most twice the memory of the input.
int64_t TablesPaidFor(const ExtremumProblem& problem, const TableKind& kind);
int64_t TableScratchBytes(const ExtremumProblem& problem, const TableKind& kind);
void ReduceInTables(const ExtremumProblem& problem, const TableKind& kind, char* scratch,
                    Threads threads);

// The key table packs each element's score and index into a key, and keeps each slot's largest key.
// It is for rows of one or a few columns, and for calls with an id per element.

struct KeyTableLoops : TableLoops {};

inline bool KeyTableCanRun(const ExtremumProblem& problem) {
  // Element numbers and slot numbers must fit in 31 bits.
  if (problem.Elements() > kMaxInt32 || problem.Slots() + problem.width > kMaxInt32) return false;
  if (problem.width == 1) return true;
  return !problem.grouping.has_take &&
         (problem.grouping.ids_per_element || problem.width <= kMinGroupedWidth);
}

// With fewer rows, the filter would never start.
SEGOPS_INLINE bool KeyTableFilters(const ExtremumProblem& problem) {
  return problem.grouping.rows > kFilterSelectivity * problem.grouping.segments;
}

inline TableKind KeyTableKind(const ExtremumProblem& problem) {
  // A key is as large as two scores, and the filter keeps one more for each slot.
  const int64_t scores = problem.width * (2 + KeyTableFilters(problem));
  const int64_t bytes = scores * problem.ordering.ScoreBytes();
  return {LoopsAt<KeyTableLoops>(), bytes, bytes, /*min_shared_bytes=*/0, /*has_indices=*/true};
}

// The row table keeps vectors of running winners for each segment, so that one or two vector
// operations offer a whole row. It is for rows of a few columns.

struct RowTableLoops : TableLoops {};

inline bool RowTableCanRun(const ExtremumProblem& problem) {
  static_assert(2 * kMaxRowTableWidth * sizeof(int64_t) <= Table::kSpareBytes);
  return !problem.grouping.ids_per_element && problem.width <= kMaxRowTableWidth;
}

inline TableKind RowTableKind(const ExtremumProblem& problem) {
  // Each slot has a score and a row number of the same size, and rows are padded to whole vectors.
  const int64_t scores = problem.width * problem.ordering.ScoreBytes();
  const int64_t bytes =
      2 * RoundUp(scores, scores <= kAvx2VectorBytes ? kAvx2VectorBytes : kWidestVectorBytes);
  // Dropping a row costs as much as offering it, so threads gain nothing by splitting the segments.
  return {LoopsAt<RowTableLoops>(LevelForRows(scores)), bytes, bytes, INT64_MAX,
          /*has_indices=*/true};
}

// The value table keeps each slot's best value, unchanged, in the output itself. It is for calls
// that want no indices.

struct ValueTableLoops : TableLoops {};

// Each slot starts with the worst possible value, so an empty segment looks like one that holds
// that value. A flag for each segment tells them apart. One flag is enough only if all elements of
// a row take part together. That rules out ids or a mask per element, and it rules out skipping
// NaNs if empty slots must get a fill value.
inline bool ValueTableCanRun(const ExtremumProblem& problem) {
  const bool splits_rows =
      !problem.grouping.KeepsRowsWhole() || (problem.ordering.skip_nan && problem.has_fill);
  return !problem.has_indices && !splits_rows && problem.RowBytes() <= kMaxValueRowBytes;
}

inline TableKind ValueTableKind(const ExtremumProblem& problem) {
  const int64_t flag_bytes = problem.has_fill;
  // Offsets give each range's rows directly, so they need not be picked out.
  const int64_t min_shared_bytes = problem.grouping.has_offsets ? 0 : kMinSharedValueBytes;
  return {LoopsAt<ValueTableLoops>(), problem.RowBytes() + flag_bytes, flag_bytes, min_shared_bytes,
          /*has_indices=*/false};
}

// The grouped-rows strategy sorts the row numbers by segment, unless they are in order already. It
// then reduces one segment at a time in registers, and writes each result once. It is for wide
// rows, and needs an id per row.

// Scratch starts on a cache line.
int64_t GroupedRowsScratchBytes(const ExtremumProblem& problem);
void ReduceWithGroupedRows(const ExtremumProblem& problem, char* scratch, Threads threads);

// Matrices with a row for each segment of a span. Either may be null.
struct SpanResults {
  IntArray indices;
  void* values;
};

struct GroupedRowsLoops {
  // Reduces the tile of columns that starts at `first_column`.
  void (*reduce)(const ExtremumProblem&, Groups, const GroupSpan&, int64_t first_column,
                 SpanResults);
};

// The output table keeps each slot's winning row in the output itself, so it clears no other
// memory. It is for far more segments than rows, and for the rare calls that no other strategy can
// run.

// Scratch holds the indices if the caller wants none.
int64_t OutputTableScratchBytes(const ExtremumProblem& problem);
void ReduceWithOutputTable(ExtremumProblem problem, char* scratch, Threads threads);

struct OutputTableLoops {
  // Computes a part of the output.
  void (*reduce)(const ExtremumProblem&, Range segments, Range columns);
};

}  // namespace segops::cpu
