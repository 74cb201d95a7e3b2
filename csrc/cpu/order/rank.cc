// Chooses a strategy for ranks, and runs it on each entry of a batch. Ranks by position need only a
// counter for each segment. Ranks by value group the rows, and order each group.
#include <algorithm>

#include "cpu/entries.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/row_sort.h"
#include "cpu/kernels.h"
#include "cpu/order/hashed_ranks.h"
#include "cpu/order/members.h"
#include "cpu/order/thresholds.h"

namespace segops::cpu {
namespace {

// In the order of kRankStrategies.
enum Strategy { kCounters, kGroups, kHashTable };

std::optional<Strategy> Choose(const RankBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  const Strategy dense = batch.by_position ? kCounters : kGroups;
  const bool is_sparse =
      !grouping.has_offsets && grouping.segments > kMaxSegmentsPerRowForRanks * grouping.rows;
  return ForcedOr(is_sparse ? kHashTable : dense, batch.forced_strategy, kRankStrategies,
                  [&](Strategy strategy) { return strategy == dense || strategy == kHashTable; });
}

// The table has a counter for each segment, and a spare one for the rows that take no part.
int64_t CounterTableBytes(const Grouping& grouping) { return IntsBytes(grouping.segments + 1); }

// The rows are split into parts, and each part is first ranked on its own. A second pass adds to
// each rank the number of rows that its segment has in earlier parts.
template <class Index>
void RankByPosition(const OrderProblem& problem, Index* ranks, char* scratch, Threads threads) {
  const Grouping& grouping = problem.grouping;
  const int64_t parts = threads.AtMost(MaxCounterTables(grouping)).count();
  const int32_t dropped = grouping.segments;
  const auto counters = [&](int64_t part) {
    return reinterpret_cast<int32_t*>(scratch + part * CounterTableBytes(grouping));
  };
  threads.ForEach(parts, [&](int64_t part, int64_t) {
    int32_t* const counts = counters(part);
    std::fill_n(counts, grouping.segments + 1, 0);
    ForEachRowBlock(LoopsAt<RowIdLoops>(), grouping, ShareOf(grouping.rows, part, parts),
                    [=](int64_t first, int64_t count, const int32_t* segments) {
                      for (int64_t i = 0; i < count; ++i) ranks[first + i] = counts[segments[i]]++;
                      for (int64_t i = 0; i < count; ++i)
                        ranks[first + i] = segments[i] == dropped ? kNoRank : ranks[first + i];
                    });
    counts[dropped] = 0;
  });
  for (int64_t part = 1; part + 1 < parts; ++part) {
    for (int64_t s = 0; s < grouping.segments; ++s) counters(part)[s] += counters(part - 1)[s];
  }
  threads.ForEach((parts - 1) * kChunksPerThread, [&](int64_t task, int64_t) {
    const int32_t* const before = counters(task / kChunksPerThread);
    const Range rows = ShareOf(grouping.rows, task + kChunksPerThread, parts * kChunksPerThread);
    ForEachRowBlock(LoopsAt<RowIdLoops>(), grouping, rows,
                    [=](int64_t first, int64_t count, const int32_t* segments) {
                      for (int64_t i = 0; i < count; ++i) ranks[first + i] += before[segments[i]];
                    });
  });
}

template <class Index>
void RankByValue(const OrderProblem& problem, Index* ranks, char* scratch, Threads threads) {
  const Grouping& grouping = problem.grouping;
  const Groups groups = GroupRows(grouping, scratch, threads);
  const int64_t grouped = groups.ends[grouping.segments - 1] - groups.ends[-1];
  const bool all_take_part =
      grouped == grouping.rows && !grouping.HasMask() && !problem.ordering.skip_nan;
  if (!all_take_part) std::fill_n(ranks, grouping.rows, kNoRank);
  OrderGroups(problem, groups, grouping.segments, {Places::kAllRanks, {ranks, sizeof(Index) == 8}},
              scratch + GroupsBytes(grouping), threads);
}

int64_t EntryScratchBytes(const RankBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  if (Choose(batch) == kHashTable) return HashedRanksScratchBytes(batch.first, batch.by_position);
  if (batch.by_position) return MaxCounterTables(grouping) * CounterTableBytes(grouping);
  return GroupAndOrderScratchBytes(batch.first);
}

EntryPlan PlanFor(const RankBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  const int64_t updates = grouping.rows * (batch.by_position ? 1 : kUpdatesPerOrderedRow);
  return {batch.size, CleanOffsetsBytes(grouping) + EntryScratchBytes(batch),
          UsefulThreads(batch.size * updates, 0)};
}

}  // namespace

int64_t ScratchBytes(const RankBatch& batch) {
  return Choose(batch) ? PlanFor(batch).ScratchBytes() : kDeclined;
}

void Run(const RankBatch& batch, void* scratch, Threads threads) {
  const Grouping& grouping = batch.first.grouping;
  if (grouping.rows == 0) return;
  const Strategy strategy = *Choose(batch);
  PlanFor(batch).ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    const OrderProblem problem = WithCleanOffsets(batch[entry], memory);
    memory += CleanOffsetsBytes(grouping);
    (batch.ranks + entry * grouping.rows).Visit([&](auto* ranks) {
      if (grouping.segments == 0) {
        std::fill_n(ranks, grouping.rows, kNoRank);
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
