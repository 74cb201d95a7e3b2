// Launching, and the building blocks that the kernels share.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "common/base.h"
#include "cuda/launch_parameters.h"

#define SEGOPS_KERNEL __global__ void __launch_bounds__(kBlockThreads, kResidentBlocks)
#define SEGOPS_LEAN_KERNEL __global__ void __launch_bounds__(kBlockThreads, kLeanResidentBlocks)

namespace segops::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

inline void Check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("jax_segops: CUDA error: ") + cudaGetErrorString(status));
  }
}

template <class... Parameters, class... Arguments>
void LaunchAll(void (*kernel)(Parameters...), int64_t blocks, cudaStream_t stream,
               const Arguments&... arguments) {
  if (blocks == 0) return;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(kBlockThreads);
  config.stream = stream;
  Check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// For kernels that loop over their work, and so may get fewer blocks than they ask for.
template <class Kernel, class... Arguments>
void Launch(Kernel kernel, int64_t blocks, cudaStream_t stream, const Arguments&... arguments) {
  LaunchAll(kernel, Min(blocks, kMaxBlocks), stream, arguments...);
}

inline int64_t BlocksFor(int64_t threads) { return CeilDiv(threads, kBlockThreads); }

__device__ __forceinline__ int Lane() { return threadIdx.x % kWarpSize; }
__device__ __forceinline__ int64_t GridThreads() { return int64_t{gridDim.x} * kBlockThreads; }
__device__ __forceinline__ int64_t GridThread() {
  return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
}

// Of numbers that are not negative. A division of 64 bits takes several times as long as one of 32.
__device__ __forceinline__ int64_t Quotient(int64_t a, int64_t b) {
  if (b == 1) return a;
  return (a | b) >> 32 == 0 ? static_cast<uint32_t>(a) / static_cast<uint32_t>(b) : a / b;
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
  T before;  // Combined over the threads before this one.
  T total;
};

// All threads of the block must call this. It is a barrier. Zero must change nothing in `combine`.
template <class T, class Combine>
__device__ __forceinline__ Scan<T> ScanBlock(T value, Combine combine) {
  __shared__ T warp_totals[kBlockThreads / kWarpSize];
  const int warp = threadIdx.x / kWarpSize;
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T other = __shfl_up_sync(kAllLanes, value, distance);
    if (Lane() >= distance) value = combine(value, other);
  }
  const T before = __shfl_up_sync(kAllLanes, value, 1);
  __syncthreads();  // The previous scan's totals have been read.
  if (Lane() == kWarpSize - 1) warp_totals[warp] = value;
  __syncthreads();
  Scan<T> scan = {Lane() == 0 ? 0 : before, 0};
  for (int other = 0; other < kBlockThreads / kWarpSize; ++other) {
    if (other < warp) scan.before = combine(scan.before, warp_totals[other]);
    scan.total = combine(scan.total, warp_totals[other]);
  }
  return scan;
}

template <class T>
__device__ __forceinline__ Scan<T> ScanBlock(T value) {
  return ScanBlock(value, [](T a, T b) { return a + b; });
}

}  // namespace segops::cuda
