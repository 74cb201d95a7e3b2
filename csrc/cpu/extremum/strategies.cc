// Spreads the work of each strategy over threads.
#include "cpu/extremum/strategies.h"

#include <algorithm>
#include <cstring>

#include "cpu/extremum/thresholds.h"
#include "cpu/grouping/groups.h"
#include "cpu/grouping/ranges.h"
#include "cpu/threads.h"

namespace segops::cpu {
namespace {

// Each thread gets its own table if it has enough rows to repay clearing and merging it. Otherwise
// threads share a table, and each owns a range of its segments.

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

// The output table is shared in another way: each thread owns a part of the output.

int64_t OutputTableScratchBytes(const ExtremumProblem& problem) {
  return problem.has_indices ? 0 : problem.Slots() * sizeof(int32_t);
}

void ReduceWithOutputTable(ExtremumProblem problem, char* scratch, Threads threads) {
  if (!problem.has_indices) problem.indices = {scratch, false};
  const auto& loops = LoopsAt<OutputTableLoops>();
  // Threads that split the segments must each read all the ids, so columns are split first.
  const int64_t column_parts = Clamp(problem.width / kCacheLine, 1, threads.count());
  const int64_t segment_parts = Min(threads.count() / column_parts, kNarrowRanges);
  threads.ForEach(column_parts * segment_parts, [&](int64_t part, int64_t) {
    loops.reduce(problem, ShareOf(problem.grouping.segments, part / column_parts, segment_parts),
                 ShareOf(problem.width, part % column_parts, column_parts));
  });
}

namespace {

int64_t MaxChunks(const Grouping& grouping) {
  return Clamp((grouping.rows + grouping.segments) / kMinRowsPerChunk, 1,
               kMaxThreads * kChunksPerThread);
}

// A chunk may hold only a part of its first and its last segment. The winners of such a part are
// kept in scratch until all chunks are done, as a value and a row number for each column.
int64_t PartBytes(const ExtremumProblem& problem) {
  return RoundUp(problem.width * (problem.ValueBytes() + sizeof(int32_t)) + sizeof(int32_t), 8);
}

SpanResults PartAt(char* parts, const ExtremumProblem& problem, int64_t number) {
  char* values = parts + number * PartBytes(problem);
  return {{values + RoundUp(problem.width * problem.ValueBytes(), sizeof(int32_t)), false}, values};
}

SpanResults ResultsFrom(const ExtremumProblem& problem, int64_t segment) {
  const int64_t slot = segment * problem.width;
  char* values = static_cast<char*>(problem.values);
  return {problem.indices.data ? problem.indices + slot : IntArray{},
          values ? values + slot * problem.ValueBytes() : nullptr};
}

// Keeps in `earlier` the better winner of each column. A tie keeps the earlier row.
void MergeParts(const ExtremumProblem& problem, SpanResults earlier, SpanResults later) {
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    auto *best = static_cast<typename Scorer::Bits*>(earlier.values),
         *rivals = static_cast<typename Scorer::Bits*>(later.values);
    const int64_t none = problem.grouping.rows;
    for (int64_t c = 0; c < problem.width; ++c) {
      if (later.indices.Get(c) == none) continue;
      if (earlier.indices.Get(c) == none || scorer(rivals[c]) > scorer(best[c])) {
        earlier.indices.Set(c, later.indices.Get(c));
        best[c] = rivals[c];
      }
    }
  });
}

void WritePart(const ExtremumProblem& problem, SpanResults part, int64_t segment) {
  const SpanResults results = ResultsFrom(problem, segment);
  const int64_t width = problem.width;
  for (int64_t c = 0; results.indices.data && c < width; ++c)
    results.indices.Set(c, part.indices.Get(c));
  if (results.values) std::memcpy(results.values, part.values, width * problem.ValueBytes());
}

}  // namespace

int64_t GroupedRowsScratchBytes(const ExtremumProblem& problem) {
  const int64_t chunks = MaxChunks(problem.grouping);
  return RowSortScratchBytes(problem.grouping) + (chunks > 1 ? 2 * chunks * PartBytes(problem) : 0);
}

void ReduceWithGroupedRows(const ExtremumProblem& problem, char* scratch, Threads threads) {
  const auto& loops = LoopsAt<GroupedRowsLoops>(LevelForRows(problem.RowBytes()));
  const Groups groups = GroupRows(problem.grouping, scratch, threads);
  const GroupWalk walk(groups, problem.grouping.segments);
  const int64_t tiles = CeilDiv(problem.width, kColumnTile);
  const int64_t tasks = CeilDiv(walk.Steps(), threads.ChunkOf(walk.Steps()));
  const int64_t chunks = Min(CeilDiv(tasks, tiles), MaxChunks(problem.grouping));

  char* const parts = scratch + RowSortScratchBytes(problem.grouping);
  threads.ForEach(chunks * tiles, [&](int64_t task, int64_t) {
    const int64_t number = task / tiles, column = task % tiles * kColumnTile;
    const auto [head, whole, tail] = walk.Chunk(number, chunks);
    loops.reduce(problem, groups, whole, column, ResultsFrom(problem, whole.segments.begin));
    if (chunks == 1) return;
    loops.reduce(problem, groups, head, column, PartAt(parts, problem, 2 * number));
    loops.reduce(problem, groups, tail, column, PartAt(parts, problem, 2 * number + 1));
  });
  JoinParts(
      walk, chunks,
      [&](int64_t first, int64_t later) {
        MergeParts(problem, PartAt(parts, problem, first), PartAt(parts, problem, later));
      },
      [&](int64_t first, int64_t segment) {
        WritePart(problem, PartAt(parts, problem, first), segment);
      });
}

}  // namespace segops::cpu
