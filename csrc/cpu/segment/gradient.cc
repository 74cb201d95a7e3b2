// Each row looks up its segment, and copies the cotangent of each column in which it won. With
// `take`, several rows can have the same source row in the data. The rows are then first grouped by
// source, so that each row of the gradient is summed in one place.
#include "cpu/segment/gradient.h"

#include <cstring>

#include "cpu/entries.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/row_sort.h"
#include "cpu/segment/thresholds.h"

namespace segops::cpu {
namespace {

// A problem for grouping rows by their source. It uses `take` as the ids, so it has one segment for
// each row of the data.
SegmentProblem BySource(const SegmentProblem& rows) {
  return ProblemOfIds(rows.take, rows.shape.rows, rows.shape.data_rows);
}

// Where a float sum is split decides how it rounds. So the number of chunks follows from the shape
// alone, and the gradient has the same bits at any number of threads.
int64_t ChunksOfSums(const SegmentShape& shape) {
  return Clamp((shape.rows + shape.data_rows) / kRowsPerChunkOfSums, 1,
               kMaxThreads * kChunksPerThread);
}

int64_t SegmentsBytes(const SegmentShape& shape) {
  return RoundUp(shape.rows * sizeof(int32_t), kCacheLine);
}

int64_t EntryScratchBytes(const SegmentProblem& rows) {
  const SegmentShape& shape = rows.shape;
  if (!shape.has_take) return CleanOffsetsBytes(shape);
  const int64_t parts_bytes = 2 * ChunksOfSums(shape) * shape.width * shape.value_bytes;
  return CleanOffsetsBytes(shape) + SegmentsBytes(shape) +
         RowSortScratchBytes(BySource(rows).shape) + (ChunksOfSums(shape) > 1 ? parts_bytes : 0);
}

EntryPlan PlanFor(const GradientBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  const int64_t bytes = Max(shape.rows, shape.data_rows) * shape.width * shape.value_bytes;
  return {batch.size, EntryScratchBytes(batch.first),
          UsefulThreads(batch.size * shape.rows, batch.size * bytes)};
}

template <class Float>
void AddUpBySource(const GradientProblem& problem, const GradientLoops& loops, Float* gradient,
                   char* scratch, Threads threads) {
  const SegmentShape& shape = problem.rows.shape;
  int32_t* const segments = reinterpret_cast<int32_t*>(scratch);
  threads.AtMost(shape.rows / kBytesPerThread)
      .ForEachRange(shape.rows, kElementsPerThread, [&](int64_t begin, int64_t end, int64_t) {
        for (int64_t first = begin; first < end; first += kRowBlock) {
          LoopsAt<RowIdLoops>().segments_of_rows(problem.rows, first, Min(kRowBlock, end - first),
                                                 segments + first);
        }
      });
  const SegmentProblem by_source = BySource(problem.rows);
  scratch += SegmentsBytes(shape);
  const Groups groups = GroupRows(by_source, scratch, threads);
  Float* const parts = reinterpret_cast<Float*>(scratch + RowSortScratchBytes(by_source.shape));

  const GroupWalk walk(groups, shape.data_rows);
  const int64_t chunks = ChunksOfSums(shape), width = shape.width;
  threads.ForEach(chunks, [&](int64_t number, int64_t) {
    const auto [head, whole, tail] = walk.Chunk(number, chunks);
    loops.add_up(problem, segments, groups, whole, gradient + whole.segments.begin * width);
    if (chunks == 1) return;
    loops.add_up(problem, segments, groups, head, parts + 2 * number * width);
    loops.add_up(problem, segments, groups, tail, parts + (2 * number + 1) * width);
  });
  JoinParts(
      walk, chunks,
      [&](int64_t first, int64_t later) {
        for (int64_t c = 0; c < width; ++c) parts[first * width + c] += parts[later * width + c];
      },
      [&](int64_t first, int64_t source) {
        std::copy_n(parts + first * width, width, gradient + source * width);
      });
}

}  // namespace

int64_t ScratchBytes(const GradientBatch& batch) { return PlanFor(batch).ScratchBytes(); }

void Run(const GradientBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.first.shape;
  const int64_t entry_bytes = shape.data_rows * shape.width * shape.value_bytes;
  if (batch.size * entry_bytes == 0) return;
  if (shape.segments == 0) {
    std::memset(batch.gradient, 0, batch.size * entry_bytes);
    return;
  }
  const auto& loops = LoopsAt<GradientLoops>(LevelForRows(shape.RowBytes()));
  PlanFor(batch).ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    const Strides start = batch.StartOf(entry);
    const GradientProblem problem = {WithCleanOffsets(OperandsAt(batch.first, start), memory),
                                     batch.winners + start.winners};
    void* gradient = static_cast<char*>(batch.gradient) + entry * entry_bytes;
    memory += CleanOffsetsBytes(shape);
    if (!shape.has_take) {
      within.ForEachRange(
          shape.rows, within.ChunkOf(shape.rows),
          [&](int64_t begin, int64_t end, int64_t) { loops.put(problem, {begin, end}, gradient); });
    } else if (shape.value_bytes == sizeof(float)) {
      AddUpBySource(problem, loops, static_cast<float*>(gradient), memory, within);
    } else {
      AddUpBySource(problem, loops, static_cast<double*>(gradient), memory, within);
    }
  });
}

}  // namespace segops::cpu
