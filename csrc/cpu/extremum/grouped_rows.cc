#include "cpu/extremum/grouped_rows.h"

#include <cstring>

#include "cpu/extremum/thresholds.h"
#include "cpu/grouping/row_sort.h"

namespace segops::cpu {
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
