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

// Only code that nvcc compiles can report the next two, so they are in probe.cu. nvcc compiles a
// file once for each architecture, so all other queries are in gpu.cc.

// Checks that the current GPU can load the kernels. All of them are built for the same
// architectures, so it is enough to try one.
cudaError_t TryToLoadAKernel();

// The architectures that the kernels are built for, such as 900 for sm_90. The list ends with a
// zero.
extern const int kBuiltArchitectures[];

}  // namespace segops::cuda
