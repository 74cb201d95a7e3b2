// Threads split the rows as far as the rows pay for a table each, and then split the segments. A
// table has no indices to break ties with, so each takes consecutive rows, and they merge in order.
#include "cpu/segment/value_table.h"

#include <algorithm>

#include "cpu/segment/sizing.h"

namespace segops::cpu {
namespace {

int64_t ValuesBytes(const SegmentShape& shape) {
  return RoundUp(shape.Slots() * shape.value_bytes, kCacheLine);
}

int64_t TableBytes(const SegmentShape& shape) {
  return ValuesBytes(shape) + RoundUp(shape.segments, kCacheLine);
}

void FillEmpty(const SegmentProblem& problem, Range segments, const uint8_t* is_used) {
  VisitBits(problem.shape.value_bytes, [&]<class Bits>(Bits) {
    Bits* const values = static_cast<Bits*>(problem.values);
    const Bits empty = problem.empty_value;
    const int64_t width = problem.shape.width;
    for (int64_t s = segments.begin; s < segments.end; ++s) {
      if (width == 1) {
        values[s] = is_used[s] ? values[s] : empty;
      } else if (!is_used[s]) {
        std::fill_n(values + s * width, width, empty);
      }
    }
  });
}

}  // namespace

int64_t ValueTableScratchBytes(const SegmentShape& shape) {
  return MaxTables(shape, TableBytes(shape)) * TableBytes(shape) - ValuesBytes(shape);
}

void ReduceWithValueTable(const SegmentProblem& problem, char* scratch, Threads threads) {
  const SegmentShape& shape = problem.shape;
  const auto& loops = LoopsAt<ValueTableLoops>();
  const bool has_fill = problem.empty_value != problem.ordering.WorstBits();
  const auto table = [&](int64_t number) -> ValueTable {
    char* is_used = scratch + number * TableBytes(shape);
    return {number == 0 ? problem.values : is_used - ValuesBytes(shape),
            has_fill ? reinterpret_cast<uint8_t*>(is_used) : nullptr};
  };

  const int64_t tables = threads.AtMost(MaxTables(shape, TableBytes(shape))).count();
  const bool is_mostly_clearing = shape.segments >= kSegmentsPerRowToRepayList * shape.rows;
  const int64_t range_bytes =
      NeedsNoList(problem) && !is_mostly_clearing ? kMinRangeBytesToRepayList : kMinRangeBytes;
  const int64_t ranges =
      threads.Split(tables).AtMost(MaxRanges(ValuesBytes(shape), range_bytes)).count();
  threads.ForEach(tables * ranges, [&](int64_t task, int64_t) {
    const Range segments = ShareOf(shape.segments, task % ranges, ranges);
    loops.fold(problem, ShareOf(shape.rows, task / ranges, tables), segments, table(task / ranges));
    if (has_fill && tables == 1) FillEmpty(problem, segments, table(0).is_used);
  });
  if (tables == 1) return;
  threads.AtMost(tables * ValuesBytes(shape) / kBytesPerThread)
      .ForEachRange(shape.segments, CeilDiv(kMergeBlock, shape.width),
                    [&](int64_t begin, int64_t end, int64_t) {
                      for (int64_t later = 1; later < tables; ++later)
                        loops.merge(problem, {begin, end}, table(0), table(later));
                      if (has_fill) FillEmpty(problem, {begin, end}, table(0).is_used);
                    });
}

}  // namespace segops::cpu
