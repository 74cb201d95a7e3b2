// The rows are cut into parts, each with a table of its own, and the tables are merged in order.
// That cut decides how the sums round, so it follows from the shape alone. If there are more
// threads than tables, they share each table by ranges, which changes no result.
#include "cpu/sum/sum_table.h"

#include <bit>

#include "cpu/entries.h"
#include "cpu/grouping/ranges.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/levels.h"

namespace segops::cpu {
namespace {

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

}  // namespace segops::cpu
