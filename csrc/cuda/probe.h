// The facts about the build that only code compiled by nvcc can report. nvcc compiles a file once
// for each architecture, so all other GPU queries are in gpu.cc, which the host compiler builds
// just once.
#pragma once

#include <cuda_runtime.h>

namespace segops::cuda {

// Checks that the current GPU can load the kernels. All of them are built for the same
// architectures, so it is enough to try one.
cudaError_t TryToLoadAKernel();

// The architectures that the kernels are built for, such as 900 for sm_90. The list ends with a
// zero.
extern const int kBuiltArchitectures[];

}  // namespace segops::cuda
