#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "cuda/gpu.h"

namespace segops::cuda {
namespace {

// All kernels are built for the same architectures, so this one stands for them.
__global__ void Probe() {}

}  // namespace

void Check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("jax_segops: CUDA error: ") + cudaGetErrorString(status));
  }
}

GpuLimits Limits() {
  static std::mutex mutex;
  static std::map<int, GpuLimits> known;
  int gpu;
  Check(cudaGetDevice(&gpu));
  const std::lock_guard lock(mutex);
  if (!known.contains(gpu)) {
    GpuLimits limits;
    Check(cudaDeviceGetAttribute(&limits.multiprocessors, cudaDevAttrMultiProcessorCount, gpu));
    Check(
        cudaDeviceGetAttribute(&limits.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu));
    known[gpu] = limits;
  }
  return known[gpu];
}

std::optional<std::string> WhyKernelsCannotRun(int gpu) {
  cudaError_t status;
  // Each thread has a current GPU, and that of the caller must stay as it is.
  std::thread([&] {
    cudaFuncAttributes attributes;
    status = cudaSetDevice(gpu);
    if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, Probe);
  }).join();
  if (status == cudaSuccess) return std::nullopt;
  return cudaGetErrorString(status);
}

std::string BuiltWith() {
  std::string text = "CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
                     std::to_string(CUDART_VERSION % 1000 / 10);
  const char* separator = " for sm_";
  for (const int architecture : {__CUDA_ARCH_LIST__}) {
    text += separator + std::to_string(architecture / 10);
    separator = ", sm_";
  }
  return text;
}

}  // namespace segops::cuda
