// Prefix sums and running maxima over the threads of a block.
#pragma once

#include "cuda/launch.cuh"

namespace segops::cuda {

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

}  // namespace segops::cuda
