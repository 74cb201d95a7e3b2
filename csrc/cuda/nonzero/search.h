#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "nonzero/problem.h"

namespace segops::cuda {

int64_t ScratchBytes(const NonzeroProblem& problem);
void Run(const NonzeroProblem& problem, void* scratch, cudaStream_t stream);

}  // namespace segops::cuda
