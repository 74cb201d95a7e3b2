// Ranks by position take a counter per segment, and ranks by value the order of each group. With
// far more segments than rows, both first find the segments that occur in a hash table.
#include "cpu/order/rank.h"

#include <algorithm>
#include <bit>

#include "cpu/entries.h"
#include "cpu/order/shortlist.h"
#include "cpu/order/thresholds.h"
#include "cpu/segment/id_blocks.h"
#include "cpu/segment/sizing.h"

namespace segops::cpu {
namespace {

// Calls body(first row, count, segments) for each block.
template <class Body>
void ForEachBlock(const SegmentProblem& problem, Range rows, Body body) {
  int32_t segments[kTableBlock];
  for (int64_t first = rows.begin; first < rows.end; first += kTableBlock) {
    const int64_t count = Min(kTableBlock, rows.end - first);
    LoopsAt<IdLoops>().segments_of_rows(problem, first, count, segments);
    body(first, count, segments);
  }
}

// By position

// With a spare counter for the rows that take no part.
int64_t CounterTableBytes(const SegmentShape& shape) {
  return RoundUp((shape.segments + 1) * sizeof(int32_t), kCacheLine);
}

// Each part of the rows counts from zero, and then adds what the earlier parts counted.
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
    ForEachBlock(problem, ShareOf(shape.rows, part, parts),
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
    ForEachBlock(problem, rows, [=](int64_t first, int64_t count, const int32_t* segments) {
      for (int64_t i = 0; i < count; ++i) ranks[first + i] += before[segments[i]];
    });
  });
}

// Far more segments than rows

bool IsSparse(const SegmentShape& shape) {
  return !shape.has_offsets && shape.segments > kMaxSegmentsPerRankedRow * shape.rows;
}

// Finds the first row of each segment, with a slot per distinct id.
class FirstRows {
 public:
  static int64_t Bytes(const SegmentShape& shape) {
    return RoundUp(Slots(shape) * sizeof(Slot), kCacheLine);
  }

  FirstRows(const SegmentShape& shape, char* memory)
      : slots_(reinterpret_cast<Slot*>(memory)), last_(Slots(shape) - 1) {
    std::fill_n(slots_, Slots(shape), Slot{-1, -1});
  }

  // Mixes twice, so that ids in any regular pattern spread evenly.
  static uint32_t Hash(uint32_t id) {
    id *= 0x9e3779b9;
    id = (id ^ id >> 15) * 0x85ebca6b;
    return id ^ id >> 16;
  }

  void Prefetch(uint32_t hash) const { __builtin_prefetch(slots_ + (hash & last_)); }

  // The first row that has come with `id`, which may be `row` itself.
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

  static int64_t Slots(const SegmentShape& shape) {
    return std::bit_ceil<uint64_t>(shape.rows *
                                   (shape.rows <= kMaxRowsForL1 ? kSlotsPerRowInL1 : kSlotsPerRow));
  }

  Slot* const slots_;
  const uint32_t last_;
};

// Gives each row the first row of its segment, or -1. Returns whether any segment has two.
bool FindLeaders(const SegmentProblem& problem, int32_t* leaders, char* scratch) {
  const FirstRows table(problem.shape, scratch);
  const int32_t dropped = problem.shape.segments;
  const bool is_far = problem.shape.rows > kMaxRowsForL1;
  bool any_follows = false;
  ForEachBlock(problem, {0, problem.shape.rows},
               [&](int64_t first, int64_t count, const int32_t* ids) {
                 uint32_t hashes[kTableBlock];
                 int32_t listed[kTableBlock];
                 int64_t length = 0;
                 for (int64_t i = 0; i < count; ++i) hashes[i] = FirstRows::Hash(ids[i]);
                 std::fill_n(leaders + first, count, -1);
                 for (int64_t i = 0; i < count; ++i) {
                   listed[length] = i;
                   length += ids[i] != dropped;
                 }
                 for (int64_t j = 0; is_far && j < length; ++j) table.Prefetch(hashes[listed[j]]);
                 for (int64_t j = 0; j < length; ++j) {
                   const int32_t i = listed[j], row = first + i;
                   any_follows |= (leaders[row] = table.Enter(ids[i], hashes[i], row)) != row;
                 }
               });
  return any_follows;
}

int64_t LeadersBytes(const SegmentShape& shape) {
  return RoundUp(shape.rows * sizeof(int32_t), kCacheLine);
}

