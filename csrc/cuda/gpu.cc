#include "cuda/gpu.h"

#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace segops::cuda {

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
  // cudaSetDevice changes the calling thread's current GPU, so the check runs on a separate thread.
  std::thread([&] {
    status = cudaSetDevice(gpu);
    if (status == cudaSuccess) status = TryToLoadAKernel();
  }).join();
  if (status == cudaSuccess) return std::nullopt;
  return cudaGetErrorString(status);
}

std::string BuiltWith() {
  std::string text = "CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
                     std::to_string(CUDART_VERSION % 1000 / 10);
  const char* separator = " for sm_";
  for (const int* built = kBuiltArchitectures; *built != 0; ++built) {
    text += separator + std::to_string(*built / 10);
    separator = ", sm_";
  }
  return text;
}

}  // namespace segops::cuda
