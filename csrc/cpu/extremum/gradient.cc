// Each row looks up its segment, and copies the cotangent of each column in which it won. With
// `take`, several rows can have the same source row in the data. The rows are then first grouped by
// source, so that each row of the gradient is summed in one place.
#include "cpu/extremum/gradient.h"

#include <cstring>

#include "cpu/entries.h"
#include "cpu/grouping/by_source.h"
#include "cpu/grouping/group_sums.h"
#include "cpu/grouping/row_ids.h"

namespace segops::cpu {
namespace {

int64_t EntryScratchBytes(const SegmentShape& shape) {
  if (!shape.has_take) return CleanOffsetsBytes(shape);
  return CleanOffsetsBytes(shape) + BySourceScratchBytes(shape) +
         PartialSumsBytes(ShapeBySource(shape));
}

EntryPlan PlanFor(const GradientBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  const int64_t bytes = Max(shape.rows, shape.data_rows) * shape.width * shape.value_bytes;
  return {batch.size, EntryScratchBytes(shape),
          UsefulThreads(batch.size * shape.rows, batch.size * bytes)};
}

template <class Float>
void AddUpBySource(const GradientProblem& problem, const GradientLoops& loops, Float* gradient,
                   char* scratch, Threads threads) {
  const BySource sources = GroupBySource(problem.rows, scratch, threads);
  const auto* const segments = static_cast<const int32_t*>(sources.problem.take.data);
  AddUpGroups(sources.problem.shape, sources.groups, gradient,
              scratch + BySourceScratchBytes(problem.rows.shape), threads,
              [&](const GroupSpan& span, Float* sums) {
                loops.add_up(problem, segments, sources.groups, span, sums);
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
                                     batch.winners + start.per_segment};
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
