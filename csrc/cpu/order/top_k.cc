// Chooses a strategy for top-k by shape, and runs it on each entry of a batch.
#include "cpu/entries.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/row_sort.h"
#include "cpu/kernels.h"
#include "cpu/order/candidate_lists.h"
#include "cpu/order/members.h"
#include "cpu/order/place_table.h"
#include "cpu/order/thresholds.h"

namespace segops::cpu {
namespace {

// In the order of kTopKStrategies.
enum Strategy { kPlaceTable, kCandidateLists, kGroups };

bool HasNoPlaces(const TopKBatch& batch) { return batch.first.grouping.segments * batch.k == 0; }

std::optional<Strategy> Choose(const TopKBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  const bool groups_pay =
      grouping.has_offsets &&
      grouping.rows <= Min(kMaxOrderedRows, kMaxOrderedRowsPerPlace * grouping.segments * batch.k);
  const Strategy fastest = HasNoPlaces(batch) || groups_pay          ? kGroups
                           : PlaceTablePays(batch.first, batch.k)    ? kPlaceTable
                           : CandidateListsPay(batch.first, batch.k) ? kCandidateLists
                                                                     : kGroups;
  // The time of a place table grows with the square of k, so it cannot be forced far past its
  // limit.
  return ForcedOr(fastest, batch.forced_strategy, kTopKStrategies, [&](Strategy strategy) {
    return strategy != kPlaceTable || batch.k <= 2 * kMaxPlacesInTable;
  });
}

// If the rows are already sorted by segment and the segments are short, ordering them as groups is
// fastest. The shape does not reveal whether they are sorted, so the other strategies check the ids
// at run time before they start.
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
  const Strategy strategy = *Choose(batch);
  if (strategy == kGroups) return GroupAndOrderScratchBytes(first);
  return Max(RowSortScratchBytesUpTo(0, first.grouping.segments),
             strategy == kPlaceTable ? PlaceTableScratchBytes(first, batch.k)
                                     : CandidateListsScratchBytes(first, batch.k));
}

EntryPlan PlanFor(const TopKBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  const int64_t entries = batch.size;
  return {entries, CleanOffsetsBytes(grouping) + EntryScratchBytes(batch),
          UsefulThreads(entries * grouping.rows * kUpdatesPerOrderedRow,
                        entries * grouping.segments * batch.k * sizeof(int32_t))};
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
    } else if (strategy == kCandidateLists) {
      SelectWithCandidateLists(problem, batch.k, indices, memory, within);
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
