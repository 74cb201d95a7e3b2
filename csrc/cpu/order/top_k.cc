// Chooses between a table of places, and grouping the rows to select within each group.
#include "cpu/order/top_k.h"

#include "cpu/entries.h"
#include "cpu/order/members.h"
#include "cpu/order/place_table.h"
#include "cpu/order/thresholds.h"
#include "cpu/segment/id_blocks.h"
#include "cpu/segment/row_sort.h"

namespace segops::cpu {
namespace {

int64_t EntryScratchBytes(const SegmentShape& shape, int64_t k) {
  const int64_t grouped = OrderScratchBytes(shape) + RowSortScratchBytes(shape);
  return Max(grouped, PlaceTablePays(shape, k) ? PlaceTableScratchBytes(shape, k) : 0);
}

void Select(const SegmentProblem& problem, int64_t k, IntArray indices, char* scratch,
            Threads threads) {
  const SegmentShape& shape = problem.shape;
  char* const sort_scratch = scratch + OrderScratchBytes(shape);
  std::optional<Groups> groups;
  if (!PlaceTablePays(shape, k)) {
    groups = GroupRows(problem, sort_scratch, threads);
  } else if (shape.rows < kMaxStackedMembers * shape.segments) {
    groups = GroupsIfInOrder(problem, sort_scratch, threads);
  }
  if (!groups) return SelectWithPlaceTable(problem, k, indices, scratch, threads);
  OrderGroups(problem, *groups, shape.segments, {k, indices}, scratch, threads);
}

EntryPlan PlanFor(const TopKBatch& batch) {
  const SegmentShape& shape = batch.rows.first.shape;
  const int64_t entries = batch.rows.size;
  return {entries, CleanOffsetsBytes(shape) + EntryScratchBytes(shape, batch.k),
          UsefulThreads(entries * shape.rows * kUpdatesPerOrderedRow,
                        entries * shape.segments * batch.k * sizeof(int32_t))};
}

}  // namespace

int64_t ScratchBytes(const TopKBatch& batch) {
  return batch.rows.first.shape.segments * batch.k == 0 ? 0 : PlanFor(batch).ScratchBytes();
}

void Run(const TopKBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.rows.first.shape;
  const int64_t places = shape.segments * batch.k;
  if (places == 0) return;
  PlanFor(batch).ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    Select(WithCleanOffsets(batch.rows[entry], memory), batch.k, batch.indices + entry * places,
           memory + CleanOffsetsBytes(shape), within);
  });
}

}  // namespace segops::cpu
