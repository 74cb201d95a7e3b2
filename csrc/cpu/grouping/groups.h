// Rows in the order of their segments, and how to share the work on them evenly among threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/base.h"

namespace segops::cpu {

// A position is an index into the list of rows sorted by segment. Segment s has the positions
// [ends[s - 1], ends[s]). That holds for segment 0 too, so ends[-1] must be readable.
struct Groups {
  const int32_t* rows;  // The row at each position, or null if the rows were in order already.
  const int32_t* ends;

  SEGOPS_INLINE int64_t RowAt(int64_t position) const { return rows ? rows[position] : position; }
};

// Some consecutive segments, of which only the rows at `positions` count.
struct GroupSpan {
  Range segments, positions;

  SEGOPS_INLINE Range PositionsOf(Groups groups, int64_t segment) const {
    return {Max<int64_t>(groups.ends[segment - 1], positions.begin),
            Min<int64_t>(groups.ends[segment], positions.end)};
  }
};

// One task's share of the groups. It may start and end in the middle of a segment. Those partial
// segments are its head and its tail, and other chunks hold their remaining rows.
struct GroupChunk {
  GroupSpan head, whole, tail;  // Head and tail have at most one segment each.
};

// Cuts the groups into chunks of equal work. Reading a row counts as one step, and so does
// finishing a segment. One giant segment then spreads over threads as well as many empty ones do.
class GroupWalk {
 public:
  GroupWalk(Groups groups, int64_t segments) : ends_(groups.ends), segments_(segments) {}

  int64_t Steps() const { return ends_[segments_ - 1] - ends_[-1] + segments_; }

  GroupChunk Chunk(int64_t number, int64_t chunks) const {
    const Point from = After(Steps() * number / chunks),
                to = After(Steps() * (number + 1) / chunks);
    const Range positions = {from.position, to.position};
    const int64_t first_whole = from.segment + (number > 0 && from.segment < to.segment);
    return {{{from.segment, first_whole}, positions},
            {{first_whole, to.segment}, positions},
            {{to.segment, Min(to.segment + 1, segments_)}, positions}};
  }

 private:
  struct Point {
    int64_t segment, position;
  };

  Point After(int64_t steps) const {
    steps += ends_[-1];
    const int32_t* current = std::partition_point(
        ends_, ends_ + segments_, [&](const int32_t& end) { return end + (&end - ends_) < steps; });
    return {current - ends_, steps - (current - ends_)};
  }

  const int32_t* ends_;
  int64_t segments_;
};

// Completes the segments that span several chunks. The partial result of chunk n's head is called
// part 2n, and that of its tail is part 2n + 1. For each such segment, this calls join(first,
// later) to merge each later part, in order, into the segment's first part. It then calls
// finish(first, segment).
template <class Join, class Finish>
void JoinParts(const GroupWalk& walk, int64_t chunks, Join join, Finish finish) {
  int64_t first = -1, segment = -1;
  for (int64_t number = 0; number < chunks; ++number) {
    const GroupChunk chunk = walk.Chunk(number, chunks);
    for (const int64_t part : {2 * number, 2 * number + 1}) {
      const Range segments = (part % 2 == 0 ? chunk.head : chunk.tail).segments;
      if (segments.begin == segments.end) continue;
      if (segments.begin == segment) {
        join(first, part);
        continue;
      }
      if (first >= 0) finish(first, segment);
      first = part;
      segment = segments.begin;
    }
  }
  if (first >= 0) finish(first, segment);
}

}  // namespace segops::cpu
