// Each row looks up its segment, and copies the cotangent of each column in which it won. With
// `take`, several rows can have the same source row in the data. The rows are then first grouped by
// source, so that each row of the gradient is summed in one place.
#include "cpu/winners/spread.h"

#include <cstring>

#include "cpu/grouping/groups.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"

namespace segops::cpu {
namespace {

EntryPlan PlanFor(const WinnersBatch& batch) {
  const WinnersProblem& first = batch.first;
  const Grouping& grouping = first.grouping;
  int64_t scratch_bytes = CleanOffsetsBytes(grouping);
  if (grouping.has_take) {
    scratch_bytes +=
        BySourceScratchBytes(grouping) +
        PartialSumsBytes(grouping.rows, grouping.data_rows, first.width, first.data_type.bytes);
  }
  const int64_t bytes =
      Max(grouping.rows, grouping.data_rows) * first.width * first.data_type.bytes;
  return {batch.size, scratch_bytes, UsefulThreads(batch.size * grouping.rows, batch.size * bytes)};
}

template <class Float>
void AddUpBySource(const WinnersProblem& problem, const WinnersLoops& loops, char* scratch,
                   Threads threads) {
  const BySource sources = GroupBySource(problem.grouping, scratch, threads);
  AddUpGroups(
      sources.transposed, sources.groups, problem.width, static_cast<Float*>(problem.gradient),
      scratch + BySourceScratchBytes(problem.grouping), threads,
      [&](const GroupSpan& span, Float* sums) { loops.add_up(problem, sources, span, sums); });
}

}  // namespace

int64_t ScratchBytes(const WinnersBatch& batch) {
  return batch.first.is_sorted_by_source ? kDeclined : PlanFor(batch).ScratchBytes();
}

void Run(const WinnersBatch& batch, void* scratch, Threads threads) {
  const Grouping& grouping = batch.first.grouping;
  const int64_t row_bytes = batch.first.width * batch.first.data_type.bytes;
  if (batch.size * grouping.data_rows * row_bytes == 0) return;
  if (grouping.segments == 0) {
    std::memset(batch.first.gradient, 0, batch.size * grouping.data_rows * row_bytes);
    return;
  }
  const auto& loops = LoopsAt<WinnersLoops>(LevelForRows(row_bytes));
  PlanFor(batch).ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    const WinnersProblem problem = WithCleanOffsets(batch[entry], memory);
    memory += CleanOffsetsBytes(grouping);
    if (!grouping.has_take) {
      within.ForEachRange(
          grouping.rows, within.ChunkOf(grouping.rows),
          [&](int64_t begin, int64_t end, int64_t) { loops.put(problem, {begin, end}); });
    } else if (problem.data_type.bytes == sizeof(float)) {
      AddUpBySource<float>(problem, loops, memory, within);
    } else {
      AddUpBySource<double>(problem, loops, memory, within);
    }
  });
}

}  // namespace segops::cpu
