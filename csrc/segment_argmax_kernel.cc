// Chooses a strategy by shape, and runs it on each entry of a batch. docs/design.md names the job
// that each strategy is there for.
#include "segment_argmax_kernel.h"

#include "cpu/entries.h"
#include "cpu/extremum/grouped_rows.h"
#include "cpu/extremum/joined_entries.h"
#include "cpu/extremum/key_table.h"
#include "cpu/extremum/output_table.h"
#include "cpu/extremum/row_table.h"
#include "cpu/extremum/value_table.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/strategy.h"
#include "ffi/kernel.h"

namespace segops::cpu {
namespace {

// In the order of kSegmentStrategies.
enum Strategy { kKeyTable, kRowTable, kValueTable, kGroupedRows, kOutputTable };

bool CanRun(Strategy strategy, const SegmentProblem& problem) {
  const SegmentShape& shape = problem.shape;
  if (shape.Elements() == 0 || shape.Slots() == 0 || shape.data_rows == 0) {
    return strategy == kOutputTable;
  }
  if (shape.heads > 0 && strategy != kGroupedRows) return false;
  if (strategy == kOutputTable) return true;
  if (strategy == kKeyTable) return KeyTableCanRun(shape);
  if (strategy == kRowTable) return RowTableCanRun(shape);
  if (strategy == kValueTable) return ValueTableCanRun(problem);
  return !shape.ids_per_element;
}

bool KeysFilterBetter(const SegmentProblem& problem) {
  const SegmentShape& shape = problem.shape;
  const bool is_half = problem.ordering.type.kind == Kind::kFloat && shape.value_bytes == 2;
  const int64_t min_rows = is_half ? kMinHalfFloatsToFilter : kMinRowsToFilter;
  return shape.width == 1 && shape.rows >= min_rows * shape.segments;
}

bool RowTablePays(const SegmentShape& shape) {
  // With so few slots, the key table skips most blocks of narrow rows without reading their ids.
  if (shape.width < kMinGroupedWidth && shape.Slots() <= kMaxSlotsForSkipping) return false;
  // Threads cannot share a row table. So if there is enough work for two threads, there must also
  // be enough rows to repay two tables.
  const int64_t min_tables = shape.Elements() < 2 * kElementsPerThread ? 1 : 2;
  const TableKind kind = RowTableKind(shape);
  return shape.width > 1 && shape.segments * kind.segment_bytes <= kMaxRowTableBytes &&
         TablesPaidFor(shape, kind) >= min_tables;
}

bool KeyTablePays(const SegmentProblem& problem) {
  const SegmentShape& shape = problem.shape;
  const int64_t index_bytes = problem.indices.is_64bit ? 8 : 4;
  const int64_t output = shape.Slots() * (shape.has_indices ? index_bytes : shape.value_bytes);
  // The second condition keeps the documented limit on scratch.
  return shape.segments <= kMaxSegmentsPerRowForKeys * shape.rows &&
         shape.segments * KeyTableKind(shape).segment_bytes <= 2 * (shape.InputBytes() + output);
}

Strategy Fastest(const SegmentProblem& problem) {
  const SegmentShape& shape = problem.shape;
  const auto can_run = [&](Strategy strategy) { return CanRun(strategy, problem); };
  if (shape.heads > 0 && can_run(kGroupedRows)) return kGroupedRows;
  // Offsets need no sort, so grouping wins as soon as a segment has enough elements to repay the
  // steps that it takes to start and finish one.
  if (shape.has_offsets && shape.width > 1 && can_run(kGroupedRows) &&
      shape.rows >= kMinRunLength * shape.segments) {
    return kGroupedRows;
  }
  if (can_run(kValueTable) && !KeysFilterBetter(problem)) return kValueTable;
  if (can_run(kRowTable) && RowTablePays(shape)) return kRowTable;
  const bool is_narrow = shape.width < kMinGroupedWidth && can_run(kKeyTable);
  if (can_run(kGroupedRows) && !is_narrow) return kGroupedRows;
  return can_run(kKeyTable) && KeyTablePays(problem) ? kKeyTable : kOutputTable;
}

TableKind TableKindOf(Strategy strategy, const SegmentShape& shape) {
  if (strategy == kKeyTable) return KeyTableKind(shape);
  return strategy == kRowTable ? RowTableKind(shape) : ValueTableKind(shape);
}

int64_t StrategyScratchBytes(Strategy strategy, const SegmentShape& shape) {
  if (strategy == kGroupedRows) return GroupedRowsScratchBytes(shape);
  if (strategy == kOutputTable) return OutputTableScratchBytes(shape);
  return TableScratchBytes(shape, TableKindOf(strategy, shape));
}

// Scratch starts on a cache line.
void Reduce(Strategy strategy, const SegmentProblem& problem, char* scratch, Threads threads) {
  if (strategy == kGroupedRows) return ReduceWithGroupedRows(problem, scratch, threads);
  if (strategy == kOutputTable) return ReduceWithOutputTable(problem, scratch, threads);
  ReduceInTables(problem, TableKindOf(strategy, problem.shape), scratch, threads);
}

// A joined problem keeps its scratch on the stack. When XLA splits a batch over devices, ordinary
// scratch is reserved separately for each entry, and this much for every tiny entry would be far
// too much memory.
constexpr int64_t kJoinedScratchBytes = 32 * kJoinedElements;

struct Plan {
  std::optional<Strategy> strategy;
  bool joins_entries;
};

Plan PlanFor(const SegmentBatch& batch) {
  const auto choose = [&](const SegmentProblem& problem) {
    return ForcedOr(Fastest(problem), batch.forced_strategy, kSegmentStrategies,
                    [&](Strategy strategy) { return CanRun(strategy, problem); });
  };
  if (const int64_t count = EntriesToJoin(batch); count > 1) {
    const SegmentProblem joined = WithJoinedShape(batch.first, count);
    const std::optional<Strategy> strategy = choose(joined);
    if (strategy && StrategyScratchBytes(*strategy, joined.shape) <= kJoinedScratchBytes) {
      return {strategy, true};
    }
  }
  return {choose(batch.first), false};
}

EntryPlan EntriesOf(const SegmentBatch& batch, Plan plan) {
  const SegmentShape& shape = batch.first.shape;
  const bool by_rows = plan.strategy == kGroupedRows || plan.strategy == kValueTable;
  const int64_t scattered = by_rows ? shape.rows : shape.Elements();
  const int64_t slot_bytes = shape.has_indices ? sizeof(int32_t) : shape.value_bytes;
  const int64_t bytes = shape.Elements() * shape.value_bytes + shape.Slots() * slot_bytes;
  const int64_t scratch_bytes =
      plan.joins_entries || shape.Slots() == 0
          ? 0
          : CleanOffsetsBytes(shape) + StrategyScratchBytes(*plan.strategy, shape);
  return {batch.size, scratch_bytes, UsefulThreads(batch.size * scattered, batch.size * bytes)};
}

}  // namespace

int64_t ScratchBytes(const SegmentBatch& batch) {
  const Plan plan = PlanFor(batch);
  return plan.strategy ? EntriesOf(batch, plan).ScratchBytes() : kDeclined;
}

void Run(const SegmentBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.first.shape;
  if (shape.Slots() == 0) return;
  const Plan plan = PlanFor(batch);
  const EntryPlan entries = EntriesOf(batch, plan);
  if (plan.joins_entries) {
    return entries.ForEachRange(scratch, threads, [&](Range some, char*, Threads within) {
      alignas(kCacheLine) char memory[kJoinedScratchBytes];
      ReduceJoined(batch, some, [&](const SegmentProblem& joined) {
        Reduce(*plan.strategy, joined, memory, within.AtMost(1));
      });
    });
  }
  entries.ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    Reduce(*plan.strategy, WithCleanOffsets(batch[entry], memory),
           memory + CleanOffsetsBytes(shape), within);
  });
}

std::string Describe(const SegmentBatch& batch) {
  const Plan plan = PlanFor(batch);
  return std::string(kSegmentStrategies[plan.strategy.value()]) +
         (plan.joins_entries ? ", on joined entries" : "");
}

}  // namespace segops::cpu
