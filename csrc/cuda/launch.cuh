// Launching a kernel, and a thread's place in it.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "common/base.h"
#include "cuda/gpu.h"
#include "cuda/launch_parameters.h"

// SEGOPS_KERNEL declares a kernel for blocks of kBlockThreads threads. SEGOPS_ANY_BLOCK_KERNEL
// declares one for blocks of any size up to kMaxBlockThreads.
#define SEGOPS_KERNEL \
  __global__ void __launch_bounds__(kBlockThreads, kMaxBlockThreads / kBlockThreads)
#define SEGOPS_ANY_BLOCK_KERNEL __global__ void __launch_bounds__(kMaxBlockThreads, 1)
#define SEGOPS_DEVICE __device__ __forceinline__

namespace segops::cuda {

inline constexpr unsigned kAllLanes = 0xffffffff;

struct Grid {
  int64_t blocks;
  int threads = kBlockThreads;
  int64_t shared_bytes = 0;  // For DynamicSharedMemory.
};

inline Grid GridOf(int64_t threads) { return {CeilDiv(threads, kBlockThreads)}; }

// The kernel may get fewer blocks than `grid` asks for, so it must loop over its work.
template <auto kKernel, class... Arguments>
void Launch(cudaStream_t stream, Grid grid, const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.shared_bytes > kAssuredSharedBytes) {
    // This limit is shared by all host threads. Always setting it to the maximum means that no
    // thread can lower it below what another one needs.
    Check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               Limits().shared_bytes));
  }
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(Min(grid.blocks, kMaxBlocks)));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  Check(cudaLaunchKernelEx(&config, kKernel, arguments...));
}

#ifdef __CUDACC__  // The emulator defines its own.
SEGOPS_DEVICE void* DynamicSharedMemory() {
  extern __shared__ uint4 memory[];
  return memory;
}
#endif

SEGOPS_DEVICE int Lane() { return threadIdx.x % kWarpSize; }
SEGOPS_DEVICE int64_t GridThreads() { return int64_t{gridDim.x} * blockDim.x; }
SEGOPS_DEVICE int64_t GridThread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

struct Division {
  int64_t quotient, remainder;
};

// For numbers that are not negative. A GPU takes several times as long to divide 64 bits as 32.
SEGOPS_DEVICE Division Divide(int64_t a, int64_t b) {
  if (b == 1) return {a, 0};
  if (a < b) return {0, a};
  const int64_t quotient =
      a >> 32 == 0 ? static_cast<uint32_t>(a) / static_cast<uint32_t>(b) : a / b;
  return {quotient, a - quotient * b};
}

}  // namespace segops::cuda
