#include "cpu/grouping/by_source.h"

#include <numeric>

#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/row_sort.h"

namespace segops::cpu {
namespace {

// Room for an int32 per row, and one more.
int64_t RowIntsBytes(const SegmentShape& shape) {
  return RoundUp((shape.rows + 1) * sizeof(int32_t), kCacheLine);
}

}  // namespace

SegmentShape ShapeBySource(const SegmentShape& shape) {
  SegmentShape swapped = {};
  swapped.rows = shape.rows;
  swapped.width = shape.width;
  swapped.segments = shape.data_rows;
  swapped.data_rows = shape.segments;
  swapped.heads = shape.heads;
  swapped.value_bytes = shape.value_bytes;
  swapped.has_take = true;
  return swapped;
}

int64_t BySourceScratchBytes(const SegmentShape& shape) {
  return RowIntsBytes(shape) +
         (shape.has_take ? RowSortScratchBytes(ShapeBySource(shape)) : RowIntsBytes(shape));
}

BySource GroupBySource(const SegmentProblem& problem, char* scratch, Threads threads) {
  const SegmentShape& shape = problem.shape;
  int32_t* const segments = reinterpret_cast<int32_t*>(scratch);
  scratch += RowIntsBytes(shape);
  threads.AtMost(shape.rows / kBytesPerThread)
      .ForEachRange(shape.rows, kElementsPerThread, [&](int64_t begin, int64_t end, int64_t) {
        for (int64_t first = begin; first < end; first += kRowBlock) {
          LoopsAt<RowIdLoops>().segments_of_rows(problem, first, Min(kRowBlock, end - first),
                                                 segments + first);
        }
      });

  SegmentProblem swapped = problem;
  swapped.shape = ShapeBySource(shape);
  swapped.ids = problem.take;
  swapped.take = {segments, false};
  swapped.clip_ids = false;
  swapped.mask = nullptr;
  if (shape.has_take) {
    const SegmentProblem sources = ProblemOfIds(problem.take, shape.rows, shape.data_rows);
    return {swapped, GroupRows(sources, scratch, threads)};
  }
  // Each row is its own source, and so a group of one.
  int32_t* const ends = reinterpret_cast<int32_t*>(scratch);
  std::iota(ends, ends + shape.rows, 0);
  ends[shape.rows] = shape.rows;
  return {swapped, {nullptr, ends + 1}};
}

}  // namespace segops::cpu
