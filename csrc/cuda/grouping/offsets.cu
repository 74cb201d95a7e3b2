#include "cuda/grouping/offsets.cuh"
#include "ffi/call.h"

namespace segops::cuda {
namespace {

// A block processes this many offsets in about the time that a second launch would take, so shorter
// spans do not pay.
constexpr int64_t kMinOffsetsPerSpan = Tuned(1024, 70);

SEGOPS_DEVICE int32_t ClampedOffset(const Grouping& grouping, int64_t i) {
  return static_cast<int32_t>(Clamp(grouping.offsets.Get(i), 0, grouping.rows));
}

SEGOPS_KERNEL FindSpanMaxima(const __grid_constant__ Batch<Grouping> batch, CleanOffsets clean) {
  for (int64_t block = blockIdx.x; block < clean.lists * clean.spans.count; block += gridDim.x) {
    const auto [list, span] = Divide(block, clean.spans.count);
    const Grouping grouping = batch[list];
    const auto [begin, end] = clean.spans[span];
    int32_t highest = 0;
    for (int64_t i = begin + threadIdx.x; i < end; i += kBlockThreads) {
      highest = Max(highest, ClampedOffset(grouping, i));
    }
    highest = ScanBlock<Maximum>(highest).total;
    if (threadIdx.x == 0) clean.span_maxima[block] = highest;
  }
}

SEGOPS_KERNEL WriteRunningMaxima(const __grid_constant__ Batch<Grouping> batch,
                                 CleanOffsets clean) {
  for (int64_t block = blockIdx.x; block < clean.lists * clean.spans.count; block += gridDim.x) {
    const auto [list, span] = Divide(block, clean.spans.count);
    const Grouping grouping = batch[list];
    int32_t* const maxima = clean.offsets + list * (clean.segments + 1);
    int32_t highest = CombineTotals<Maximum>(clean.span_maxima + list * clean.spans.count, span);
    const auto [begin, end] = clean.spans[span];
    for (int64_t i = begin + threadIdx.x; i - threadIdx.x < end; i += kBlockThreads) {
      const int32_t own = i < end ? ClampedOffset(grouping, i) : 0;
      const Scan<int32_t> scan = ScanBlock<Maximum>(own);
      if (i < end) maxima[i] = Max(highest, Max(scan.before, own));
      highest = Max(highest, scan.total);
    }
  }
}

int64_t CountLists(const Batch<Grouping>& batch) {
  Require(!batch.first.are_lengths && batch.first.lists_to_expand == 0,
          "the CUDA kernels take neither lengths nor joined entries");
  if (!batch.first.has_offsets) return 0;
  return batch.IsShared(Grouping::kOffsets) ? Min<int64_t>(batch.size, 1) : batch.size;
}

}  // namespace

CleanOffsets::CleanOffsets(Scratch& scratch, const Batch<Grouping>& batch)
    : segments(batch.first.segments),
      lists(CountLists(batch)),
      spans(segments + 1, kMinOffsetsPerSpan),
      span_maxima(scratch.Take<int32_t>(lists * spans.count)),
      offsets(scratch.Take<int32_t>(lists * (segments + 1))) {}

void CleanOffsets::Fill(const Batch<Grouping>& batch, cudaStream_t stream) const {
  const Grid grid = {lists * spans.count};
  if (spans.count > 1) Launch<FindSpanMaxima>(stream, grid, batch, *this);
  Launch<WriteRunningMaxima>(stream, grid, batch, *this);
}

}  // namespace segops::cuda
