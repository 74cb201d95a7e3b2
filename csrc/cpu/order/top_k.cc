// Chooses a strategy for top-k by shape, and runs it on each entry of a batch.
#include "cpu/grouping/groups.h"
#include "cpu/grouping/ranges.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/kernels.h"
#include "cpu/levels.h"
#include "cpu/order/members.h"
#include "cpu/order/place_table.h"
#include "cpu/order/thresholds.h"
#include "cpu/threads.h"

namespace segops::cpu {
namespace {

int64_t StrideOf(const OrderProblem& problem, int64_t k) {
  const int64_t size = problem.ordering.ScoreBytes(), bytes = k * size;
  return RoundUp(bytes, bytes <= kNarrowPlaceBytes ? kNarrowPlaceBytes : kWidePlaceBytes) / size;
}

int64_t TableBytes(const OrderProblem& problem, int64_t k) {
  const int64_t scores = (problem.grouping.segments + 1) * (2 * StrideOf(problem, k) + 1);
  return RoundUp(scores * problem.ordering.ScoreBytes(), kCacheLine);
}

int64_t PaidTables(const OrderProblem& problem, int64_t k) {
  const int64_t input_bytes = problem.grouping.InputBytes(1, problem.ValueBytes());
  return Min(problem.grouping.rows / (kMinRowsPerPlace * problem.grouping.segments * k),
             2 * input_bytes / TableBytes(problem, k));
}

int64_t UsefulTables(const OrderProblem& problem, int64_t k) {
  return TableCount(PaidTables(problem, k), problem.grouping.rows);
}

bool PlaceTablePays(const OrderProblem& problem, int64_t k) {
  // If all k places fit in the narrowest vector, inserting a row costs no more than grouping it
  // would. The table is then worthwhile unless most segments are empty.
  if (k * problem.ordering.ScoreBytes() <= kNarrowPlaceBytes) {
    return problem.grouping.segments <= kMaxSegmentsPerRowForPlaces * problem.grouping.rows;
  }
  // An insertion takes time in proportion to k, so a larger k needs more rows for each place.
  return k <= kMaxPlacesInTable && PaidTables(problem, k) > 0 &&
         2 * problem.grouping.rows >= problem.grouping.segments * k * k;
}

// Each thread takes consecutive rows, and the threads' tables are merged in the same order. Earlier
// rows thus always arrive first, and ties are settled without comparing row numbers.
void SelectWithPlaceTable(const OrderProblem& problem, int64_t k, IntArray indices, char* scratch,
                          Threads threads) {
  const auto& loops = LoopsAt<PlaceTableLoops>();
  const Grouping& grouping = problem.grouping;
  const int64_t segments = grouping.segments, stride = StrideOf(problem, k);
  // Each table starts with an open filter, so ranges come first once more tables would get few
  // rows.
  const int64_t filtering = Max<int64_t>(grouping.rows / (kRowsPerPlaceToFilter * segments * k), 1);
  const int64_t segment_bytes = 2 * stride * problem.ordering.ScoreBytes();
  const int64_t ranges =
      threads.Split(filtering).AtMost(MaxRanges(segments, segment_bytes)).count();
  const int64_t tables = threads.Split(ranges).AtMost(UsefulTables(problem, k)).count();
  const auto table = [&](int64_t number) {
    return PlaceTable{scratch + number * TableBytes(problem, k), k, stride};
  };
  threads.ForEach(tables * ranges, [&](int64_t task, int64_t) {
    const Range rows = ShareOf(grouping.rows, task / ranges, tables);
    const Range own = RangeOf(grouping, problem.ordering.ScoreBytes(), task % ranges, ranges);
    if (own.begin == own.end) return;
    loops.fold(problem, RowsThatMayBelongTo(own, rows, grouping), own, table(task / ranges));
  });
  threads.AtMost(tables * segments * k / kElementsPerThread)
      .ForEachRange(segments, CeilDiv(kRowBlock, k), [&](int64_t begin, int64_t end, int64_t) {
        for (int64_t later = 1; later < tables; ++later)
          loops.merge(problem, {begin, end}, table(0), table(later));
        VisitScore(problem, [&]<class Score>(Score) {
          for (int64_t segment = begin; segment < end; ++segment) {
            const Score* rows = reinterpret_cast<Score*>(scratch) + (2 * segment + 1) * stride;
            for (int64_t i = 0; i < k; ++i) indices.Set(segment * k + i, rows[i]);
          }
        });
      });
}

// In the order of kTopKStrategies.
enum Strategy { kPlaceTable, kGroups };

bool HasNoPlaces(const TopKBatch& batch) { return batch.first.grouping.segments * batch.k == 0; }

std::optional<Strategy> Choose(const TopKBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  const bool groups_pay = grouping.has_offsets &&
                          grouping.rows / kMaxGroupedRowsPerPlace <= grouping.segments * batch.k;
  const bool table_pays =
      !HasNoPlaces(batch) && !groups_pay && PlaceTablePays(batch.first, batch.k);
  // The time of a place table grows with the square of k, so it cannot be forced past its limit.
  return ForcedOr(
      table_pays ? kPlaceTable : kGroups, batch.forced_strategy, kTopKStrategies,
      [&](Strategy strategy) { return strategy != kPlaceTable || batch.k <= kMaxPlacesInTable; });
}

// If the rows are already sorted by segment and the segments are short, ordering them as groups is
// fastest. The shape does not reveal whether they are sorted, so the place table checks the ids
// at run time before it starts.
bool TriesShortGroups(const TopKBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  return Choose(batch) != kGroups && batch.forced_strategy < 0 &&
         grouping.rows < kMaxStackedMembers * grouping.segments;
}

std::optional<Groups> ShortGroupsIfInOrder(const OrderProblem& problem, char* scratch,
                                           Threads threads) {
  const std::optional<Groups> groups = GroupsIfInOrder(problem.grouping, scratch, threads);
  if (!groups) return std::nullopt;
  int32_t longest = 0;
  for (int64_t s = 0; s < problem.grouping.segments; ++s) {
    longest = Max(longest, groups->ends[s] - groups->ends[s - 1]);
  }
  return longest <= kMaxStackedMembers ? groups : std::nullopt;
}

int64_t EntryScratchBytes(const TopKBatch& batch) {
  const OrderProblem& first = batch.first;
  if (Choose(batch) == kGroups) return GroupAndOrderScratchBytes(first);
  return Max(RowSortScratchBytesUpTo(0, first.grouping.segments),
             UsefulTables(first, batch.k) * TableBytes(first, batch.k));
}

EntryPlan PlanFor(const TopKBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  const int64_t bytes = CleanOffsetsBytes(grouping) + EntryScratchBytes(batch);
  const int64_t output = batch.size * grouping.segments * batch.k * sizeof(int32_t);
  const int64_t useful = UsefulThreads(batch.size * grouping.rows * kUpdatesPerOrderedRow, output);
  // Entries that share their data bring little input, which must not get scratch for all threads.
  const int64_t copies = batch.CopiesOf(OrderProblem::kData);
  if (copies >= batch.size || !grouping.has_offsets) return {batch.size, bytes, useful};
  const int64_t budget = 6 * (copies * grouping.rows * batch.first.ValueBytes() + output);
  return {batch.size, bytes, Clamp(Max<int64_t>(budget, 1 << 20) / bytes, 1, useful)};
}

}  // namespace

int64_t ScratchBytes(const TopKBatch& batch) {
  if (!Choose(batch)) return kDeclined;
  return HasNoPlaces(batch) ? 0 : PlanFor(batch).ScratchBytes();
}

void Run(const TopKBatch& batch, void* scratch, Threads threads) {
  if (HasNoPlaces(batch)) return;
  const Grouping& grouping = batch.first.grouping;
  const Strategy strategy = *Choose(batch);
  const bool tries_short_groups = TriesShortGroups(batch);
  PlanFor(batch).ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    const OrderProblem problem = WithCleanOffsets(batch[entry], memory);
    const IntArray indices = batch.indices + entry * grouping.segments * batch.k;
    memory += CleanOffsetsBytes(grouping);
    const std::optional<Groups> short_groups =
        tries_short_groups ? ShortGroupsIfInOrder(problem, memory, within) : std::nullopt;
    if (short_groups) {  // They are ordered on the stack, so they need no more scratch.
      OrderGroups(problem, *short_groups, grouping.segments, {batch.k, indices}, nullptr, within);
    } else if (strategy == kPlaceTable) {
      SelectWithPlaceTable(problem, batch.k, indices, memory, within);
    } else {
      OrderGroups(problem, GroupRows(problem.grouping, memory, within), grouping.segments,
                  {batch.k, indices}, memory + GroupsBytes(grouping), within);
    }
  });
}

std::string Describe(const TopKBatch& batch) {
  return std::string(kTopKStrategies[Choose(batch).value()]) +
         (TriesShortGroups(batch) ? ", or groups if the rows are in order" : "");
}

}  // namespace segops::cpu
