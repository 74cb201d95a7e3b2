#pragma once

#include <cuda_runtime.h>

#include "ffi/kernel.h"
#include "order/problem.h"

namespace segops::cuda {

// Declines 64-bit values, whose score leaves no room in a key for an index. It also declines a
// large k.
int64_t ScratchBytes(const TopKBatch& batch);
void Run(const TopKBatch& batch, void* scratch, cudaStream_t stream);

}  // namespace segops::cuda
