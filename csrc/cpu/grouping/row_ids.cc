#include "cpu/grouping/row_ids.h"

namespace segops::cpu {
namespace {

// Checking first is cheaper than always cleaning: the check vectorises and writes nothing, while
// cleaning needs a running maximum, which does not vectorise.
bool OffsetsAreClean(const SegmentProblem& problem) {
  if (problem.ids.is_64bit) return false;
  const int32_t* offsets = static_cast<const int32_t*>(problem.ids.data);
  int32_t falls = 0;
  for (int64_t i = 0; i < problem.shape.segments; ++i) falls |= offsets[i] > offsets[i + 1];
  return !falls && offsets[0] >= 0 && offsets[problem.shape.segments] <= problem.shape.rows;
}

}  // namespace

SegmentProblem WithCleanOffsets(SegmentProblem problem, char* scratch) {
  if (!problem.shape.has_offsets || OffsetsAreClean(problem)) return problem;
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
