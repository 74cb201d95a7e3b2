// Threads split the rows, as far as the rows pay for a table each.
#include <utility>

#include "cpu/loops.h"
#include "cpu/strategies.h"
#include "cpu/thresholds.h"

namespace segops::cpu {
namespace {

int64_t MaxTables(const SegmentShape& shape) {
  const int64_t paid_for = TablesPaidFor(shape, RowTableBytes(shape));
  return Clamp(Min(paid_for, shape.Elements() / kElementsPerThread), 1, kMaxThreads);
}

}  // namespace

int64_t RowTableScratchBytes(const SegmentShape& shape) {
  return MaxTables(shape) * RowTableBytes(shape);
}

void ReduceWithRowTable(const SegmentProblem& problem, char* scratch, Threads threads) {
  const Loops& loops = LoopsForRows(problem.shape);
  const SegmentShape& shape = problem.shape;
  threads = threads.AtMost(MaxTables(shape));
  bool has_table[kMaxThreads] = {};
  const int64_t tables = threads.ForEachRange(
      shape.rows, threads.ChunkOf(shape.rows), [&](int64_t begin, int64_t end, int64_t worker) {
        loops.fold_into_row_table(problem, {begin, end}, scratch + worker * RowTableBytes(shape),
                                  !std::exchange(has_table[worker], true));
      });
  threads.AtMost(shape.Slots() * tables / kElementsPerThread)
      .ForEachRange(shape.segments, CeilDiv(kMergeBlock, shape.width),
                    [&](int64_t begin, int64_t end, int64_t) {
                      loops.write_row_tables(problem, scratch, tables, {begin, end});
                    });
}

}  // namespace segops::cpu
