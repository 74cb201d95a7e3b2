#include "cpu/extremum/grouped_rows.h"

#include <cstring>

#include "cpu/extremum/thresholds.h"
#include "cpu/grouping/row_sort.h"

namespace segops::cpu {
namespace {

int64_t MaxChunks(const SegmentShape& shape) {
  return Clamp((shape.rows + shape.segments) / kMinRowsPerChunk, 1, kMaxThreads * kChunksPerThread);
}

// A chunk may hold only a part of its first and its last segment. The winners of such a part are
// kept in scratch until all chunks are done, as a value and a row number for each column.
int64_t PartBytes(const SegmentShape& shape) {
  return RoundUp(shape.width * (shape.value_bytes + sizeof(int32_t)) + sizeof(int32_t), 8);
}

SpanResults PartAt(char* parts, const SegmentShape& shape, int64_t number) {
  char* values = parts + number * PartBytes(shape);
  return {{values + RoundUp(shape.width * shape.value_bytes, sizeof(int32_t)), false}, values};
}

SpanResults ResultsFrom(const SegmentProblem& problem, int64_t segment) {
  const int64_t slot = segment * problem.shape.width;
  char* values = static_cast<char*>(problem.values);
  return {problem.indices.data ? problem.indices + slot : IntArray{},
          values ? values + slot * problem.shape.value_bytes : nullptr};
}

// Keeps in `earlier` the better winner of each column. A tie keeps the earlier row.
void MergeParts(const SegmentProblem& problem, SpanResults earlier, SpanResults later) {
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    auto *best = static_cast<typename Scorer::Bits*>(earlier.values),
         *rivals = static_cast<typename Scorer::Bits*>(later.values);
    const int64_t none = problem.shape.rows;
    for (int64_t c = 0; c < problem.shape.width; ++c) {
      if (later.indices.Get(c) == none) continue;
      if (earlier.indices.Get(c) == none || scorer(rivals[c]) > scorer(best[c])) {
        earlier.indices.Set(c, later.indices.Get(c));
        best[c] = rivals[c];
      }
    }
  });
}

void WritePart(const SegmentProblem& problem, SpanResults part, int64_t segment) {
  const SpanResults results = ResultsFrom(problem, segment);
  const int64_t width = problem.shape.width;
  for (int64_t c = 0; results.indices.data && c < width; ++c)
    results.indices.Set(c, part.indices.Get(c));
  if (results.values) std::memcpy(results.values, part.values, width * problem.shape.value_bytes);
}

}  // namespace

int64_t GroupedRowsScratchBytes(const SegmentShape& shape) {
  const int64_t chunks = MaxChunks(shape);
  return RowSortScratchBytes(shape) + (chunks > 1 ? 2 * chunks * PartBytes(shape) : 0);
}

void ReduceWithGroupedRows(const SegmentProblem& problem, char* scratch, Threads threads) {
  const SegmentShape& shape = problem.shape;
  const auto& loops = LoopsAt<GroupedRowsLoops>(LevelForRows(shape.RowBytes()));
  const Groups groups = GroupRows(problem, scratch, threads);
  const GroupWalk walk(groups, shape.segments);
  const int64_t tiles = CeilDiv(shape.width, kColumnTile);
  const int64_t tasks = CeilDiv(walk.Steps(), threads.ChunkOf(walk.Steps()));
  const int64_t chunks = Min(CeilDiv(tasks, tiles), MaxChunks(shape));

  char* const parts = scratch + RowSortScratchBytes(shape);
  threads.ForEach(chunks * tiles, [&](int64_t task, int64_t) {
    const int64_t number = task / tiles, column = task % tiles * kColumnTile;
    const auto [head, whole, tail] = walk.Chunk(number, chunks);
    loops.reduce(problem, groups, whole, column, ResultsFrom(problem, whole.segments.begin));
    if (chunks == 1) return;
    loops.reduce(problem, groups, head, column, PartAt(parts, shape, 2 * number));
    loops.reduce(problem, groups, tail, column, PartAt(parts, shape, 2 * number + 1));
  });
  JoinParts(
      walk, chunks,
      [&](int64_t first, int64_t later) {
        MergeParts(problem, PartAt(parts, shape, first), PartAt(parts, shape, later));
      },
      [&](int64_t first, int64_t segment) {
        WritePart(problem, PartAt(parts, shape, first), segment);
      });
}

}  // namespace segops::cpu
