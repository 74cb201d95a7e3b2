// Each thread gets its own table if it has enough rows to repay clearing and merging it. Otherwise
// threads share a table, and each owns a range of its segments.
#include "cpu/extremum/tables.h"

#include <algorithm>

#include "cpu/entries.h"
#include "cpu/grouping/ranges.h"

namespace segops::cpu {
namespace {

// Where each range of each table lies in scratch.
class Layout {
 public:
  Layout(int64_t segments, const TableKind& kind) : segments_(segments), kind_(kind) {}

  int64_t MaxRangesOfTable() const {
    return segments_ * kind_.segment_bytes < kind_.min_shared_bytes
               ? 1
               : MaxRanges(segments_, kind_.segment_bytes);
  }

  int64_t StartOf(int64_t table) const {
    return table == 0 ? 0 : Bytes(0) + (table - 1) * Bytes(1);
  }

  Table At(char* scratch, int64_t table, int64_t range, Range segments) const {
    return {scratch + StartOf(table) + Offset(table, segments.begin, range), segments, table == 0};
  }

 private:
  // Each range adds its spare bytes, and a cache line so that the next one can be aligned.
  int64_t Offset(int64_t table, int64_t segment, int64_t range) const {
    const int64_t bytes = table == 0 ? kind_.first_segment_bytes : kind_.segment_bytes;
    return RoundUp(segment * bytes, kCacheLine) + range * (Table::kSpareBytes + kCacheLine);
  }

  int64_t Bytes(int64_t table) const { return Offset(table, segments_, MaxRangesOfTable()); }

  const int64_t segments_;
  const TableKind& kind_;
};

int64_t MaxTables(const ExtremumProblem& problem, const TableKind& kind) {
  return TableCount(TablesPaidFor(problem, kind), problem.Elements());
}

// Reduces one range of segments. `table_at(i)` is that range of table i, for each of the threads.
template <class TableAt>
void ReduceRange(const ExtremumProblem& problem, const TableKind& kind, TableAt table_at,
                 Threads threads) {
  const Table first = table_at(0);
  const Range rows =
      RowsThatMayBelongTo(first.segments, {0, problem.grouping.rows}, problem.grouping);
  const bool is_balanced = kind.has_indices && threads.count() > 1;
  const int64_t chunks = threads.count() * (is_balanced ? kChunksPerThread : 1);
  int64_t rows_seen[kMaxThreads];
  std::fill_n(rows_seen, threads.count(), 0);
  const int64_t workers = threads.ForEach(chunks, [&](int64_t chunk, int64_t worker) {
    const int64_t table = is_balanced ? worker : chunk;
    const auto [begin, end] = ShareOf(rows.end - rows.begin, chunk, chunks);
    kind.loops.fold(problem, {rows.begin + begin, rows.begin + end}, rows_seen[table],
                    table_at(table));
    rows_seen[table] += end - begin;
  });

  const int64_t tables = is_balanced ? workers : chunks;
  if (tables == 1) return kind.loops.write(problem, first.segments, first);
  const auto merge_and_write = [&](int64_t begin, int64_t end, int64_t) {
    const Range segments = {first.segments.begin + begin, first.segments.begin + end};
    for (int64_t i = 1; i < tables; ++i) kind.loops.merge(problem, segments, first, table_at(i));
    kind.loops.write(problem, segments, first);
  };
  threads.AtMost(tables * first.Length() * kind.segment_bytes / kBytesPerThread)
      .ForEachRange(first.Length(), CeilDiv(kMergeBlock, problem.width), merge_and_write);
}

}  // namespace

int64_t TablesPaidFor(const ExtremumProblem& problem, const TableKind& kind) {
  const int64_t paid =
      problem.grouping.rows / (kRowsPerSegmentPerTable * problem.grouping.segments);
  return Min(Min(paid, Max(kManyTables, paid / 2)),
             2 * problem.InputBytes() / ((problem.grouping.segments + 1) * kind.segment_bytes));
}

int64_t TableScratchBytes(const ExtremumProblem& problem, const TableKind& kind) {
  return Layout(problem.grouping.segments, kind).StartOf(MaxTables(problem, kind));
}

void ReduceInTables(const ExtremumProblem& problem, const TableKind& kind, char* scratch,
                    Threads threads) {
  const Layout layout(problem.grouping.segments, kind);
  const Threads by_rows = threads.AtMost(MaxTables(problem, kind));
  const Threads by_segments = threads.Split(by_rows.count()).AtMost(layout.MaxRangesOfTable());
  const int64_t ranges = by_segments.count();
  by_segments.ForEach(ranges, [&](int64_t range, int64_t) {
    const Range own = RangeOf(problem.grouping, problem.RowBytes(), range, ranges);
    if (own.begin == own.end) return;
    const auto table_at = [&](int64_t table) { return layout.At(scratch, table, range, own); };
    ReduceRange(problem, kind, table_at, by_rows);
  });
}

}  // namespace segops::cpu
