// A sum or a spread either adds each row to a table, or groups the rows by where they go and adds
// up each group in registers. Dot products and exponentials need neither.
#include "cpu/sum/sum.h"

#include <cstring>
#include <utility>

#include "cpu/entries.h"
#include "cpu/grouping/group_sums.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/grouping/row_sort.h"
#include "cpu/kernels.h"
#include "cpu/sum/sum_table.h"

namespace segops::cpu {
namespace {

template <class Loops>
const Loops& LoopsFor(const SumProblem& problem) {
  // A vector holds columns of one head, unless each column has a weight of its own.
  const int64_t columns = problem.HeadWidth() == 1 ? problem.width : problem.HeadWidth();
  return LoopsAt<Loops>(LevelForRows(columns * problem.SumBytes()));
}

// In the order of kSumStrategies.
enum Strategy { kSumTable, kGroupedRows };

std::optional<Strategy> StrategyFor(const Flow& flow) {
  const SumProblem& problem = flow.problem;
  const auto can_run = [&](Strategy strategy) {
    return strategy == kSumTable ? problem.data_type == problem.per_segment_type
                                 : problem.Repeats() == 1;
  };
  // Rows that lie in groups already are worth adding up in registers sooner than rows that must
  // first be sorted. Without `take`, those would then no longer be read in order.
  const bool is_grouped = problem.grouping.has_offsets && !flow.is_spread;
  const bool has_wide_heads =
      problem.HeadWidth() == 1 || problem.HeadWidth() >= kMinGroupedHeadWidth;
  const bool groups_pay = has_wide_heads && (is_grouped ? problem.width >= kMinGroupedHeadWidth
                                                        : problem.grouping.has_take &&
                                                              problem.width >= kMinSortedWidth);
  const bool stretches_pay = is_grouped && problem.IsPlain() &&
                             (HasNarrowStretches(problem) || IsMatrixTimesVector(problem));
  const Strategy fastest =
      can_run(kGroupedRows) && (groups_pay || stretches_pay || !can_run(kSumTable)) ? kGroupedRows
                                                                                    : kSumTable;
  return ForcedOr(fastest, problem.forced_strategy, kSumStrategies, can_run);
}

int64_t GroupingBytes(const Flow& flow) {
  return (flow.is_spread ? BySourceScratchBytes : RowSortScratchBytes)(flow.problem.grouping);
}

void AddUpByGroups(const Flow& flow, char* scratch, Threads threads) {
  SumProblem sum = flow.problem;
  Groups groups;
  if (flow.is_spread) {  // It is a sum over the transposed grouping, with data and sums exchanged.
    const BySource sources = GroupBySource(sum.grouping, scratch, threads);
    sum.grouping = sources.transposed;
    groups = sources.groups;
    std::swap(sum.data, sum.per_segment);
    std::swap(sum.data_type, sum.per_segment_type);
  } else {
    groups = GroupRows(sum.grouping, scratch, threads);
  }
  const auto add_up_as = [&]<class Sum>(Sum) {
    AddUpGroups(sum.grouping, groups, sum.width, static_cast<Sum*>(sum.per_segment),
                scratch + GroupingBytes(flow), threads, [&](const GroupSpan& span, Sum* sums) {
                  if (!sum.HasCentres())
                    return LoopsFor<GroupedSumLoops>(sum).add_up(sum, groups, span, sums);
                  LoopsFor<GroupedDeviationLoops>(sum).add_up(sum, flow.is_spread, groups, span,
                                                              sums);
                });
  };
  if (sum.data_type == kInt32) return add_up_as(uint32_t{});
  if (sum.data_type == kFloat64) return add_up_as(double{});
  add_up_as(float{});
}

EntryPlan PlanWith(const Batch<SumProblem>& batch, int64_t own_scratch_bytes) {
  const SumProblem& first = batch.first;
  const Grouping& grouping = first.grouping;
  const int64_t row_bytes = first.width * Min(first.data_type.bytes, first.per_segment_type.bytes);
  const int64_t bytes = (Max(grouping.rows, grouping.data_rows) + grouping.segments) * row_bytes;
  return {batch.size, CleanOffsetsBytes(grouping) + own_scratch_bytes,
          UsefulThreads(batch.size * grouping.rows, batch.size * bytes)};
}

EntryPlan PlanFor(const Batch<SumProblem>& batch, const Flow& flow, Strategy strategy) {
  if (strategy == kSumTable) return PlanWith(batch, SumTableScratchBytes(flow));
  const SumProblem& first = batch.first;
  return PlanWith(batch, GroupingBytes(flow) + PartialSumsBytes(first.grouping.rows, flow.Targets(),
                                                                first.width, first.SumBytes()));
}

// Calls body(problem, scratch, threads) for each entry of the batch. If there is nothing to add, it
// instead zeroes `result`, which has `entry_size` elements for each entry.
template <class Body>
void ForEachProblem(const Batch<SumProblem>& batch, const EntryPlan& plan, void* result,
                    int64_t entry_size, void* scratch, Threads threads, const Body& body) {
  const Grouping& grouping = batch.first.grouping;
  if (batch.size * entry_size == 0) return;
  if (grouping.rows * batch.first.width == 0 || grouping.segments == 0 || grouping.data_rows == 0) {
    std::memset(result, 0, batch.size * entry_size * batch.first.SumBytes());
    return;
  }
  plan.ForEachEntry(scratch, threads, [&](int64_t entry, char* memory, Threads within) {
    body(WithCleanOffsets(batch[entry], memory), memory + CleanOffsetsBytes(grouping), within);
  });
}

int64_t FlowScratchBytes(const Batch<SumProblem>& batch, bool is_spread) {
  const Flow flow = {batch.first, is_spread};
  const std::optional<Strategy> strategy = StrategyFor(flow);
  return strategy ? PlanFor(batch, flow, *strategy).ScratchBytes() : kDeclined;
}

void RunFlow(const Batch<SumProblem>& batch, bool is_spread, void* scratch, Threads threads) {
  const Flow first = {batch.first, is_spread};
  const Strategy strategy = StrategyFor(first).value();
  const auto add_up = strategy == kSumTable ? AddUpInTables : AddUpByGroups;
  ForEachProblem(batch, PlanFor(batch, first, strategy),
                 is_spread ? batch.first.data : batch.first.per_segment,
                 first.Targets() * first.TargetWidth(), scratch, threads,
                 [&](const SumProblem& problem, char* memory, Threads within) {
                   add_up({problem, is_spread}, memory, within);
                 });
}

std::string NameOfStrategy(const Flow& flow) {
  return std::string(kSumStrategies[StrategyFor(flow).value()]);
}

// Runs a loop that writes each row's result to its weights.
void WriteRows(const Batch<SumProblem>& batch, void (*write)(const SumProblem&, Range rows),
               void* scratch, Threads threads) {
  const int64_t rows = batch.first.grouping.rows;
  ForEachProblem(batch, PlanWith(batch, 0), batch.first.weights, rows * batch.first.heads, scratch,
                 threads, [&](const SumProblem& problem, char*, Threads within) {
                   within.ForEachRange(
                       rows, within.ChunkOf(rows),
                       [&](int64_t begin, int64_t end, int64_t) { write(problem, {begin, end}); });
                 });
}

}  // namespace

int64_t ScratchBytes(const SumBatch& batch) { return FlowScratchBytes(batch, false); }
int64_t ScratchBytes(const SpreadBatch& batch) { return FlowScratchBytes(batch, true); }
int64_t ScratchBytes(const DotBatch& batch) { return PlanWith(batch, 0).ScratchBytes(); }
int64_t ScratchBytes(const ExponentialBatch& batch) { return PlanWith(batch, 0).ScratchBytes(); }

std::string Describe(const SumBatch& batch) { return NameOfStrategy({batch.first, false}); }
std::string Describe(const SpreadBatch& batch) { return NameOfStrategy({batch.first, true}); }

void Run(const SumBatch& batch, void* scratch, Threads threads) {
  RunFlow(batch, false, scratch, threads);
}

void Run(const SpreadBatch& batch, void* scratch, Threads threads) {
  RunFlow(batch, true, scratch, threads);
}

void Run(const DotBatch& batch, void* scratch, Threads threads) {
  WriteRows(batch, LoopsFor<DotLoops>(batch.first).dot, scratch, threads);
}

void Run(const ExponentialBatch& batch, void* scratch, Threads threads) {
  WriteRows(batch, LoopsAt<ExponentialLoops>().exponentiate, scratch, threads);
}

}  // namespace segops::cpu
