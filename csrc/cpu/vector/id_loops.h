// Turns ids of any width and layout into int32, a block at a time, so that the loops that reduce
// need only one form. Whatever is out of range in the result is to be dropped.
#pragma once

#include "common/segment_problem.h"
#include "cpu/thresholds.h"
#include "cpu/vector/simd.h"

namespace segops::cpu {
namespace {

const int32_t* NarrowIds(const SegmentProblem& problem, int64_t first, int64_t count,
                         int32_t* buffer) {
  if (!problem.ids.is_64bit && !problem.clip_ids) {
    return static_cast<const int32_t*>(problem.ids.data) + first;
  }
  // A copy, which stores to `buffer` cannot alias.
  const SegmentProblem local = problem;
  local.ids.Visit([&](const auto* ids) {
    for (int64_t i = 0; i < count; ++i) buffer[i] = local.SegmentOf(ids[first + i]);
  });
  return buffer;
}

void SegmentsOfRows(const SegmentProblem& problem, int64_t first, int64_t count,
                    int32_t* segments) {
  const int32_t* ids = NarrowIds(problem, first, count, segments);
  const uint32_t dropped = problem.shape.segments;
  for (int64_t i = 0; i < count; ++i) segments[i] = Min<uint32_t>(ids[i], dropped);
  if (problem.mask == nullptr || problem.mask_per_element) return;
  const uint8_t* mask = problem.mask + first;
  for (int64_t i = 0; i < count; ++i) segments[i] = mask[i] ? segments[i] : dropped;
}

struct SlotBuffer {
  // Rows are written as whole vectors, which may start before a block and end after it.
  static constexpr int64_t kMargin = RoundUp(kMinGroupedWidth, kLanes<int32_t>);
  alignas(kCacheLine) int32_t slots[kMargin + kTableBlock + kMargin];
  alignas(kCacheLine) int32_t segments[kTableBlock];
};

// The table slot, segment * width + column, of each of `count` elements.
const int32_t* SlotsOfElements(const SegmentProblem& problem, int64_t first, int64_t count,
                               SlotBuffer& buffer) {
  const uint32_t width = problem.shape.width, segments = problem.shape.segments;
  if (width == 1) return NarrowIds(problem, first, count, buffer.segments);

  int32_t* slots = buffer.slots + SlotBuffer::kMargin;
  const uint32_t first_column = first % width;
  if (problem.shape.ids_per_element) {
    const int32_t* ids = NarrowIds(problem, first, count, buffer.segments);
    const OffsetDivider rows(first_column, width);
    for (int32_t i = 0; i < static_cast<int32_t>(count); ++i) {
      const uint32_t column = first_column + i - rows.Quotient(i) * width;
      slots[i] = Min<uint32_t>(ids[i], segments) * width + column;
    }
    return slots;
  }
  const int64_t rows = CeilDiv(first_column + count, width);
  SegmentsOfRows(problem, first / width, rows, buffer.segments);
  int32_t* row_slots = slots - first_column;
  for (int64_t row = 0; row < rows; ++row, row_slots += width) {
    const uint32_t slot = buffer.segments[row] * width;
    for (uint32_t column = 0; column < SlotBuffer::kMargin; column += kLanes<uint32_t>) {
      Store(row_slots + column, Iota<uint32_t>() + (slot + column));
    }
  }
  return slots;
}

}  // namespace
}  // namespace segops::cpu
