// Each thread owns a part of the output.
#include "cpu/extremum/output_table.h"

#include "cpu/extremum/thresholds.h"

namespace segops::cpu {

int64_t OutputTableScratchBytes(const SegmentShape& shape) {
  return shape.has_indices ? 0 : shape.Slots() * sizeof(int32_t);
}

void ReduceWithOutputTable(const SegmentProblem& given, char* scratch, Threads threads) {
  SegmentProblem problem = given;
  const SegmentShape& shape = problem.shape;
  if (!shape.has_indices) problem.indices = {scratch, false};
  const auto& loops = LoopsAt<OutputTableLoops>();
  // Threads that split the segments must each read all the ids, so columns are split first.
  const int64_t column_parts = Clamp(shape.width / kCacheLine, 1, threads.count());
  const int64_t segment_parts = Min(threads.count() / column_parts, kMaxRanges);
  threads.ForEach(column_parts * segment_parts, [&](int64_t part, int64_t) {
    loops.reduce(problem, ShareOf(shape.segments, part / column_parts, segment_parts),
                 ShareOf(shape.width, part % column_parts, column_parts));
  });
}

}  // namespace segops::cpu
