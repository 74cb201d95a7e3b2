// How the strategies size their vectors and tables.
#pragma once

#include <cstdint>

#include "cpu/entries.h"
#include "cpu/levels.h"
#include "cpu/segment/thresholds.h"
#include "segment/problem.h"

namespace segops::cpu {

// 64-bit values need keys of twice the width.
inline constexpr int64_t kMaxKeyBytes = 16;
SEGOPS_INLINE int64_t KeyBytes(const SegmentShape& shape) {
  return shape.value_bytes == 8 ? kMaxKeyBytes : kMaxKeyBytes / 2;
}

// The bytes that a row's scores fill in vectors.
SEGOPS_INLINE int64_t ScoreBytesPerRow(const SegmentShape& shape) {
  return shape.width * KeyBytes(shape) / 2;
}

// The active level, or a lower one if its vectors fit such short rows better.
inline Level LevelForRows(int64_t row_bytes) {
  static_assert(kShortRowBytes == 32, "that is the vector of AVX2");
  return row_bytes <= kShortRowBytes ? Min(ActiveLevel(), Level::kAvx2) : ActiveLevel();
}

// With the narrowest ids. Rows that are taken do not count, since they are never built.
inline int64_t InputBytes(const SegmentShape& shape) {
  const int64_t ids = shape.ids_per_element ? shape.Elements() : shape.rows;
  return 4 * ids + (shape.has_take ? 4 * shape.rows : shape.Elements() * shape.value_bytes);
}

// Into how many ranges of slots, each with a thread, it pays to split a table.
inline int64_t MaxRanges(int64_t table_bytes, int64_t min_range_bytes = kMinRangeBytes) {
  return Clamp(table_bytes / min_range_bytes, 1, kMaxRanges);
}

// How many threads can have a table of `table_bytes` each, in time and in memory.
inline int64_t TablesPaidFor(const SegmentShape& shape, int64_t table_bytes) {
  return Min(shape.rows / (kRowsPerSegmentPerTable * shape.segments),
             2 * InputBytes(shape) / table_bytes);
}

// As many of those as have enough elements to be worth a thread, and at least one.
inline int64_t MaxTables(const SegmentShape& shape, int64_t table_bytes) {
  const int64_t worth_a_thread = shape.Elements() / kElementsPerThread;
  return Clamp(Min(TablesPaidFor(shape, table_bytes), worth_a_thread), 1, kMaxThreads);
}

// How many threads can count rows by segment, each in a table of its own.
inline int64_t MaxCounterTables(const SegmentShape& shape) {
  const int64_t paid_for = shape.rows / (kRowsPerSegmentPerTable * (shape.segments + 1));
  return Clamp(Min(paid_for, shape.rows / kElementsPerThread), 1, kMaxThreads);
}

}  // namespace segops::cpu
