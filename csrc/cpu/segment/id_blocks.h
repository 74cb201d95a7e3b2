// Turns ids or offsets, masks and `take` into int32, a block of rows at a time, so that the loops
// that reduce need only one form of each.
#pragma once

#include <cstdint>

#include "cpu/levels.h"
#include "cpu/tuning.h"
#include "segment/problem.h"

namespace segops::cpu {

// Offsets must have been through WithCleanOffsets.
struct IdLoops {
  // `count` ids from `first` on, in `buffer` or where they are. Any out of range is to be dropped.
  const int32_t* (*narrow_ids)(const SegmentProblem&, int64_t first, int64_t count,
                               int32_t* buffer);
  // The segment of each of `count` rows, or the number of segments for one that takes no part.
  void (*segments_of_rows)(const SegmentProblem&, int64_t first, int64_t count, int32_t* segments);
  // The row of the data for each of them. One that takes no part gets row 0.
  void (*sources_of_rows)(const SegmentProblem&, int64_t first, int64_t count, int32_t* sources);
  // Returns whether the segments of `rows` rise from segments.begin to segments.end. If so, it has
  // written where those before segments.end end.
  bool (*find_ends)(const SegmentProblem&, Range rows, Range segments, int32_t* ends);
};

SEGOPS_INLINE int64_t CleanOffsetsBytes(const SegmentShape& shape) {
  return shape.has_offsets ? RoundUp((shape.segments + 1) * sizeof(int32_t), kCacheLine) : 0;
}

// `problem` with its offsets, if any, in `scratch`: as int32, within the rows, and never falling.
SegmentProblem WithCleanOffsets(SegmentProblem problem, char* scratch);

}  // namespace segops::cpu
