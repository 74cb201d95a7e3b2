// Adds up groups of rows on several threads, with the same bits at any number of threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/grouping/groups.h"
#include "cpu/grouping/thresholds.h"
#include "cpu/threads.h"
#include "extremum/problem.h"

namespace segops::cpu {

// Where a float sum is split decides how it rounds. So the number of chunks follows from the shape
// alone.
inline int64_t ChunksOfSums(const SegmentShape& shape) {
  const int64_t rows_per_chunk = Clamp(kElementsPerChunkOfSums / Max<int64_t>(shape.width, 1),
                                       kMinRowsPerChunk, kMaxRowsPerChunkOfSums);
  return Clamp((shape.rows + shape.segments) / rows_per_chunk, 1, kMaxThreads * kChunksPerThread);
}

// The scratch for the partial sums of the segments that span several chunks.
inline int64_t PartialSumsBytes(const SegmentShape& shape) {
  const int64_t chunks = ChunksOfSums(shape);
  return chunks == 1 ? 0 : 2 * chunks * shape.width * shape.SumBytes();
}

// Fills sums[segments, width]. `add_up(span, to)` must write a row of sums for each segment of the
// span.
template <class Sum, class AddUp>
void AddUpGroups(const SegmentShape& shape, Groups groups, Sum* sums, char* scratch,
                 Threads threads, const AddUp& add_up) {
  Sum* const parts = reinterpret_cast<Sum*>(scratch);
  const GroupWalk walk(groups, shape.segments);
  const int64_t chunks = ChunksOfSums(shape), width = shape.width;
  threads.ForEach(chunks, [&](int64_t number, int64_t) {
    const auto [head, whole, tail] = walk.Chunk(number, chunks);
    add_up(whole, sums + whole.segments.begin * width);
    if (chunks == 1) return;
    add_up(head, parts + 2 * number * width);
    add_up(tail, parts + (2 * number + 1) * width);
  });
  JoinParts(
      walk, chunks,
      [&](int64_t first, int64_t later) {
        for (int64_t c = 0; c < width; ++c) parts[first * width + c] += parts[later * width + c];
      },
      [&](int64_t first, int64_t segment) {
        std::copy_n(parts + first * width, width, sums + segment * width);
      });
}

}  // namespace segops::cpu
