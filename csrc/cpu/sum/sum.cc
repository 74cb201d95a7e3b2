// A sum groups the rows by segment, and adds up each group in registers. Its transpose in the data
// does the same with the rows grouped by source. Dot products need no grouping.
#include "cpu/sum/sum.h"

#include <cstring>
#include <utility>

#include "cpu/entries.h"
#include "cpu/grouping/by_source.h"
#include "cpu/grouping/group_sums.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/row_sort.h"

namespace segops::cpu {
namespace {

template <class Loops>
const Loops& LoopsFor(const SumProblem& problem) {
  // A vector holds columns of one head, unless each column has a weight of its own.
  const int64_t columns = problem.HeadWidth() == 1 ? problem.width : problem.HeadWidth();
  return LoopsAt<Loops>(LevelForRows(columns * problem.SumBytes()));
}

// The scratch for AddUp, if it adds the rows of `problem` into `groups` sums.
int64_t AddUpBytes(const SumProblem& problem, int64_t groups) {
  return PartialSumsBytes(problem.grouping.rows, groups, problem.width, problem.SumBytes());
}

EntryPlan PlanWith(const Batch<SumProblem>& batch, int64_t own_scratch_bytes) {
  const SumProblem& first = batch.first;
  const Grouping& grouping = first.grouping;
  const int64_t row_bytes = first.width * Min(first.data_type.bytes, first.sums_type.bytes);
  const int64_t bytes = (Max(grouping.rows, grouping.data_rows) + grouping.segments) * row_bytes;
  return {batch.size, CleanOffsetsBytes(grouping) + own_scratch_bytes,
          UsefulThreads(batch.size * grouping.rows, batch.size * bytes)};
}

EntryPlan PlanFor(const SumBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  return PlanWith(batch,
                  RowSortScratchBytes(grouping) + AddUpBytes(batch.first, grouping.segments));
}

EntryPlan PlanFor(const SpreadBatch& batch) {
  const Grouping& grouping = batch.first.grouping;
  return PlanWith(batch,
                  BySourceScratchBytes(grouping) + AddUpBytes(batch.first, grouping.data_rows));
}

EntryPlan PlanFor(const DotBatch& batch) { return PlanWith(batch, 0); }

// Calls body(problem, scratch, threads) for each entry of the batch. If there is nothing to add, it
// instead zeroes `result`, which has `entry_size` elements for each entry.
template <class KernelBatch, class Body>
void ForEachProblem(const KernelBatch& batch, void* result, int64_t entry_size, void* scratch,
                    Threads threads, const Body& body) {
  const Grouping& grouping = batch.first.grouping;
  if (batch.size * entry_size == 0) return;
  if (grouping.rows * batch.first.width == 0 || grouping.segments == 0 || grouping.data_rows == 0) {
    std::memset(result, 0, batch.size * entry_size * batch.first.SumBytes());
    return;
  }
  PlanFor(batch).ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    body(WithCleanOffsets(batch[entry], memory), memory + CleanOffsetsBytes(grouping), within);
  });
}

void AddUp(const SumProblem& problem, Groups groups, char* scratch, Threads threads) {
  const auto add_up_as = [&]<class Sum>(Sum) {
    AddUpGroups(problem.grouping, groups, problem.width, static_cast<Sum*>(problem.sums), scratch,
                threads, [&](const GroupSpan& span, Sum* sums) {
                  LoopsFor<SumLoops>(problem).add_up(problem, groups, span, sums);
                });
  };
  if (problem.data_type == kInt32) return add_up_as(uint32_t{});
  if (problem.data_type == kFloat64) return add_up_as(double{});
  add_up_as(float{});
}

void Sum(const SumProblem& problem, char* scratch, Threads threads) {
  const Groups groups = GroupRows(problem.grouping, scratch, threads);
  AddUp(problem, groups, scratch + RowSortScratchBytes(problem.grouping), threads);
}

// A spread is a sum over the transposed grouping, in which data and sums change roles.
void Spread(const SumProblem& spread, char* scratch, Threads threads) {
  const BySource sources = GroupBySource(spread.grouping, scratch, threads);
  SumProblem sum = spread;
  sum.grouping = sources.transposed;
  std::swap(sum.data, sum.sums);
  std::swap(sum.data_type, sum.sums_type);
  AddUp(sum, sources.groups, scratch + BySourceScratchBytes(spread.grouping), threads);
}

void Dot(const SumProblem& problem, char*, Threads threads) {
  const int64_t rows = problem.grouping.rows;
  threads.ForEachRange(rows, threads.ChunkOf(rows), [&](int64_t begin, int64_t end, int64_t) {
    LoopsFor<DotLoops>(problem).dot(problem, {begin, end});
  });
}

}  // namespace

int64_t ScratchBytes(const SumBatch& batch) { return PlanFor(batch).ScratchBytes(); }
int64_t ScratchBytes(const SpreadBatch& batch) { return PlanFor(batch).ScratchBytes(); }
int64_t ScratchBytes(const DotBatch& batch) { return PlanFor(batch).ScratchBytes(); }

void Run(const SumBatch& batch, void* scratch, Threads threads) {
  const SumProblem& first = batch.first;
  ForEachProblem(batch, first.sums, first.grouping.segments * first.width, scratch, threads, Sum);
}

void Run(const SpreadBatch& batch, void* scratch, Threads threads) {
  const SumProblem& first = batch.first;
  ForEachProblem(batch, first.data, first.grouping.data_rows * first.width, scratch, threads,
                 Spread);
}

void Run(const DotBatch& batch, void* scratch, Threads threads) {
  const SumProblem& first = batch.first;
  ForEachProblem(batch, first.weights, first.grouping.rows * first.heads, scratch, threads, Dot);
}

}  // namespace segops::cpu
