// Rows in the order of their segments, and how to share the work on them evenly among threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>

#include "common/base.h"
#include "cpu/grouping/thresholds.h"
#include "cpu/threads.h"
#include "grouping/grouping.h"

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

  // Calls body(number, chunk) for some `numbers` of that many `chunks`.
  template <class Body>
  void ForEachChunk(Range numbers, int64_t chunks, const Body& body) const {
    Point from = After({0, ends_[-1]}, Steps() * numbers.begin / chunks);
    for (int64_t number = numbers.begin; number < numbers.end; ++number) {
      const Point to = After(from, Steps() * (number + 1) / chunks);
      const Range positions = {from.position, to.position};
      const int64_t first_whole = from.segment + (number > 0 && from.segment < to.segment);
      body(number, GroupChunk{{{from.segment, first_whole}, positions},
                              {{first_whole, to.segment}, positions},
                              {{to.segment, Min(to.segment + 1, segments_)}, positions}});
      from = to;
    }
  }

  GroupChunk Chunk(int64_t number, int64_t chunks) const {
    GroupChunk found;
    ForEachChunk({number, number + 1}, chunks,
                 [&](int64_t, const GroupChunk& chunk) { found = chunk; });
    return found;
  }

 private:
  struct Point {
    int64_t segment, position;
  };

  // The point after `steps` steps from the start. Each step finishes at most one segment, so an
  // `earlier` point narrows the search. That has no branches, which would often be mispredicted.
  Point After(Point earlier, int64_t steps) const {
    steps += ends_[-1];
    int64_t segment = earlier.segment;
    for (int64_t left = Min(steps - earlier.position, segments_) - segment; left > 0; left /= 2) {
      const int64_t middle = segment + (left - 1) / 2;
      segment += -int64_t{ends_[middle] + middle < steps} & (left + 1) / 2;
    }
    return {segment, steps - segment};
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
  walk.ForEachChunk({0, chunks}, chunks, [&](int64_t number, const GroupChunk& chunk) {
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
  });
  if (first >= 0) finish(first, segment);
}

// Groups rows by segment. Offsets are used as they are. Ids take a stable counting sort of the row
// numbers, which leaves out the rows that take no part.

// How many threads can count rows by segment, each in a table of its own.
int64_t MaxCounterTables(const Grouping& grouping);

// The scratch for GroupRows, in whole cache lines. The size from RowSortScratchBytesUpTo is also
// enough for any problem with fewer rows or segments.
int64_t RowSortScratchBytes(const Grouping& grouping);
int64_t RowSortScratchBytesUpTo(int64_t rows, int64_t segments);
// The finished groups occupy only this many bytes at the start of the scratch, so the caller can
// reuse the rest.
int64_t GroupsBytes(const Grouping& grouping);

// The result points into `scratch`, or into the offsets, which must be clean.
Groups GroupRows(const Grouping& grouping, char* scratch, Threads threads);
// Returns the groups if the rows need no sort, and otherwise nothing. It needs room only for the
// ends of the segments, which RowSortScratchBytesUpTo(0, segments) gives.
std::optional<Groups> GroupsIfInOrder(const Grouping& grouping, char* scratch, Threads threads);

// A backward pass moves values from the segments to the rows of the data. That is a forward pass
// over the transposed grouping, which has a segment for each row of the data, and whose `take`
// points at the original segments.

// The scratch for GroupBySource, in whole cache lines.
int64_t BySourceScratchBytes(const Grouping& grouping);

struct BySource {
  Grouping transposed;
  Groups groups;  // Those of `transposed`.
  // Each row's original segment, which is out of range if the row takes no part.
  const int32_t* segments;
};

// The offsets of `grouping` must be clean. The result points into `scratch`.
BySource GroupBySource(const Grouping& grouping, char* scratch, Threads threads);

// Adds up groups of rows on several threads. The rows are cut into short chunks, whose sums are
// joined in double precision, so that a long group loses no more accuracy than a short one.

// Where a float sum is split decides how it rounds. So the number of chunks follows from the shape
// alone.
inline int64_t ChunksOfSums(int64_t rows, int64_t segments) {
  return CeilDiv(rows + segments, kRowsPerChunkOfSums);
}

// The scratch for the segments that span several chunks: one total, and two parts for each chunk.
inline int64_t PartialSumsBytes(int64_t rows, int64_t segments, int64_t width, int64_t sum_bytes) {
  const int64_t chunks = ChunksOfSums(rows, segments);
  return chunks <= 1 ? 0 : width * (sizeof(double) + 2 * chunks * sum_bytes);
}

// Fills sums[segments, width]. `add_up(span, to)` must write a row of sums for each segment of the
// span, which has at most kRowsPerChunkOfSums rows.
template <class Sum, class AddUp>
void AddUpGroups(const Grouping& grouping, Groups groups, int64_t width, Sum* sums, char* scratch,
                 Threads threads, const AddUp& add_up) {
  const GroupWalk walk(groups, grouping.segments);
  const int64_t chunks = ChunksOfSums(grouping.rows, grouping.segments);
  if (chunks == 1) return add_up(walk.Chunk(0, 1).whole, sums);

  using Total = std::conditional_t<std::is_integral_v<Sum>, uint64_t, double>;
  Total* const total = reinterpret_cast<Total*>(scratch);
  Sum* const parts = reinterpret_cast<Sum*>(total + width);
  threads.ForEachRange(chunks, threads.ChunkOf(chunks), [&](int64_t begin, int64_t end, int64_t) {
    walk.ForEachChunk({begin, end}, chunks, [&](int64_t number, const GroupChunk& chunk) {
      const auto& [head, whole, tail] = chunk;
      add_up(head, parts + 2 * number * width);
      add_up(whole, sums + whole.segments.begin * width);
      add_up(tail, parts + (2 * number + 1) * width);
    });
  });
  std::fill_n(total, width, 0);
  JoinParts(
      walk, chunks,
      [&](int64_t, int64_t later) {
        for (int64_t c = 0; c < width; ++c) total[c] += parts[later * width + c];
      },
      [&](int64_t first, int64_t segment) {
        for (int64_t c = 0; c < width; ++c) {
          sums[segment * width + c] = std::exchange(total[c], 0) + parts[first * width + c];
        }
      });
}

}  // namespace segops::cpu
