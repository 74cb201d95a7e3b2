// The rows are cut into parts, each with a table of its own, and the tables are merged in order.
#include "cpu/sum/sum_table.h"

#include <bit>

#include "cpu/entries.h"
#include "cpu/levels.h"

namespace segops::cpu {
namespace {

// Where each part's table lies in scratch. The first keeps its values in the result.
class Layout {
 public:
  explicit Layout(const Flow& flow) {
    const SumProblem& problem = flow.problem;
    const int64_t rows = problem.grouping.rows, row_bytes = flow.TargetWidth() * problem.SumBytes();
    values_bytes_ = RoundUp(Max<int64_t>(flow.Targets() * row_bytes, 1), kCacheLine);
    const int64_t budget =
        Min(rows * row_bytes / kRowBytesPerTableByte, rows * kMaxTableBytesPerRow);
    const int64_t useful = rows * (row_bytes + kRowOverheadBytes) / (2 * kBytesPerThread);
    // A power of two divides evenly among the usual numbers of threads.
    parts_ =
        std::bit_floor<uint64_t>(Clamp(Min(1 + budget / values_bytes_, useful), 1, kMaxSumTables));

    const int64_t own_rows = CeilDiv(rows, parts_);
    if (problem.per_segment_type != kFloat32 ||
        own_rows * flow.TermsPerRow() <= kRowsPerChunkOfSums)
      return;
    const int64_t of_rows =
        CeilDiv(own_rows, flow.RowsPerBlock()) * flow.SpillsFor(flow.RowsPerBlock());
    const int64_t spills = of_rows + of_rows / (kTermsPerSpill - 1);
    targets_bytes_ = RoundUp(spills * sizeof(int32_t), kCacheLine);
    spills_bytes_ = targets_bytes_ + RoundUp(spills * row_bytes, kCacheLine);
  }

  int64_t Parts() const { return parts_; }
  int64_t Bytes() const { return parts_ * spills_bytes_ + (parts_ - 1) * values_bytes_; }

  SumTable At(void* result, char* scratch, int64_t part) const {
    char* const list = scratch + part * (spills_bytes_ + values_bytes_);
    void* const values = part == 0 ? result : list - values_bytes_;
    if (spills_bytes_ == 0) return {values, nullptr, nullptr};
    return {values, reinterpret_cast<int32_t*>(list), list + targets_bytes_};
  }

 private:
  int64_t parts_, values_bytes_;
  int64_t targets_bytes_ = 0, spills_bytes_ = 0;
};

}  // namespace

int64_t SumTableScratchBytes(const Flow& flow) {
  return flow.KeepsRows() ? 0 : Layout(flow).Bytes();
}

void AddUpInTables(const Flow& flow, char* scratch, Threads threads) {
  const auto& loops = LoopsAt<SumTableLoops>();
  const int64_t rows = flow.problem.grouping.rows;
  void* const result = flow.is_spread ? flow.problem.data : flow.problem.per_segment;
  if (flow.KeepsRows()) {
    threads.ForEachRange(rows, threads.ChunkOf(rows), [&](int64_t begin, int64_t end, int64_t) {
      loops.fill(flow, {begin, end}, {result, nullptr, nullptr});
    });
    return;
  }

  const Layout layout(flow);
  const int64_t parts = layout.Parts(), elements = flow.Targets() * flow.TargetWidth();
  threads.ForEach(parts, [&](int64_t part, int64_t) {
    loops.fill(flow, ShareOf(rows, part, parts), layout.At(result, scratch, part));
  });
  if (parts == 1) return;
  threads.AtMost(elements * (parts - 1) / kBytesPerThread)
      .ForEachRange(elements, kElementsPerThread, [&](int64_t begin, int64_t end, int64_t) {
        for (int64_t part = 1; part < parts; ++part) {
          loops.merge(flow, {begin, end}, result, layout.At(result, scratch, part).values);
        }
      });
}

}  // namespace segops::cpu
