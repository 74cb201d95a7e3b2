// A scan of a long array in two launches, in which no block waits for another.
//
// The array is cut into spans, one for each block. The first launch finds each span's total. In the
// second, each block combines the totals before its own span, and carries on from there.
#pragma once

#include "cuda/launch.cuh"

namespace segops::cuda {

// Prefix sums and running maxima over the threads of a block.

struct Sum {
  template <class T>
  SEGOPS_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

// Only for numbers that are not negative, because a scan starts from zero.
struct Maximum {
  template <class T>
  SEGOPS_DEVICE T operator()(T a, T b) const {
    return Max(a, b);
  }
};

template <class T>
struct Scan {
  T before;  // Combined over the threads before this one.
  T total;
};

// All kBlockThreads threads of the block must call this. It is also a barrier.
template <class Combine, class T>
SEGOPS_DEVICE Scan<T> ScanBlock(T value) {
  __shared__ T warp_totals[kBlockThreads / kWarpSize];
  const Combine combine;
  const int warp = threadIdx.x / kWarpSize;
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T other = __shfl_up_sync(kAllLanes, value, distance);
    if (Lane() >= distance) value = combine(value, other);
  }
  const T before = __shfl_up_sync(kAllLanes, value, 1);
  __syncthreads();  // Waits until the previous scan's totals have been read.
  if (Lane() == kWarpSize - 1) warp_totals[warp] = value;
  __syncthreads();
  Scan<T> scan = {Lane() == 0 ? 0 : before, 0};
  for (int other = 0; other < kBlockThreads / kWarpSize; ++other) {
    if (other < warp) scan.before = combine(scan.before, warp_totals[other]);
    scan.total = combine(scan.total, warp_totals[other]);
  }
  return scan;
}

class Spans {
 public:
  // Every span but the last has at least `min_length` items.
  Spans(int64_t items, int64_t min_length)
      : items_(items), length_(Max(min_length, CeilDiv(items, kMaxSpans))) {
    count = CeilDiv(items, length_);
  }

  // Empty for a span past the last.
  SEGOPS_DEVICE Range operator[](int64_t span) const {
    return {Min(span * length_, items_), Min((span + 1) * length_, items_)};
  }

  int64_t count;

 private:
  int64_t items_, length_;
};

// Combines the first `count` totals. All threads of the block must call this, and all get the
// result.
template <class Combine, class T>
SEGOPS_DEVICE T CombineTotals(const T* totals, int64_t count) {
  T own = 0;
  for (int i = threadIdx.x; i < count; i += kBlockThreads) own = Combine()(own, totals[i]);
  return ScanBlock<Combine>(own).total;
}

}  // namespace segops::cuda
