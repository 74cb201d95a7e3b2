// Stands in for CUDA's header, so that a host compiler builds the real kernels and launch code.
// It covers only what they use.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "scheduler.h"

#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
// One block runs at a time.
#define __shared__ static

#define CUDART_VERSION 13000
#define __CUDA_ARCH_LIST__ 900, 750

struct dim3 {
  constexpr dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};

// Reads as the running thread's own value.
template <unsigned emulator::Position::* kField>
struct BuiltIn {
  struct {
    operator unsigned() const { return emulator::Where().*kField; }
  } x;
};
inline constexpr BuiltIn<&emulator::Position::thread> threadIdx{};
inline constexpr BuiltIn<&emulator::Position::block> blockIdx{};
inline constexpr BuiltIn<&emulator::Position::blocks> gridDim{};

using cudaStream_t = struct EmulatedStream*;
using cudaError_t = const char*;
inline constexpr cudaError_t cudaSuccess = nullptr;

inline cudaError_t cudaDriverGetVersion(int* version) { return *version = 0, cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) { return error; }

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  const auto call = [&] { kernel(arguments...); };
  return emulator::Run(
      config->gridDim.x, config->blockDim.x,
      [](const void* closure) { (*static_cast<decltype(&call)>(closure))(); }, &call);
}

inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t count, cudaStream_t) {
  std::memset(to, byte, count);
  return cudaSuccess;
}

inline void __syncthreads() { emulator::Barrier(); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }

inline unsigned long long atomicMax(unsigned long long* address, unsigned long long value) {
  unsigned long long old = __atomic_load_n(address, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(address, &old, old < value ? value : old, false,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
  return old;
}

struct alignas(16) ulonglong2 {
  unsigned long long x, y;
};

inline ulonglong2 __ldcg(const ulonglong2* pair) {
  return {__atomic_load_n(&pair->x, __ATOMIC_RELAXED), __atomic_load_n(&pair->y, __ATOMIC_RELAXED)};
}

inline unsigned __ballot_sync(unsigned lanes, bool vote) { return emulator::Ballot(lanes, vote); }

template <class T>
T __shfl_up_sync(unsigned lanes, T value, int distance) {
  return static_cast<T>(emulator::Shuffle(lanes, value, int(threadIdx.x % 32) - distance));
}

template <class T>
T __shfl_down_sync(unsigned lanes, T value, int distance) {
  return static_cast<T>(emulator::Shuffle(lanes, value, int(threadIdx.x % 32) + distance));
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int bits) {
  return static_cast<T>(emulator::Shuffle(lanes, value, int(threadIdx.x % 32) ^ bits));
}
