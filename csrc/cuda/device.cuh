// Launching, and the building blocks that the kernels share.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "common/base.h"
#include "cuda/launch_parameters.h"

#define SEGOPS_KERNEL __global__ void __launch_bounds__(kBlockThreads, kResidentBlocks)

namespace segops::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

inline void Check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("jax_segops: CUDA error: ") + cudaGetErrorString(status));
  }
}

// Kernels loop over their work, so they may get fewer blocks than they ask for.
template <class... Parameters, class... Arguments>
void Launch(void (*kernel)(Parameters...), int64_t blocks, cudaStream_t stream,
            const Arguments&... arguments) {
  if (blocks == 0) return;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(Min(blocks, kMaxBlocks)));
  config.blockDim = dim3(kBlockThreads);
  config.stream = stream;
  Check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

inline int64_t BlocksFor(int64_t threads) { return CeilDiv(threads, kBlockThreads); }

__device__ __forceinline__ int Lane() { return threadIdx.x % kWarpSize; }
__device__ __forceinline__ int64_t GridThreads() { return int64_t{gridDim.x} * kBlockThreads; }
__device__ __forceinline__ int64_t GridThread() {
  return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
}

template <class T, int kCount>
struct alignas(Min<int>(kCount * sizeof(T), 16)) Pack {
  T items[kCount];
};

// One wide load where the address allows. Items from `available` on are zero.
template <int kCount, class T>
__device__ __forceinline__ Pack<T, kCount> LoadPack(const T* from, int64_t available) {
  using Result = Pack<T, kCount>;
  if (available >= kCount && reinterpret_cast<uintptr_t>(from) % alignof(Result) == 0) {
    return *reinterpret_cast<const Result*>(from);
  }
  Result pack;
  for (int i = 0; i < kCount; ++i) pack.items[i] = i < available ? from[i] : T{};
  return pack;
}

template <class T>
struct Scan {
  T before;  // The sum over the threads before this one.
  T total;
};

// All threads of the block must call this. It is a barrier.
template <class T>
__device__ __forceinline__ Scan<T> ScanBlock(T value) {
  __shared__ T warp_totals[kBlockThreads / kWarpSize];
  const int warp = threadIdx.x / kWarpSize;
  T sum = value;
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T other = __shfl_up_sync(kAllLanes, sum, distance);
    if (Lane() >= distance) sum += other;
  }
  __syncthreads();  // The previous scan's totals have been read.
  if (Lane() == kWarpSize - 1) warp_totals[warp] = sum;
  __syncthreads();
  Scan<T> scan = {sum - value, 0};
  for (int other = 0; other < kBlockThreads / kWarpSize; ++other) {
    if (other < warp) scan.before += warp_totals[other];
    scan.total += warp_totals[other];
  }
  return scan;
}

}  // namespace segops::cuda
