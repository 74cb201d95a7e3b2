// Chooses a strategy by shape, and shares threads and scratch among a batch's entries.

#include "segment_argmax_kernel.h"

#include "cpu/segment/grouped_rows.h"
#include "cpu/segment/key_table.h"
#include "cpu/segment/output_table.h"
#include "cpu/segment/row_table.h"
#include "cpu/segment/tiny.h"

namespace segops::cpu {
namespace {

// Twice the input plus the output, with the narrowest ids and indices.
int64_t ScratchLimit(const SegmentShape& shape) {
  const int64_t ids = shape.ids_per_element ? shape.Elements() : shape.rows;
  return 2 * (shape.Elements() * shape.value_bytes + 4 * ids) + 4 * shape.Slots();
}

// A strategy that takes one batch entry at a time, with scratch.
struct Reducer {
  int64_t (*scratch_bytes)(const SegmentShape&);
  void (*reduce)(const SegmentProblem&, char* scratch, Threads);
};

Reducer ReducerOf(Strategy strategy) {
  if (strategy == Strategy::kKeyTable) return {KeyTableScratchBytes, ReduceWithKeyTable};
  if (strategy == Strategy::kRowTable) return {RowTableScratchBytes, ReduceWithRowTable};
  return {GroupedRowsScratchBytes, ReduceWithGroupedRows};
}

int64_t EntryScratchBytes(Strategy strategy, const SegmentShape& shape) {
  if (strategy == Strategy::kTiny || strategy == Strategy::kOutputTable) return 0;
  return RoundUp(ReducerOf(strategy).scratch_bytes(shape), kCacheLine);
}

bool RowTablePays(const SegmentShape& shape) {
  const bool key_table_skips =
      shape.width < kMinGroupedWidth && shape.Slots() <= kMaxSlotsForSkipping;
  if (shape.width == 1 || shape.width > kMaxRowTableWidth || key_table_skips) return false;
  const int64_t bytes = RowTableBytes(shape);
  return bytes <= kMaxRowTableBytes && TablesPaidFor(shape, bytes) > 1;
}

int64_t UsefulThreads(Strategy strategy, const SegmentShape& shape, int64_t batch) {
  const int64_t scattered = strategy == Strategy::kGroupedRows ? shape.rows : shape.Elements();
  const int64_t bytes = shape.Elements() * shape.value_bytes + 4 * shape.Slots();
  return Min(Max(batch * scattered / kElementsPerThread, batch * bytes / kBytesPerThread),
             kMaxThreads);
}

}  // namespace

Strategy ChooseStrategy(const SegmentShape& shape) {
  if (shape.Elements() == 0 || shape.Slots() == 0) return Strategy::kOutputTable;
  const int64_t lanes = (shape.segments + 1) * RoundUp(shape.width, kWidestVectorLanes);
  if (!shape.ids_per_element && shape.rows <= kMaxTinyRows && lanes <= kMaxTinyLanes)
    return Strategy::kTiny;
  if (!shape.ids_per_element && RowTablePays(shape)) return Strategy::kRowTable;
  if (!shape.ids_per_element && shape.width >= kMinGroupedWidth) return Strategy::kGroupedRows;
  // Keys and slots count elements in 31 bits.
  const bool fits = shape.Elements() <= kMaxInt32 && shape.Slots() + shape.width <= kMaxInt32;
  const bool pays = shape.segments <= kMaxSegmentsPerRowForTable * shape.rows &&
                    shape.Slots() * KeyBytes(shape) <= ScratchLimit(shape);
  return fits && pays ? Strategy::kKeyTable : Strategy::kOutputTable;
}

int64_t ScratchBytes(const SegmentBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  const Strategy strategy = ChooseStrategy(shape);
  const int64_t entry_bytes = EntryScratchBytes(strategy, shape);
  const int64_t at_once =
      Min(batch.size, Max<int64_t>(UsefulThreads(strategy, shape, batch.size), 1));
  // A cache line more, so that the start can be aligned.
  return entry_bytes * at_once == 0 ? 0 : entry_bytes * at_once + kCacheLine;
}

void Run(const SegmentBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.first.shape;
  if (shape.Slots() == 0) return;
  const Strategy strategy = ChooseStrategy(shape);
  const int64_t entry_bytes = EntryScratchBytes(strategy, shape);
  char* memory = static_cast<char*>(scratch);
  if (entry_bytes > 0) memory += -reinterpret_cast<uintptr_t>(scratch) % kCacheLine;

  threads = threads.AtMost(UsefulThreads(strategy, shape, batch.size));
  const Threads across = threads.AtMost(batch.size), within = threads.Split(across.count());
  across.ForEachRange(
      batch.size, across.ChunkOf(batch.size), [&](int64_t begin, int64_t end, int64_t worker) {
        if (strategy == Strategy::kTiny)
          return LoopsAt<TinyLoops>(LevelForRows(ScoreBytesPerRow(shape)))
              .reduce(batch, {begin, end});
        if (strategy == Strategy::kOutputTable)
          return ReduceWithOutputTable(batch, {begin, end}, within);
        for (int64_t entry = begin; entry < end; ++entry) {
          ReducerOf(strategy).reduce(batch[entry], memory + worker * entry_bytes, within);
        }
      });
}

}  // namespace segops::cpu
