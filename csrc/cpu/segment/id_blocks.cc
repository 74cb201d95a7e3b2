#include "cpu/segment/id_blocks.h"

namespace segops::cpu {

SegmentProblem WithCleanOffsets(SegmentProblem problem, char* scratch) {
  if (!problem.shape.has_offsets) return problem;
  int32_t* clean = reinterpret_cast<int32_t*>(scratch);
  const int64_t rows = problem.shape.rows, segments = problem.shape.segments;
  problem.ids.Visit([=](const auto* offsets) {
    int64_t highest = 0;
    for (int64_t i = 0; i <= segments; ++i) {
      clean[i] = highest = Max(highest, Min<int64_t>(offsets[i], rows));
    }
  });
  problem.ids = {clean, false};
  return problem;
}

}  // namespace segops::cpu
