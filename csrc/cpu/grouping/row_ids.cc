#include "cpu/grouping/row_ids.h"

namespace segops::cpu {
namespace {

// Checking first is cheaper than always cleaning: the check vectorises and writes nothing, while
// cleaning needs a running maximum, which does not vectorise.
bool OffsetsAreClean(const Grouping& grouping) {
  if (grouping.offsets.is_64bit || grouping.are_lengths) return false;
  const int32_t* offsets = static_cast<const int32_t*>(grouping.offsets.data);
  int32_t falls = 0;
  for (int64_t i = 0; i < grouping.segments; ++i) falls |= offsets[i] > offsets[i + 1];
  return !falls && offsets[0] >= 0 && offsets[grouping.segments] <= grouping.rows;
}

}  // namespace

void CleanOffsets(Grouping& grouping, char* scratch) {
  int32_t* clean = reinterpret_cast<int32_t*>(scratch);
  if (grouping.lists_to_expand > 0) {
    LoopsAt<RowIdLoops>().expand_lists(grouping, clean);
    grouping.ids = {clean, false};
  }
  if (!grouping.has_offsets || OffsetsAreClean(grouping)) return;
  const int64_t rows = grouping.rows, segments = grouping.segments;
  grouping.offsets.Visit([=, are_lengths = grouping.are_lengths](const auto* given) {
    int64_t end = clean[0] = are_lengths ? 0 : Clamp(given[0], 0, rows);
    if (are_lengths) {
      // No length adds more than the rows, so the sum cannot overflow.
      for (int64_t i = 0; i < segments; ++i)
        clean[i + 1] = Min(end += Clamp(given[i], 0, rows), rows);
    } else {
      for (int64_t i = 1; i <= segments; ++i)
        clean[i] = end = Max(end, Min<int64_t>(given[i], rows));
    }
  });
  grouping.offsets = {clean, false};
}

}  // namespace segops::cpu
