// Chooses a strategy by shape, and runs it on each entry of a batch.
#include "segment_argmax_kernel.h"

#include "cpu/segment/grouped_rows.h"
#include "cpu/segment/id_blocks.h"
#include "cpu/segment/joined_entries.h"
#include "cpu/segment/key_table.h"
#include "cpu/segment/output_table.h"
#include "cpu/segment/row_table.h"
#include "cpu/segment/tiny.h"
#include "cpu/segment/value_table.h"

namespace segops::cpu {
namespace {

bool IsTiny(const SegmentShape& shape) {
  const int64_t lanes = (shape.segments + 1) * RoundUp(shape.width, kWidestVectorLanes);
  return !shape.has_offsets && !shape.has_take && shape.rows <= kMaxTinyRows &&
         lanes <= kMaxTinyLanes;
}

bool ValueTablePays(const SegmentProblem& problem) {
  const SegmentShape& shape = problem.shape;
  const bool splits_rows =
      (shape.mask_per_element && shape.width > 1) || (problem.ordering.skip_nan && shape.has_fill);
  if (shape.has_indices || splits_rows) return false;
  if (shape.width == 1) {
    const bool is_slow = problem.ordering.type.kind == Kind::kFloat && shape.value_bytes < 4;
    return shape.rows < (is_slow ? kMaxRowsPerHalfFloat : kMaxRowsPerSingleValue) * shape.segments;
  }
  const bool is_large = shape.Slots() * shape.value_bytes > kMaxWideValueTableBytes;
  return shape.width * shape.value_bytes <= (is_large ? kMaxLargeValueRowBytes : kMaxValueRowBytes);
}

bool RowTablePays(const SegmentShape& shape) {
  const bool key_table_skips =
      shape.width < kMinGroupedWidth && shape.Slots() <= kMaxSlotsForSkipping;
  if (shape.width == 1 || shape.width > kMaxRowTableWidth || key_table_skips) return false;
  const int64_t bytes = RowTableBytes(shape);
  return bytes <= kMaxRowTableBytes && TablesPaidFor(shape, bytes) > 1;
}

bool KeyTablePays(const SegmentShape& shape) {
  // Keys and slots count elements in 31 bits.
  const bool fits = shape.Elements() <= kMaxInt32 && shape.Slots() + shape.width <= kMaxInt32;
  return fits && (shape.width == 1 || !shape.has_take) &&
         shape.segments <= kMaxSegmentsPerRowForTable * shape.rows &&
         shape.Slots() * KeyBytes(shape) <= 2 * InputBytes(shape) + 4 * shape.Slots();
}

// A strategy that takes one batch entry at a time.
struct Reducer {
  int64_t (*scratch_bytes)(const SegmentShape&);
  void (*reduce)(const SegmentProblem&, char* scratch, Threads);
};

Reducer ReducerOf(Strategy strategy) {
  switch (strategy) {
    case Strategy::kValueTable:
      return {ValueTableScratchBytes, ReduceWithValueTable};
    case Strategy::kRowTable:
      return {RowTableScratchBytes, ReduceWithRowTable};
    case Strategy::kGroupedRows:
      return {GroupedRowsScratchBytes, ReduceWithGroupedRows};
    case Strategy::kKeyTable:
      return {KeyTableScratchBytes, ReduceWithKeyTable};
    default:
      return {OutputTableScratchBytes, ReduceWithOutputTable};
  }
}

EntryPlan PlanFor(const SegmentBatch& batch, Strategy strategy) {
  const SegmentShape& shape = batch.first.shape;
  const bool by_rows = strategy == Strategy::kGroupedRows || strategy == Strategy::kValueTable;
  const int64_t scattered = by_rows ? shape.rows : shape.Elements();
  const int64_t slot_bytes = shape.has_indices ? sizeof(int32_t) : shape.value_bytes;
  const int64_t bytes = shape.Elements() * shape.value_bytes + shape.Slots() * slot_bytes;
  const int64_t scratch_bytes =
      strategy == Strategy::kJoined || strategy == Strategy::kTiny || shape.Slots() == 0
          ? 0
          : CleanOffsetsBytes(shape) + ReducerOf(strategy).scratch_bytes(shape);
  return {batch.size, scratch_bytes, UsefulThreads(batch.size * scattered, batch.size * bytes)};
}

}  // namespace

Strategy ChooseStrategy(const SegmentBatch& batch) {
  const SegmentProblem& problem = batch.first;
  const SegmentShape& shape = problem.shape;
  if (shape.Elements() == 0 || shape.Slots() == 0 || shape.data_rows == 0)
    return Strategy::kOutputTable;
  if (JoiningPays(batch)) return Strategy::kJoined;
  if (!shape.ids_per_element) {
    if (IsTiny(shape)) return Strategy::kTiny;
    if (shape.has_offsets && shape.width > 1) return Strategy::kGroupedRows;
    if (ValueTablePays(problem)) return Strategy::kValueTable;
    if (RowTablePays(shape)) return Strategy::kRowTable;
    if (shape.width >= (shape.has_take ? 2 : kMinGroupedWidth)) return Strategy::kGroupedRows;
  }
  return KeyTablePays(shape) ? Strategy::kKeyTable : Strategy::kOutputTable;
}

int64_t ScratchBytes(const SegmentBatch& batch) {
  return PlanFor(batch, ChooseStrategy(batch)).ScratchBytes();
}

void Run(const SegmentBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.first.shape;
  if (shape.Slots() == 0) return;
  const Strategy strategy = ChooseStrategy(batch);
  const EntryPlan plan = PlanFor(batch, strategy);
  if (strategy == Strategy::kJoined) {
    return plan.ForEachRange(scratch, threads,
                             [&](Range entries, char*, Threads) { ReduceJoined(batch, entries); });
  }
  if (strategy == Strategy::kTiny) {
    const auto& loops = LoopsAt<TinyLoops>(LevelForRows(ScoreBytesPerRow(shape)));
    return plan.ForEachRange(scratch, threads,
                             [&](Range entries, char*, Threads) { loops.reduce(batch, entries); });
  }
  const auto reduce = ReducerOf(strategy).reduce;
  plan.ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    reduce(WithCleanOffsets(batch[entry], memory), memory + CleanOffsetsBytes(shape), within);
  });
}

}  // namespace segops::cpu
