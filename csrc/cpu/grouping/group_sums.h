// Adds up groups of rows on several threads, with the same bits at any number of threads.
#pragma once

#include <algorithm>

#include "cpu/grouping/groups.h"
#include "cpu/grouping/thresholds.h"
#include "cpu/threads.h"
#include "grouping/grouping.h"

namespace segops::cpu {

// Where a float sum is split decides how it rounds. So the number of chunks follows from the shape
// alone.
inline int64_t ChunksOfSums(int64_t rows, int64_t segments, int64_t width) {
  const int64_t rows_per_chunk = Clamp(kElementsPerChunkOfSums / Max<int64_t>(width, 1),
                                       kMinRowsPerChunk, kMaxRowsPerChunkOfSums);
  return Clamp((rows + segments) / rows_per_chunk, 1, kMaxThreads * kChunksPerThread);
}

// The scratch for the partial sums of the segments that span several chunks.
inline int64_t PartialSumsBytes(int64_t rows, int64_t segments, int64_t width, int64_t sum_bytes) {
  const int64_t chunks = ChunksOfSums(rows, segments, width);
  return chunks == 1 ? 0 : 2 * chunks * width * sum_bytes;
}

// Fills sums[segments, width]. `add_up(span, to)` must write a row of sums for each segment of the
// span.
template <class Sum, class AddUp>
void AddUpGroups(const Grouping& grouping, Groups groups, int64_t width, Sum* sums, char* scratch,
                 Threads threads, const AddUp& add_up) {
  Sum* const parts = reinterpret_cast<Sum*>(scratch);
  const GroupWalk walk(groups, grouping.segments);
  const int64_t chunks = ChunksOfSums(grouping.rows, grouping.segments, width);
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
