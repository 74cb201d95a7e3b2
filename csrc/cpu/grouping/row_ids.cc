#include "cpu/grouping/row_ids.h"

namespace segops::cpu {
namespace {

// Checking first is cheaper than always cleaning: the check vectorises and writes nothing, while
// cleaning needs a running maximum, which does not vectorise.
bool OffsetsAreClean(const Grouping& grouping) {
  if (grouping.offsets.is_64bit) return false;
  const int32_t* offsets = static_cast<const int32_t*>(grouping.offsets.data);
  int32_t falls = 0;
  for (int64_t i = 0; i < grouping.segments; ++i) falls |= offsets[i] > offsets[i + 1];
  return !falls && offsets[0] >= 0 && offsets[grouping.segments] <= grouping.rows;
}

}  // namespace

void CleanOffsets(Grouping& grouping, char* scratch) {
  if (!grouping.has_offsets || OffsetsAreClean(grouping)) return;
  int32_t* clean = reinterpret_cast<int32_t*>(scratch);
  const int64_t rows = grouping.rows, segments = grouping.segments;
  grouping.offsets.Visit([=](const auto* offsets) {
    int64_t highest = 0;
    for (int64_t i = 0; i <= segments; ++i) {
      clean[i] = highest = Max(highest, Min<int64_t>(offsets[i], rows));
    }
  });
  grouping.offsets = {clean, false};
}

}  // namespace segops::cpu
