// Threads split the rows, as far as the rows pay for a table each.
#include "cpu/segment/row_table.h"

#include <utility>

namespace segops::cpu {

int64_t RowTableScratchBytes(const SegmentShape& shape) {
  const int64_t table_bytes = RowTableBytes(shape);
  return MaxTables(shape, table_bytes) * table_bytes;
}

void ReduceWithRowTable(const SegmentProblem& problem, char* scratch, Threads threads) {
  const auto& loops = LoopsAt<RowTableLoops>(LevelForRows(ScoreBytesPerRow(problem.shape)));
  const SegmentShape& shape = problem.shape;
  const int64_t table_bytes = RowTableBytes(shape);
  threads = threads.AtMost(MaxTables(shape, table_bytes));
  bool has_table[kMaxThreads] = {};
  const int64_t tables = threads.ForEachRange(
      shape.rows, threads.ChunkOf(shape.rows), [&](int64_t begin, int64_t end, int64_t worker) {
        loops.fold(problem, {begin, end}, scratch + worker * table_bytes,
                   !std::exchange(has_table[worker], true));
      });
  threads.AtMost(shape.Slots() * tables / kElementsPerThread)
      .ForEachRange(shape.segments, CeilDiv(kMergeBlock, shape.width),
                    [&](int64_t begin, int64_t end, int64_t) {
                      loops.write(problem, scratch, tables, {begin, end});
                    });
}

}  // namespace segops::cpu
