// A sum or a spread either adds each row to a table, or groups the rows by where they go and adds
// up each group in registers. Dot products and exponentials need neither.
#include "cpu/sum/sum.h"

#include <bit>
#include <cstring>
#include <utility>

#include "cpu/grouping/groups.h"
#include "cpu/grouping/ranges.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/kernels.h"
#include "cpu/levels.h"
#include "cpu/threads.h"

namespace segops::cpu {
namespace {

// The rows are cut into parts, each with a table of its own, and the tables are merged in order.
// That cut decides how the sums round, so it follows from the shape alone. If there are more
// threads than tables, they share each table by ranges, which changes no result.

// Where each part's table lies in scratch. The first keeps its values in the result.
class Layout {
 public:
  explicit Layout(const Flow& flow) {
    const SumProblem& problem = flow.problem;
    const int64_t rows = problem.grouping.rows, targets = flow.Targets();
    const int64_t row_bytes = flow.TargetWidth() * problem.SumBytes();
    values_bytes_ = RoundUp(Max<int64_t>(targets * row_bytes, 1), kCacheLine);
    const int64_t budget =
        rows * Clamp(row_bytes / kRowBytesPerTableByte, kMinTableBytesPerRow, kMaxTableBytesPerRow);
    const bool may_skip_counting = problem.per_segment_type == kFloat32 && flow.IsUnweighted() &&
                                   problem.width == 1 && 2 * values_bytes_ <= kMaxTotalsBytes;
    // Such a table has its totals beside its values.
    const int64_t table_bytes = may_skip_counting ? 3 * values_bytes_ : values_bytes_;
    const int64_t useful = rows * (row_bytes + kRowOverheadBytes) / (2 * kBytesPerThread);
    // A power of two divides evenly among the usual numbers of threads.
    parts_ =
        std::bit_floor<uint64_t>(Clamp(Min(1 + budget / table_bytes, useful), 1, kMaxSumTables));
    max_ranges_ = MaxRanges(targets, row_bytes);

    const int64_t own_rows = Part{rows, 0, parts_}.MostRows();
    if (problem.per_segment_type != kFloat32 ||
        own_rows * flow.TermsPerRow() <= kRowsPerChunkOfSums)
      return;
    if (may_skip_counting && own_rows >= kMinRowsPerTotal * targets) {
      spills_bytes_ = 2 * values_bytes_;
      return;
    }
    // No border of a range may part the targets that share a count.
    const int64_t sharing = Clamp(kTermsPerSharedCount * targets / (own_rows * flow.CountPerRow()),
                                  1, SegmentsPerLines(row_bytes));
    shift_ = std::bit_width<uint64_t>(sharing) - 1;
    const int64_t totals = Min(targets, own_rows * flow.CountPerRow() / kCountPerSpill << shift_);
    counts_bytes_ = RoundUp((targets >> shift_) + 1, kCacheLine) + max_ranges_ * kCacheLine;
    numbers_bytes_ = IntsBytes(targets);
    spills_bytes_ = counts_bytes_ + numbers_bytes_ + RoundUp(2 * totals * row_bytes, kCacheLine);
  }

  int64_t Parts() const { return parts_; }
  int64_t MaxRangesOfPart() const { return max_ranges_; }
  int64_t Bytes() const { return parts_ * spills_bytes_ + (parts_ - 1) * values_bytes_; }

  void* ValuesOf(void* result, char* scratch, int64_t part) const {
    return part == 0 ? result : scratch + parts_ * spills_bytes_ + (part - 1) * values_bytes_;
  }

  Spills SpillsOf(char* scratch, int64_t part, int64_t range, int32_t* totals_in_use) const {
    if (spills_bytes_ == 0) return {};
    char* const memory = scratch + part * spills_bytes_;
    if (counts_bytes_ == 0)
      return {Spills::kEachTerm, nullptr, 0, nullptr, reinterpret_cast<double*>(memory), nullptr};
    // A cache line holds the counts of many rows, so a gap keeps those of two ranges apart.
    return {Spills::kByCounts,
            reinterpret_cast<uint8_t*>(memory) + range * kCacheLine,
            shift_,
            reinterpret_cast<int32_t*>(memory + counts_bytes_),
            reinterpret_cast<double*>(memory + counts_bytes_ + numbers_bytes_),
            totals_in_use};
  }

 private:
  int64_t parts_, max_ranges_, values_bytes_;
  int64_t counts_bytes_ = 0, numbers_bytes_ = 0, spills_bytes_ = 0;
  int shift_ = 0;
};

}  // namespace

int64_t SumTableScratchBytes(const Flow& flow) {
  return flow.KeepsRows() ? 0 : Layout(flow).Bytes();
}

void AddUpInTables(const Flow& flow, char* scratch, Threads threads) {
  const auto& loops = LoopsAt<SumTableLoops>();
  const int64_t rows = flow.problem.grouping.rows, targets = flow.Targets();
  void* const result = flow.is_spread ? flow.problem.data : flow.problem.per_segment;
  if (flow.KeepsRows()) {
    threads.ForEachRange(rows, threads.ChunkOf(rows), [&](int64_t begin, int64_t end, int64_t) {
      loops.write(flow, {begin, end});
    });
    return;
  }

  const Layout layout(flow);
  const int64_t parts = layout.Parts(), elements = targets * flow.TargetWidth();
  const int64_t ranges = threads.Split(parts).AtMost(layout.MaxRangesOfPart()).count();
  const Grouping by_target =
      flow.is_spread ? WithSourcesAsIds(flow.problem.grouping) : flow.problem.grouping;
  const int64_t row_bytes = flow.TargetWidth() * flow.problem.SumBytes();
  int32_t totals_in_use[kMaxSumTables] = {};
  threads.ForEach(parts * ranges, [&](int64_t task, int64_t) {
    const int64_t part = task / ranges, range = task % ranges;
    const Range own = RangeOf(by_target, row_bytes, range, ranges);
    if (own.begin == own.end) return;
    loops.fill(flow, {rows, part, parts},
               {layout.ValuesOf(result, scratch, part), own,
                layout.SpillsOf(scratch, part, range, totals_in_use + part)});
  });
  if (parts == 1) return;
  threads.AtMost(UsefulThreads(0, parts * targets * row_bytes))
      .ForEachRange(elements, kMergeBlock, [&](int64_t begin, int64_t end, int64_t) {
        for (int64_t part = 1; part < parts; ++part) {
          loops.merge(flow, {begin, end}, result, layout.ValuesOf(result, scratch, part));
        }
      });
}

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
                  LoopsFor<GroupedSumLoops>(sum).add_up_deviations(sum, flow.is_spread, groups,
                                                                   span, sums);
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
  WriteRows(batch, LoopsFor<RowResultLoops>(batch.first).dot, scratch, threads);
}

void Run(const ExponentialBatch& batch, void* scratch, Threads threads) {
  WriteRows(batch, LoopsAt<RowResultLoops>().exponentiate, scratch, threads);
}

}  // namespace segops::cpu
