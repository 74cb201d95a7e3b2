// Chooses a strategy for ranks, and runs it on each entry of a batch. Ranks by position need only a
// counter for each segment. Ranks by value group the rows, and order each group.
#include <algorithm>
#include <bit>

#include "cpu/grouping/groups.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/kernels.h"
#include "cpu/order/members.h"
#include "cpu/order/thresholds.h"
#include "cpu/threads.h"

namespace segops::cpu {
namespace {

// The first half of this file computes ranks when there are far more segments than rows. A hash
// table finds the ids that occur, so the cost depends on the number of rows and not on the number
// of segments.

// Lists, in ascending order, the rows whose segment has more than one row. Those segments are
// renumbered from zero without gaps, and `ids` holds each listed row's new segment number.
class Shortlist {
 public:
  // The memory for a list of up to `max_rows` rows, in up to `segments` segments.
  static int64_t Bytes(int64_t max_rows, int64_t segments) {
    return 2 * IntsBytes(max_rows) + RowSortScratchBytesUpTo(max_rows, segments);
  }

  Shortlist(int64_t max_rows, char* memory)
      : rows(reinterpret_cast<int32_t*>(memory)),
        ids(reinterpret_cast<int32_t*>(memory + IntsBytes(max_rows))),
        sort_scratch_(memory + 2 * IntsBytes(max_rows)) {}

  // Groups the first `count` listed rows by segment. The groups hold the original row numbers, not
  // indices into this list.
  Groups Group(int64_t count, int64_t segments, Threads threads) const {
    const Groups groups =
        GroupRows(GroupingOfIds({ids, false}, count, segments), sort_scratch_, threads);
    if (groups.rows == nullptr) return {rows, groups.ends};
    int32_t* const sorted_rows = ids;  // The ids are no longer needed, so their memory is reused.
    for (int64_t i = 0; i < count; ++i) sorted_rows[i] = rows[groups.rows[i]];
    return {sorted_rows, groups.ends};
  }

  int32_t* const rows;
  int32_t* const ids;

 private:
  char* const sort_scratch_;
};

// A hash table from each id that occurs to the first row that has it.
class FirstRows {
 public:
  static int64_t Bytes(int64_t max_rows) {
    return RoundUp(Slots(max_rows) * sizeof(Slot), kCacheLine);
  }

  FirstRows(int64_t max_rows, char* memory)
      : slots_(reinterpret_cast<Slot*>(memory)), last_(Slots(max_rows) - 1) {
    std::fill_n(slots_, Slots(max_rows), Slot{-1, -1});
  }

  // Mixes twice, so that ids in any regular pattern spread evenly.
  static uint32_t Hash(uint32_t id) {
    id *= 0x9e3779b9;
    id = (id ^ id >> 15) * 0x85ebca6b;
    return id ^ id >> 16;
  }

  void Prefetch(uint32_t hash) const { __builtin_prefetch(slots_ + (hash & last_)); }

  // Inserts `id` with `row`, unless the table has that id already. Returns the first row that was
  // inserted with that id.
  int32_t Enter(int32_t id, uint32_t hash, int32_t row) const {
    for (;; ++hash) {
      Slot& slot = slots_[hash & last_];
      if (slot.id < 0) return (slot = {id, row}).row;
      if (slot.id == id) return slot.row;
    }
  }

 private:
  struct Slot {
    int32_t id, row;
  };

  static int64_t Slots(int64_t max_rows) {
    return std::bit_ceil<uint64_t>(max_rows *
                                   (max_rows <= kMaxRowsForL1 ? kSlotsPerRowInL1 : kSlotsPerRow));
  }

