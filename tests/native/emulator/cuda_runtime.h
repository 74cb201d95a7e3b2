// Stands in for CUDA's header, so that a host compiler builds the real kernels and launch code.
// It covers only what they use.
#pragma once

#include "intrinsics.h"
#include "runtime.h"

#define CUDART_VERSION 13000
#define __CUDA_ARCH_LIST__ 750, 900

using cudaStream_t = struct EmulatedStream*;
using cudaError_t = const char*;
inline constexpr cudaError_t cudaSuccess = nullptr;

inline const char* cudaGetErrorString(cudaError_t error) { return error; }

inline cudaError_t cudaGetDevice(int* gpu) { return *gpu = emulator::CurrentGpu(), cudaSuccess; }

inline cudaError_t cudaSetDevice(int gpu) {
  if (gpu < 0 || gpu >= std::ssize(emulator::kGpus)) return "invalid device ordinal";
  return emulator::CurrentGpu() = gpu, cudaSuccess;
}

inline constexpr auto cudaDevAttrMultiProcessorCount = &emulator::Gpu::multiprocessors;
inline constexpr auto cudaDevAttrMaxSharedMemoryPerBlockOptin = &emulator::Gpu::shared_bytes;

inline cudaError_t cudaDeviceGetAttribute(int* value, int emulator::Gpu::* attribute, int gpu) {
  return *value = emulator::kGpus[gpu].*attribute, cudaSuccess;
}

struct cudaFuncAttributes {};

inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, void (*)()) { return cudaSuccess; }

inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t count, cudaStream_t) {
  return emulator::Memset(to, byte, count), cudaSuccess;
}

struct dim3 {
  constexpr dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

template <auto kFunction, class... Arguments>
cudaError_t EmulatedLaunch(const cudaLaunchConfig_t* config, const Arguments&... arguments) {
  const auto call = [&] { kFunction(arguments...); };
  return emulator::Launch(
      emulator::kKernelOf<kFunction>, config->gridDim.x, config->blockDim.x,
      config->dynamicSmemBytes,
      [](const void* closure) { (*static_cast<decltype(&call)>(closure))(); }, &call);
}

// These are macros so that the kernel becomes a template argument, which registers it.
#define cudaLaunchKernelEx(config, kernel, ...) EmulatedLaunch<kernel>(config, __VA_ARGS__)
#define cudaFuncSetAttribute(kernel, max_dynamic_shared_memory_size, bytes) \
  emulator::AllowSharedBytes(emulator::kKernelOf<kernel>, bytes)
