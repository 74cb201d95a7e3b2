#include "cpu/order/hashed_ranks.h"

#include <algorithm>
#include <bit>

#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/row_sort.h"
#include "cpu/order/members.h"
#include "cpu/order/thresholds.h"

namespace segops::cpu {
namespace {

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
void Rank(const OrderProblem& problem, bool by_position, Index* ranks, char* scratch,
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

}  // namespace

int64_t HashedRanksScratchBytes(const OrderProblem& problem, bool by_position) {
  const int64_t rows = problem.grouping.rows;
  const int64_t ordering = OrderScratchBytes(problem, rows) + Shortlist::Bytes(rows, rows / 2);
  return IntsBytes(rows) + FirstRows::Bytes(rows) + (by_position ? 0 : ordering);
}

void RankWithHashTable(const OrderProblem& problem, bool by_position, IntArray ranks, char* scratch,
                       Threads threads) {
  ranks.Visit([&](auto* typed) { Rank(problem, by_position, typed, scratch, threads); });
}

}  // namespace segops::cpu