// Lists the rows that share their segment, and numbers those segments from zero. `numbers` is room
// for a number per row. Returns the length of the list, and the number of segments.
std::pair<int64_t, int64_t> ListContested(int64_t rows, const int32_t* leaders, int32_t* numbers,
                                          const Shortlist& list) {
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
void RankSparse(const SegmentProblem& problem, bool by_position, Index* ranks, char* scratch,
                Threads threads) {
  const SegmentShape& shape = problem.shape;
  int32_t* const leaders = reinterpret_cast<int32_t*>(scratch);
  char* const table = scratch + LeadersBytes(shape);
  const bool any_follows = FindLeaders(problem, leaders, table);
  int32_t* const spare = reinterpret_cast<int32_t*>(table);
  if (by_position) {
    std::fill_n(spare, shape.rows, 0);
    for (int64_t row = 0; row < shape.rows; ++row)
      ranks[row] = leaders[row] < 0 ? kNoRank : spare[leaders[row]]++;
    return;
  }
  // Most rows are alone in their segment.
  for (int64_t row = 0; row < shape.rows; ++row) ranks[row] = leaders[row] < 0 ? kNoRank : 0;
  if (any_follows) {
    scratch = table + FirstRows::Bytes(shape);
    const Shortlist list(shape, scratch + OrderScratchBytes(shape));
    const auto [count, segments] = ListContested(shape.rows, leaders, spare, list);
    OrderGroups(problem, list.Group(count, segments, threads), segments,
                {Places::kAllRanks, {ranks, sizeof(Index) == 8}}, scratch, threads);
  }
  if (!problem.ordering.skip_nan) return;
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      if (!Scorer::TakesPart(scorer(problem.Element<typename Scorer::Bits>(row, 0))))
        ranks[row] = kNoRank;
    }
  });
}

template <class Index>
void RankByValue(const SegmentProblem& problem, Index* ranks, char* scratch, Threads threads) {
  const SegmentShape& shape = problem.shape;
  const Groups groups = GroupRows(problem, scratch + OrderScratchBytes(shape), threads);
  const bool all_take_part = groups.ends[shape.segments - 1] - groups.ends[-1] == shape.rows &&
                             problem.mask == nullptr && !problem.ordering.skip_nan;
  if (!all_take_part) std::fill_n(ranks, shape.rows, kNoRank);
  OrderGroups(problem, groups, shape.segments, {Places::kAllRanks, {ranks, sizeof(Index) == 8}},
              scratch, threads);
}

int64_t EntryScratchBytes(const SegmentShape& shape, bool by_position) {
  if (IsSparse(shape)) {
    const int64_t contests = OrderScratchBytes(shape) + Shortlist::Bytes(shape, shape.rows / 2);
    return LeadersBytes(shape) + FirstRows::Bytes(shape) + (by_position ? 0 : contests);
  }
  if (by_position) return MaxCounterTables(shape) * CounterTableBytes(shape);
  return OrderScratchBytes(shape) + RowSortScratchBytes(shape);
}

EntryPlan PlanFor(const RankBatch& batch) {
  const SegmentShape& shape = batch.rows.first.shape;
  const int64_t updates = shape.rows * (batch.by_position ? 1 : kUpdatesPerOrderedRow);
  return {batch.rows.size, CleanOffsetsBytes(shape) + EntryScratchBytes(shape, batch.by_position),
          UsefulThreads(batch.rows.size * updates, 0)};
}

}  // namespace

int64_t ScratchBytes(const RankBatch& batch) { return PlanFor(batch).ScratchBytes(); }

void Run(const RankBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.rows.first.shape;
  if (shape.rows == 0) return;
  PlanFor(batch).ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    const SegmentProblem problem = WithCleanOffsets(batch.rows[entry], memory);
    memory += CleanOffsetsBytes(shape);
    (batch.ranks + entry * shape.rows).Visit([&](auto* ranks) {
      if (shape.segments == 0) {
        std::fill_n(ranks, shape.rows, kNoRank);
      } else if (IsSparse(shape)) {
        RankSparse(problem, batch.by_position, ranks, memory, within);
      } else if (batch.by_position) {
        RankByPosition(problem, ranks, memory, within);
      } else {
        RankByValue(problem, ranks, memory, within);
      }
    });
  });
}

}  // namespace segops::cpu
