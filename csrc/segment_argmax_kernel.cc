// Chooses a strategy by shape, and runs it on each entry of a batch. docs/design.md names the job
// that each strategy is there for.
#include "cpu/extremum/strategies.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"

namespace segops::cpu {
namespace {

// In the order of kExtremumStrategies.
enum Strategy { kKeyTable, kRowTable, kValueTable, kGroupedRows, kOutputTable };

bool CanRun(Strategy strategy, const ExtremumProblem& problem) {
  if (problem.Elements() == 0 || problem.Slots() == 0 || problem.grouping.data_rows == 0) {
    return strategy == kOutputTable;
  }
  if (problem.heads > 0 && strategy != kGroupedRows) return false;
  if (strategy == kOutputTable) return true;
  if (strategy == kKeyTable) return KeyTableCanRun(problem);
  if (strategy == kRowTable) return RowTableCanRun(problem);
  if (strategy == kValueTable) return ValueTableCanRun(problem);
  return !problem.grouping.ids_per_element;
}

bool KeysFilterBetter(const ExtremumProblem& problem) {
  const bool is_half = problem.ordering.type.kind == Kind::kFloat && problem.ValueBytes() == 2;
  // Offsets make runs of equal ids, which the key table reduces in registers.
  const int64_t min_rows = is_half                        ? kMinHalfFloatsToFilter
                           : problem.grouping.has_offsets ? kMinRunLength
                                                          : kMinRowsToFilter;
  return problem.width == 1 && problem.grouping.rows >= min_rows * problem.grouping.segments;
}

bool RowTablePays(const ExtremumProblem& problem) {
  // With so few slots, the key table skips most blocks of narrow rows without reading their ids.
  if (problem.width < kMinGroupedWidth && problem.Slots() <= kMaxSlotsForSkipping) return false;
  // Threads cannot share a row table. So if there is enough work for two threads, there must also
  // be enough rows to repay two tables.
  const int64_t min_tables = problem.Elements() < 2 * kElementsPerThread ? 1 : 2;
  const TableKind kind = RowTableKind(problem);
  return problem.width > 1 && problem.grouping.segments * kind.segment_bytes <= kMaxRowTableBytes &&
         TablesPaidFor(problem, kind) >= min_tables;
}

bool KeyTablePays(const ExtremumProblem& problem) {
  const int64_t index_bytes = problem.indices.is_64bit ? 8 : 4;
  const int64_t slot_bytes = problem.has_indices ? index_bytes : problem.ValueBytes();
  const int64_t table_bytes = problem.grouping.segments * KeyTableKind(problem).segment_bytes;
  // The second condition keeps the documented limit on scratch.
  return problem.grouping.segments <= kMaxSegmentsPerRowForKeys * problem.grouping.rows &&
         table_bytes <= 2 * (problem.InputBytes() + problem.Slots() * slot_bytes);
}

Strategy Fastest(const ExtremumProblem& problem) {
  const auto can_run = [&](Strategy strategy) { return CanRun(strategy, problem); };
  if (problem.heads > 0 && can_run(kGroupedRows)) return kGroupedRows;
  // Offsets need no sort, so grouping wins as soon as a segment has enough elements to repay the
  // steps that it takes to start and finish one.
  if (problem.grouping.has_offsets && problem.width > 1 && can_run(kGroupedRows) &&
      problem.grouping.rows >= kMinRunLength * problem.grouping.segments) {
    return kGroupedRows;
  }
  if (can_run(kValueTable) && !KeysFilterBetter(problem)) return kValueTable;
  if (can_run(kRowTable) && RowTablePays(problem)) return kRowTable;
  const bool is_narrow = problem.width < kMinGroupedWidth && can_run(kKeyTable);
  if (can_run(kGroupedRows) && !is_narrow) return kGroupedRows;
  return can_run(kKeyTable) && KeyTablePays(problem) ? kKeyTable : kOutputTable;
}

TableKind TableKindOf(Strategy strategy, const ExtremumProblem& problem) {
  if (strategy == kKeyTable) return KeyTableKind(problem);
  return strategy == kRowTable ? RowTableKind(problem) : ValueTableKind(problem);
}

int64_t StrategyScratchBytes(Strategy strategy, const ExtremumProblem& problem) {
  if (strategy == kGroupedRows) return GroupedRowsScratchBytes(problem);
  if (strategy == kOutputTable) return OutputTableScratchBytes(problem);
  return TableScratchBytes(problem, TableKindOf(strategy, problem));
}

// Scratch starts on a cache line.
void Reduce(Strategy strategy, const ExtremumProblem& problem, char* scratch, Threads threads) {
  if (strategy == kGroupedRows) return ReduceWithGroupedRows(problem, scratch, threads);
  if (strategy == kOutputTable) return ReduceWithOutputTable(problem, scratch, threads);
  ReduceInTables(problem, TableKindOf(strategy, problem), scratch, threads);
}

std::optional<Strategy> Choose(const ExtremumBatch& batch) {
  return ForcedOr(Fastest(batch.first), batch.forced_strategy, kExtremumStrategies,
                  [&](Strategy strategy) { return CanRun(strategy, batch.first); });
}

EntryPlan PlanFor(const ExtremumBatch& batch, Strategy strategy) {
  const ExtremumProblem& first = batch.first;
  const bool by_rows = strategy == kGroupedRows || strategy == kValueTable;
  const int64_t scattered = by_rows ? first.grouping.rows : first.Elements();
  const int64_t slot_bytes = first.has_indices ? sizeof(int32_t) : first.ValueBytes();
  const int64_t bytes = first.Elements() * first.ValueBytes() + first.Slots() * slot_bytes;
  const int64_t scratch_bytes = first.Slots() == 0 ? 0
                                                   : CleanOffsetsBytes(first.grouping) +
                                                         StrategyScratchBytes(strategy, first);
  return {batch.size, scratch_bytes, UsefulThreads(batch.size * scattered, batch.size * bytes)};
}

}  // namespace

int64_t ScratchBytes(const ExtremumBatch& batch) {
  const std::optional<Strategy> strategy = Choose(batch);
  return strategy ? PlanFor(batch, *strategy).ScratchBytes() : kDeclined;
}

void Run(const ExtremumBatch& batch, void* scratch, Threads threads) {
  if (batch.first.Slots() == 0) return;
  const Strategy strategy = *Choose(batch);
  PlanFor(batch, strategy)
      .ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
        Reduce(strategy, WithCleanOffsets(batch[entry], memory),
               memory + CleanOffsetsBytes(batch.first.grouping), within);
      });
}

std::string Describe(const ExtremumBatch& batch) {
  return std::string(kExtremumStrategies[Choose(batch).value()]);
}

}  // namespace segops::cpu
