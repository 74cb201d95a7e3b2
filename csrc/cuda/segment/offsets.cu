// A running maximum over each entry's offsets, by one block, a tile at a time.
#include "cuda/segment/candidates.cuh"

namespace segops::cuda {
namespace {

SEGOPS_KERNEL RaiseOffsets(const __grid_constant__ SegmentBatch batch, int32_t* clean) {
  const SegmentShape& shape = batch.first.shape;
  const int64_t count = shape.segments + 1;
  for (int64_t entry = blockIdx.x; entry < batch.size; entry += gridDim.x) {
    const IntArray offsets = batch.first.ids + batch.StartOf(entry).ids;
    int32_t highest = 0;
    for (int64_t i = threadIdx.x; i - threadIdx.x < count; i += kBlockThreads) {
      const int32_t own =
          i < count ? static_cast<int32_t>(Clamp(offsets.Get(i), 0, shape.rows)) : 0;
      const Scan<int32_t> scan = ScanBlock(own, [](int32_t a, int32_t b) { return Max(a, b); });
      if (i < count) clean[entry * count + i] = Max(highest, Max(scan.before, own));
      highest = Max(highest, scan.total);
    }
  }
}

}  // namespace

int64_t CleanOffsetsBytes(const SegmentBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  return shape.has_offsets ? batch.size * (shape.segments + 1) * sizeof(int32_t) : 0;
}

void CleanOffsets(const SegmentBatch& batch, int32_t* clean, cudaStream_t stream) {
  if (batch.first.shape.has_offsets) Launch(RaiseOffsets, batch.size, stream, batch, clean);
}

}  // namespace segops::cuda
