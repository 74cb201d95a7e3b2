// What the CUDA runtime says about a GPU.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <optional>
#include <string>

namespace segops::cuda {

// Throws unless a call of the runtime succeeded.
void Check(cudaError_t status);

struct GpuLimits {
  int multiprocessors;
  int shared_bytes;  // The most that one block can ask for.
};

// The limits of the calling thread's current GPU. They are queried once per GPU and then cached.
GpuLimits Limits();

// The runtime's reason why these kernels cannot run on the GPU with that number, if there is one.
std::optional<std::string> WhyKernelsCannotRun(int gpu);

// The toolkit and the architectures, as in "CUDA 13.0 for sm_75, sm_90".
std::string BuiltWith();

}  // namespace segops::cuda
