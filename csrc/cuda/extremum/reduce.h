#pragma once

#include <cuda_runtime.h>

#include "extremum/problem.h"

namespace segops::cuda {

int64_t ScratchBytes(const ExtremumBatch& batch);
void Run(const ExtremumBatch& batch, void* scratch, cudaStream_t stream);

}  // namespace segops::cuda
