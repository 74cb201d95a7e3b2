// What only nvcc can tell about the build. It compiles a file once for each architecture, so all
// else about a GPU is in gpu.cc, which the host's compiler builds once.
#pragma once

#include <cuda_runtime.h>

namespace segops::cuda {

// All kernels are built for the same architectures, so this asks about one that stands for them.
cudaError_t TryToLoadAKernel();

// Such as 900 for sm_90. The list ends with a zero.
extern const int kBuiltArchitectures[];

}  // namespace segops::cuda
