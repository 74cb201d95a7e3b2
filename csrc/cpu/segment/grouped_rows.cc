// Chunks cut the walk through all groups into equal steps, a step being a row or a segment's end,
// so one giant segment spreads over threads as well as many empty ones do.
#include "cpu/segment/grouped_rows.h"

#include <algorithm>

namespace segops::cpu {
namespace {

int64_t MaxChunks(const SegmentShape& shape) {
  return Clamp((shape.rows + shape.segments) / kMinRowsPerChunk, 1, kMaxThreads * kChunksPerThread);
}

GroupCursor CursorAfter(int64_t steps, Groups groups, int64_t segments) {
  const int32_t* current =
      std::partition_point(groups.ends, groups.ends + segments,
                           [&](const int32_t& end) { return end + (&end - groups.ends) < steps; });
  return {current - groups.ends, steps - (current - groups.ends)};
}

// Lets `earlier`, the winners among a segment's earlier rows, challenge its results.
void MergeUnfinished(const SegmentProblem& problem, int64_t segment, const int32_t* earlier) {
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    using Bits = typename Scorer::Bits;
    const int64_t none = problem.shape.rows, width = problem.shape.width;
    for (int64_t column = 0; column < width; ++column) {
      const auto score = [&](int64_t row) {
        return scorer(static_cast<const Bits*>(problem.data)[row * width + column]);
      };
      const int64_t slot = segment * width + column, later = problem.indices.Get(slot);
      if (earlier[column] != none && (later == none || score(earlier[column]) >= score(later))) {
        problem.SetWinner<Bits>(slot, column, earlier[column]);
      }
    }
  });
}

}  // namespace

int64_t GroupedRowsScratchBytes(const SegmentShape& shape) {
  return sizeof(int32_t) * (RowSortScratchInts(shape) + (MaxChunks(shape) - 1) * shape.width);
}

void ReduceWithGroupedRows(const SegmentProblem& problem, char* memory, Threads threads) {
  const auto& loops = LoopsAt<GroupedRowsLoops>(LevelForRows(ScoreBytesPerRow(problem.shape)));
  const SegmentShape& shape = problem.shape;
  int32_t* scratch = reinterpret_cast<int32_t*>(memory);
  const Groups groups = SortRows(problem, scratch, threads);

  const int64_t steps = groups.ends[shape.segments - 1] + shape.segments;
  const int64_t tiles = CeilDiv(shape.width, kColumnTile);
  const int64_t chunks =
      Min(CeilDiv(CeilDiv(steps, threads.ChunkOf(steps)), tiles), MaxChunks(shape));
  const auto start_of = [&](int64_t chunk) {
    return CursorAfter(steps * chunk / chunks, groups, shape.segments);
  };
  int32_t* const first_unfinished = scratch + RowSortScratchInts(shape);
  const auto unfinished = [&](int64_t chunk) {
    return chunk + 1 < chunks ? first_unfinished + chunk * shape.width : nullptr;
  };
  threads.ForEach(chunks * tiles, [&](int64_t task, int64_t) {
    const int64_t chunk = task / tiles;
    loops.reduce(problem, groups, start_of(chunk), start_of(chunk + 1), task % tiles * kColumnTile,
                 unfinished(chunk));
  });
  // Backwards, so that each challenger is earlier than the winner it meets.
  for (int64_t chunk = chunks - 2; chunk >= 0; --chunk) {
    MergeUnfinished(problem, start_of(chunk + 1).segment, unfinished(chunk));
  }
}

}  // namespace segops::cpu
