// Chunks cut the walk through all groups into equal steps, a step being a row or a segment's end,
// so one giant segment spreads over threads as well as many empty ones do.
#include <algorithm>
#include <utility>

#include "cpu/loops.h"
#include "cpu/strategies.h"
#include "cpu/thresholds.h"

namespace segops::cpu {
namespace {

// Where the arrays lie in scratch, in int32s. The sorted rows come first.
struct Layout {
  explicit Layout(const SegmentShape& shape)
      : max_parts(Clamp(Min(shape.rows / (kRowsPerSegmentPerTable * (shape.segments + 1)),
                            shape.rows / kElementsPerThread),
                        1, kMaxThreads)),
        max_chunks(Clamp((shape.rows + shape.segments) / kMinRowsPerChunk, 1,
                         kMaxThreads * kChunksPerThread)),
        counters_stride(RoundUp(shape.segments + 1, kCacheLine / 4)),
        counters(RoundUp(shape.rows, kCacheLine / 4)),
        unfinished(counters + max_parts * counters_stride),
        end(unfinished + (max_chunks - 1) * shape.width) {}

  int64_t max_parts, max_chunks, counters_stride, counters, unfinished, end;
};

// Calls body(first row, count, their segments) for blocks of rows. Dropped rows form one more
// segment, after the last.
template <class Body>
void ForEachBlock(const SegmentProblem& problem, int64_t begin, int64_t end, Body body) {
  const Loops& loops = ActiveLoops();
  int32_t segments[kTableBlock];
  for (int64_t first = begin; first < end; first += kTableBlock) {
    const int64_t count = Min(kTableBlock, end - first);
    loops.segments_of_rows(problem, first, count, segments);
    body(first, count, segments);
  }
}

// A stable counting sort, with counters for each part of the rows.
Groups SortRows(const SegmentProblem& problem, const Layout& layout, int32_t* scratch,
                Threads threads) {
  const int64_t rows = problem.shape.rows, segments = problem.shape.segments;
  const int64_t parts = Min(threads.count(), layout.max_parts);
  const auto counters = [&](int64_t part) {
    return scratch + layout.counters + part * layout.counters_stride;
  };
  const auto for_each_block = [&](int64_t part, auto body) {
    ForEachBlock(problem, rows * part / parts, rows * (part + 1) / parts, body);
  };

  threads.ForEach(parts, [&](int64_t part, int64_t) {
    int32_t* counts = counters(part);
    std::fill_n(counts, segments + 1, 0);
    for_each_block(part, [=](int64_t, int64_t count, const int32_t* block) {
      for (int64_t i = 0; i < count; ++i) ++counts[block[i]];
    });
  });
  int32_t start = 0;
  for (int64_t segment = 0; segment <= segments; ++segment) {
    for (int64_t part = 0; part < parts; ++part) {
      start += std::exchange(counters(part)[segment], start);
    }
  }
  threads.ForEach(parts, [&](int64_t part, int64_t) {
    int32_t* next = counters(part);
    for_each_block(part, [=](int64_t first, int64_t count, int32_t* block) {
      // Stores that miss the cache wait for each other, and prefetches do not.
      for (int64_t i = 0; i < count; ++i) {
        block[i] = next[block[i]]++;
        __builtin_prefetch(scratch + block[i], 1);
      }
      for (int64_t i = 0; i < count; ++i) scratch[block[i]] = first + i;
    });
  });
  return {scratch, counters(parts - 1)};
}

GroupCursor CursorAfter(int64_t steps, Groups groups, int64_t segments) {
  const int32_t* current =
      std::partition_point(groups.ends, groups.ends + segments,
                           [&](const int32_t& end) { return end + (&end - groups.ends) < steps; });
  return {current - groups.ends, steps - (current - groups.ends)};
}

// Lets `earlier`, the winners among a segment's earlier rows, challenge its results.
void MergeUnfinished(const SegmentProblem& problem, int64_t segment, const int32_t* earlier) {
  VisitRanker(problem.ordering, [&]<class Ranker>(Ranker ranker) {
    using Bits = typename Ranker::Bits;
    const int64_t none = problem.shape.rows, width = problem.shape.width;
    for (int64_t column = 0; column < width; ++column) {
      const auto rank = [&](int64_t row) {
        return ranker(static_cast<const Bits*>(problem.data)[row * width + column]);
      };
      const int64_t slot = segment * width + column, later = problem.indices.Get(slot);
      if (earlier[column] != none && (later == none || rank(earlier[column]) >= rank(later))) {
        problem.SetWinner<Bits>(slot, column, earlier[column]);
      }
    }
  });
}

}  // namespace

int64_t GroupedScratchBytes(const SegmentShape& shape) { return 4 * Layout(shape).end; }

void ReduceGroupedRows(const SegmentProblem& problem, char* memory, Threads threads) {
  const Loops& loops = ActiveLoops();
  const SegmentShape& shape = problem.shape;
  const Layout layout(shape);
  int32_t* scratch = reinterpret_cast<int32_t*>(memory);
  const Groups groups = SortRows(problem, layout, scratch, threads);

  const int64_t steps = groups.ends[shape.segments - 1] + shape.segments;
  const int64_t tiles = CeilDiv(shape.width, kColumnTile);
  const int64_t chunks =
      Min(CeilDiv(CeilDiv(steps, threads.ChunkOf(steps)), tiles), layout.max_chunks);
  const auto start_of = [&](int64_t chunk) {
    return CursorAfter(steps * chunk / chunks, groups, shape.segments);
  };
  const auto unfinished = [&](int64_t chunk) {
    return chunk + 1 < chunks ? scratch + layout.unfinished + chunk * shape.width : nullptr;
  };
  threads.ForEach(chunks * tiles, [&](int64_t task, int64_t) {
    const int64_t chunk = task / tiles;
    loops.reduce_groups(problem, groups, start_of(chunk), start_of(chunk + 1),
                        task % tiles * kColumnTile, unfinished(chunk));
  });
  // Backwards, so that each challenger is earlier than the winner it meets.
  for (int64_t chunk = chunks - 2; chunk >= 0; --chunk) {
    MergeUnfinished(problem, start_of(chunk + 1).segment, unfinished(chunk));
  }
}

}  // namespace segops::cpu
