// The inner loops, which loops.cc provides once per instruction set.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/nonzero_problem.h"
#include "common/segment_problem.h"
#include "cpu/thresholds.h"

namespace segops::cpu {

struct Range {
  int64_t begin, end;
};

// One thread's keys for the slots [first_slot, first_slot + slots), and a spare one after them.
// The index in a key counts elements, not rows.
struct KeyTable {
  void* keys;
  int64_t first_slot;
  int64_t slots;
  int64_t unfiltered_blocks;  // How many more blocks go without the filter.
};

// 64-bit values need keys of twice the width.
SEGOPS_INLINE int64_t KeyBytes(const SegmentShape& shape) {
  return shape.value_bytes == 8 ? 16 : 8;
}

// The bytes that a row's ranks fill in vectors.
SEGOPS_INLINE int64_t RankBytesPerRow(const SegmentShape& shape) {
  return shape.width * KeyBytes(shape) / 2;
}

// A rank and an index for each slot, with a spare segment, and rows padded to whole vectors.
SEGOPS_INLINE int64_t RowTableBytes(const SegmentShape& shape) {
  const int64_t bytes = RankBytesPerRow(shape);
  const int64_t padded = RoundUp(bytes, bytes <= kShortRowBytes ? kShortRowBytes : kCacheLine);
  return (shape.segments + 1) * 2 * padded;
}

// Row numbers sorted by segment: segment s has rows[ends[s - 1]] up to before rows[ends[s]].
struct Groups {
  const int32_t* rows;
  const int32_t* ends;
};

// A point in the walk through all groups: the current segment, and a position in `rows`.
struct GroupCursor {
  int64_t segment;
  int64_t position;
};

struct Loops {
  const char* name;
  int64_t vector_bytes;

  // Reduces whole batch entries of a few elements each.
  void (*reduce_tiny)(const SegmentBatch&, Range entries);
  // Computes a part of the output of some batch entries, without scratch.
  void (*reduce_in_place)(const SegmentBatch&, Range entries, Range segments, Range columns);
  // Offers the elements [begin, end), which follow all that `table` has seen.
  void (*fold_into_table)(const SegmentProblem&, int64_t begin, int64_t end, KeyTable& table);
  // Merges `count` tables, `stride` bytes apart, and writes the results of their slots [begin,
  // end).
  void (*write_tables)(const SegmentProblem&, const KeyTable& first, int64_t count, int64_t stride,
                       int64_t begin, int64_t end);
  // Offers `rows`, which follow all that `table` has seen. A new table is cleared first.
  void (*fold_into_row_table)(const SegmentProblem&, Range rows, void* table, bool is_new);
  // Merges `count` consecutive row tables, and writes the results of `segments`.
  void (*write_row_tables)(const SegmentProblem&, char* tables, int64_t count, Range segments);
  // The segment of each of `count` rows, or the number of segments for a dropped one.
  void (*segments_of_rows)(const SegmentProblem&, int64_t first, int64_t count, int32_t* segments);
  // Reduces one tile of columns. Writes the results of the segments that end in [begin, end), and
  // the winners so far of the one that goes on to `unfinished`.
  void (*reduce_groups)(const SegmentProblem&, Groups, GroupCursor begin, GroupCursor end,
                        int64_t first_column, int32_t* unfinished);

  // Searches whole batch entries of a few elements each.
  void (*search_tiny)(const NonzeroProblem&, Range entries);
  // Sets a bit in `words` for each nonzero of `count` elements, and returns how many there are.
  int64_t (*mark_nonzeros)(const NonzeroProblem&, int64_t entry, int64_t first, int64_t count,
                           uint64_t* words);
  // Writes the coordinates of those `hits` nonzeros from `position` on, as far as they fit.
  void (*write_nonzeros)(const NonzeroProblem&, int64_t entry, int64_t first, int64_t count,
                         const uint64_t* words, int64_t hits, int64_t position);
};

// Those that this CPU can run, slowest first.
const std::vector<const Loops*>& SupportedLoops();
// The fastest, unless UseLoops chose another.
const Loops& ActiveLoops();
// The active ones, or a lower level if its vectors fit such short rows better.
const Loops& LoopsForRows(const SegmentShape& shape);
// Throws std::invalid_argument unless `name` is supported.
void UseLoops(const std::string& name);

}  // namespace segops::cpu
