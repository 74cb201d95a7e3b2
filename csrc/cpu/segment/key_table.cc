// Threads split the rows as far as the rows pay for a table each, and then split the slots.
#include "cpu/segment/key_table.h"

#include <cstring>

namespace segops::cpu {
namespace {

int64_t AllKeysBytes(const SegmentShape& shape) { return shape.Slots() * KeyBytes(shape); }

// With its spare slot, and padded so that no two threads write to one cache line.
int64_t TableBytes(const SegmentShape& shape, int64_t slots) {
  return RoundUp((slots + 1) * KeyBytes(shape), kCacheLine);
}

KeyTable EmptyTable(const SegmentShape& shape, char* memory, int64_t first_slot, int64_t slots) {
  std::memset(memory, 0, slots * KeyBytes(shape));
  std::memset(memory + slots * KeyBytes(shape), 0xff, KeyBytes(shape));
  // A range's filter pays from the start, by dropping the elements of the others.
  const int64_t warm_up =
      slots < shape.Slots() ? 0 : CeilDiv(slots * kFilterSelectivity, kTableBlock);
  return {memory, first_slot, slots, warm_up};
}

void ReduceSlots(const SegmentProblem& problem, int64_t first_slot, int64_t slots, char* scratch,
                 Threads threads) {
  const auto& loops = LoopsAt<KeyTableLoops>();
  const int64_t elements = problem.shape.Elements(), stride = TableBytes(problem.shape, slots);
  KeyTable tables[kMaxThreads];
  for (int64_t i = 0; i < threads.count(); ++i) tables[i].keys = nullptr;

  const int64_t used = threads.ForEachRange(
      elements, RoundUp(threads.ChunkOf(elements), kTableBlock),
      [&](int64_t begin, int64_t end, int64_t worker) {
        KeyTable table =
            tables[worker].keys != nullptr
                ? tables[worker]
                : EmptyTable(problem.shape, scratch + worker * stride, first_slot, slots);
        loops.fold(problem, begin, end, table);
        tables[worker] = table;
      });
  threads.AtMost(slots * used / kElementsPerThread)
      .ForEachRange(slots, kMergeBlock, [&](int64_t begin, int64_t end, int64_t) {
        loops.write(problem, tables[0], used, stride, begin, end);
      });
}

}  // namespace

int64_t KeyTableScratchBytes(const SegmentShape& shape) {
  // Splitting a table into ranges adds a spare slot and padding to each.
  return MaxTables(shape, AllKeysBytes(shape)) *
         (TableBytes(shape, shape.Slots()) + (MaxRanges(AllKeysBytes(shape)) - 1) * 2 * kCacheLine);
}

void ReduceWithKeyTable(const SegmentProblem& problem, char* scratch, Threads threads) {
  const SegmentShape& shape = problem.shape;
  if (threads.count() == 1) return ReduceSlots(problem, 0, shape.Slots(), scratch, threads);
  const Threads by_rows = threads.AtMost(MaxTables(shape, AllKeysBytes(shape)));
  const Threads by_slots = threads.Split(by_rows.count()).AtMost(MaxRanges(AllKeysBytes(shape)));
  const int64_t step = CeilDiv(shape.Slots(), by_slots.count());
  const int64_t range_bytes = by_rows.count() * TableBytes(shape, step);
  by_slots.ForEachRange(shape.Slots(), step, [&](int64_t begin, int64_t end, int64_t worker) {
    ReduceSlots(problem, begin, end - begin, scratch + worker * range_bytes, by_rows);
  });
}

}  // namespace segops::cpu
