// Chooses a strategy for ranks, and runs it on each entry of a batch. Ranks by position need only a
// counter for each segment. Ranks by value group the rows, and order each group.
#include "cpu/order/rank.h"

#include <algorithm>

#include "cpu/entries.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/row_sort.h"
#include "cpu/order/hashed_ranks.h"
#include "cpu/order/members.h"
#include "cpu/order/thresholds.h"
#include "cpu/strategy.h"
#include "ffi/kernel.h"

namespace segops::cpu {
namespace {

// In the order of kRankStrategies.
enum Strategy { kCounters, kGroups, kHashTable };

std::optional<Strategy> Choose(const RankBatch& batch) {
  const SegmentShape& shape = batch.rows.first.shape;
  const Strategy dense = batch.by_position ? kCounters : kGroups;
  const bool is_sparse =
      !shape.has_offsets && shape.segments > kMaxSegmentsPerRowForRanks * shape.rows;
  return ForcedOr(is_sparse ? kHashTable : dense, batch.rows.forced_strategy, kRankStrategies,
                  [&](Strategy strategy) { return strategy == dense || strategy == kHashTable; });
}

// The table has a counter for each segment, and a spare one for the rows that take no part.
int64_t CounterTableBytes(const SegmentShape& shape) {
  return RoundUp((shape.segments + 1) * sizeof(int32_t), kCacheLine);
}

// The rows are split into parts, and each part is first ranked on its own. A second pass adds to
// each rank the number of rows that its segment has in earlier parts.
template <class Index>
void RankByPosition(const SegmentProblem& problem, Index* ranks, char* scratch, Threads threads) {
  const SegmentShape& shape = problem.shape;
  const int64_t parts = threads.AtMost(MaxCounterTables(shape)).count();
  const int32_t dropped = shape.segments;
  const auto counters = [&](int64_t part) {
    return reinterpret_cast<int32_t*>(scratch + part * CounterTableBytes(shape));
  };
  threads.ForEach(parts, [&](int64_t part, int64_t) {
    int32_t* const counts = counters(part);
    std::fill_n(counts, shape.segments + 1, 0);
    ForEachRowBlock(LoopsAt<RowIdLoops>(), problem, ShareOf(shape.rows, part, parts),
                    [=](int64_t first, int64_t count, const int32_t* segments) {
                      for (int64_t i = 0; i < count; ++i) ranks[first + i] = counts[segments[i]]++;
                      for (int64_t i = 0; i < count; ++i)
                        ranks[first + i] = segments[i] == dropped ? kNoRank : ranks[first + i];
                    });
    counts[dropped] = 0;
  });
  for (int64_t part = 1; part + 1 < parts; ++part) {
    for (int64_t s = 0; s < shape.segments; ++s) counters(part)[s] += counters(part - 1)[s];
  }
  threads.ForEach((parts - 1) * kChunksPerThread, [&](int64_t task, int64_t) {
    const int32_t* const before = counters(task / kChunksPerThread);
    const Range rows = ShareOf(shape.rows, task + kChunksPerThread, parts * kChunksPerThread);
    ForEachRowBlock(LoopsAt<RowIdLoops>(), problem, rows,
                    [=](int64_t first, int64_t count, const int32_t* segments) {
                      for (int64_t i = 0; i < count; ++i) ranks[first + i] += before[segments[i]];
                    });
  });
}

template <class Index>
void RankByValue(const SegmentProblem& problem, Index* ranks, char* scratch, Threads threads) {
  const SegmentShape& shape = problem.shape;
  const Groups groups = GroupRows(problem, scratch, threads);
  const bool all_take_part = groups.ends[shape.segments - 1] - groups.ends[-1] == shape.rows &&
                             problem.mask == nullptr && !problem.ordering.skip_nan;
  if (!all_take_part) std::fill_n(ranks, shape.rows, kNoRank);
  OrderGroups(problem, groups, shape.segments, {Places::kAllRanks, {ranks, sizeof(Index) == 8}},
              scratch + GroupsBytes(shape), threads);
}

int64_t EntryScratchBytes(const RankBatch& batch) {
  const SegmentShape& shape = batch.rows.first.shape;
  if (Choose(batch) == kHashTable) return HashedRanksScratchBytes(shape, batch.by_position);
  if (batch.by_position) return MaxCounterTables(shape) * CounterTableBytes(shape);
  return GroupAndOrderScratchBytes(shape);
}

EntryPlan PlanFor(const RankBatch& batch) {
  const SegmentShape& shape = batch.rows.first.shape;
  const int64_t updates = shape.rows * (batch.by_position ? 1 : kUpdatesPerOrderedRow);
  return {batch.rows.size, CleanOffsetsBytes(shape) + EntryScratchBytes(batch),
          UsefulThreads(batch.rows.size * updates, 0)};
}

}  // namespace

int64_t ScratchBytes(const RankBatch& batch) {
  return Choose(batch) ? PlanFor(batch).ScratchBytes() : kDeclined;
}

void Run(const RankBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.rows.first.shape;
  if (shape.rows == 0) return;
  const Strategy strategy = *Choose(batch);
  PlanFor(batch).ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    const SegmentProblem problem = WithCleanOffsets(batch.rows[entry], memory);
    memory += CleanOffsetsBytes(shape);
    (batch.ranks + entry * shape.rows).Visit([&](auto* ranks) {
      if (shape.segments == 0) {
        std::fill_n(ranks, shape.rows, kNoRank);
      } else if (strategy == kHashTable) {
        RankWithHashTable(problem, batch.by_position, {ranks, batch.ranks.is_64bit}, memory,
                          within);
      } else if (batch.by_position) {
        RankByPosition(problem, ranks, memory, within);
      } else {
        RankByValue(problem, ranks, memory, within);
      }
    });
  });
}

std::string Describe(const RankBatch& batch) {
  return std::string(kRankStrategies[Choose(batch).value()]);
}

}  // namespace segops::cpu
