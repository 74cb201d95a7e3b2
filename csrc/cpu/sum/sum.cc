// A sum groups the rows by segment, and adds up each group in registers. Its transpose in the data
// does the same with the rows grouped by source. Dot products need no grouping.
#include "cpu/sum/sum.h"

#include <cstring>

#include "cpu/entries.h"
#include "cpu/grouping/by_source.h"
#include "cpu/grouping/group_sums.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/row_sort.h"

namespace segops::cpu {
namespace {

template <class Loops>
const Loops& LoopsFor(const SegmentShape& shape) {
  // A vector holds columns of one head, unless each column has a weight of its own.
  const int64_t columns = shape.HeadWidth() == 1 ? shape.width : shape.HeadWidth();
  return LoopsAt<Loops>(LevelForRows(columns * shape.SumBytes()));
}

EntryPlan PlanWith(const ProductBatch& batch, int64_t own_scratch_bytes) {
  const SegmentShape& shape = batch.first.shape;
  const int64_t bytes = (Max(shape.rows, shape.data_rows) + shape.segments) * shape.RowBytes();
  return {batch.size, CleanOffsetsBytes(shape) + own_scratch_bytes,
          UsefulThreads(batch.size * shape.rows, batch.size * bytes)};
}

EntryPlan PlanFor(const SumBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  return PlanWith(batch, RowSortScratchBytes(shape) + PartialSumsBytes(shape));
}

EntryPlan PlanFor(const SpreadBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  return PlanWith(batch, BySourceScratchBytes(shape) + PartialSumsBytes(ShapeBySource(shape)));
}

EntryPlan PlanFor(const DotBatch& batch) { return PlanWith(batch, 0); }

// Calls body(entry, problem, result, scratch, threads) for each entry of the batch. The result of
// an entry has `result_size` elements.
template <class Batch, class Body>
void ForEachProblem(const Batch& batch, int64_t result_size, void* scratch, Threads threads,
                    const Body& body) {
  const SegmentShape& shape = batch.first.shape;
  const int64_t result_bytes = result_size * shape.SumBytes();
  if (batch.size * result_bytes == 0) return;
  if (shape.Elements() == 0 || shape.segments == 0 || shape.data_rows == 0) {
    std::memset(batch.result, 0, batch.size * result_bytes);
    return;
  }
  PlanFor(batch).ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    body(entry, WithCleanOffsets(OperandsAt(batch.first, batch.StartOf(entry)), memory),
         static_cast<char*>(batch.result) + entry * result_bytes, memory + CleanOffsetsBytes(shape),
         within);
  });
}

void AddUp(const SegmentProblem& problem, Groups groups, void* result, char* scratch,
           Threads threads) {
  const auto add_up_as = [&]<class Sum>(Sum) {
    AddUpGroups(problem.shape, groups, static_cast<Sum*>(result), scratch, threads,
                [&](const GroupSpan& span, Sum* sums) {
                  LoopsFor<SumLoops>(problem.shape).add_up(problem, groups, span, sums);
                });
  };
  const ElementType type = problem.ordering.type;
  if (type == kInt32) return add_up_as(uint32_t{});
  if (type == kFloat64) return add_up_as(double{});
  add_up_as(float{});
}

}  // namespace

int64_t ScratchBytes(const SumBatch& batch) { return PlanFor(batch).ScratchBytes(); }
int64_t ScratchBytes(const SpreadBatch& batch) { return PlanFor(batch).ScratchBytes(); }
int64_t ScratchBytes(const DotBatch& batch) { return PlanFor(batch).ScratchBytes(); }

void Run(const SumBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.first.shape;
  ForEachProblem(
      batch, shape.Slots(), scratch, threads,
      [&](int64_t, const SegmentProblem& problem, void* sums, char* memory, Threads within) {
        const Groups groups = GroupRows(problem, memory, within);
        AddUp(problem, groups, sums, memory + RowSortScratchBytes(shape), within);
      });
}

void Run(const SpreadBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.first.shape;
  ForEachProblem(
      batch, shape.data_rows * shape.width, scratch, threads,
      [&](int64_t, const SegmentProblem& problem, void* data, char* memory, Threads within) {
        const BySource sources = GroupBySource(problem, memory, within);
        AddUp(sources.problem, sources.groups, data, memory + BySourceScratchBytes(shape), within);
      });
}

void Run(const DotBatch& batch, void* scratch, Threads threads) {
  const SegmentShape& shape = batch.first.shape;
  ForEachProblem(
      batch, shape.rows * shape.heads, scratch, threads,
      [&](int64_t entry, const SegmentProblem& problem, void* dots, char*, Threads within) {
        const char* const sums = static_cast<const char*>(batch.sums) +
                                 batch.StartOf(entry).per_segment * shape.SumBytes();
        within.ForEachRange(shape.rows, within.ChunkOf(shape.rows),
                            [&](int64_t begin, int64_t end, int64_t) {
                              LoopsFor<DotLoops>(shape).dot(problem, sums, {begin, end}, dots);
                            });
      });
}

}  // namespace segops::cpu