  Slot* const slots_;
  const uint32_t last_;
};

// Writes each row's leader, which is the first row of its segment, or -1 if it takes no part.
// Returns whether any segment has more than one row.
bool FindLeaders(const OrderProblem& problem, int32_t* leaders, char* scratch) {
  const FirstRows table(problem.grouping.rows, scratch);
  const int32_t dropped = problem.grouping.segments;
  const bool is_far = problem.grouping.rows > kMaxRowsForL1;
  bool any_follows = false;
  ForEachRowBlock(LoopsAt<RowIdLoops>(), problem.grouping, {0, problem.grouping.rows},
                  [&](int64_t first, int64_t count, const int32_t* ids) {
                    uint32_t hashes[kRowBlock];
                    int32_t listed[kRowBlock];
                    int64_t length = 0;
                    for (int64_t i = 0; i < count; ++i) hashes[i] = FirstRows::Hash(ids[i]);
                    std::fill_n(leaders + first, count, -1);
                    for (int64_t i = 0; i < count; ++i) {
                      listed[length] = i;
                      length += ids[i] != dropped;
                    }
                    for (int64_t j = 0; is_far && j < length; ++j)
                      table.Prefetch(hashes[listed[j]]);
                    for (int64_t j = 0; j < length; ++j) {
                      const int32_t i = listed[j], row = first + i;
                      any_follows |= (leaders[row] = table.Enter(ids[i], hashes[i], row)) != row;
                    }
                  });
  return any_follows;
}

// Lists the rows whose segment has more than one row, and numbers those segments from zero.
// `numbers` is scratch for one int32 per row. Returns the length of the list, and the number of
// those segments.
std::pair<int64_t, int64_t> ListSharedSegments(int64_t rows, const int32_t* leaders,
                                               int32_t* numbers, const Shortlist& list) {
  std::fill_n(numbers, rows, -1);
  int32_t segments = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const int32_t leader = leaders[row];
    if ((leader >= 0) & (leader != row) && numbers[leader] < 0) numbers[leader] = segments++;
  }
  int64_t count = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const int32_t number = numbers[Max(leaders[row], 0)] | leaders[row] >> 31;
    if (number < 0) continue;
    list.rows[count] = row;
    list.ids[count++] = number;
  }
  return {count, segments};
}

template <class Index>
void RankWithHashTable(const OrderProblem& problem, bool by_position, Index* ranks, char* scratch,
                       Threads threads) {
  const Grouping& grouping = problem.grouping;
  int32_t* const leaders = reinterpret_cast<int32_t*>(scratch);
  char* const table = scratch + IntsBytes(grouping.rows);
  const bool any_follows = FindLeaders(problem, leaders, table);
  int32_t* const spare = reinterpret_cast<int32_t*>(table);
  if (by_position) {
    std::fill_n(spare, grouping.rows, 0);
    for (int64_t row = 0; row < grouping.rows; ++row)
      ranks[row] = leaders[row] < 0 ? kNoRank : spare[leaders[row]]++;
    return;
  }
  // Most rows are alone in their segment, and so have rank 0. Only the others are ordered.
  for (int64_t row = 0; row < grouping.rows; ++row) ranks[row] = leaders[row] < 0 ? kNoRank : 0;
  if (any_follows) {
    scratch = table + FirstRows::Bytes(grouping.rows);
    const Shortlist list(grouping.rows, scratch + OrderScratchBytes(problem, grouping.rows));
    const auto [count, segments] = ListSharedSegments(grouping.rows, leaders, spare, list);
    OrderGroups(problem, list.Group(count, segments, threads), segments,
                {Places::kAllRanks, {ranks, sizeof(Index) == 8}}, scratch, threads);
  }
  if (!problem.ordering.skip_nan) return;
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    const auto* const data = static_cast<const typename Scorer::Bits*>(problem.data);
    for (int64_t row = 0; row < grouping.rows; ++row) {
      if (!Scorer::TakesPart(scorer(data[row]))) ranks[row] = kNoRank;
    }
  });
}

int64_t HashedRanksScratchBytes(const OrderProblem& problem, bool by_position) {
  const int64_t rows = problem.grouping.rows;
  const int64_t ordering = OrderScratchBytes(problem, rows) + Shortlist::Bytes(rows, rows / 2);
  return IntsBytes(rows) + FirstRows::Bytes(rows) + (by_position ? 0 : ordering);
}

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
        RankWithHashTable(problem, batch.by_position, ranks, memory, within);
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
