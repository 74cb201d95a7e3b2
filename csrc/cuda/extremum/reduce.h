#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "extremum/problem.h"

namespace segops::cuda {

int64_t ScratchBytes(const SegmentBatch& batch);
void Run(const SegmentBatch& batch, void* scratch, cudaStream_t stream);

}  // namespace segops::cuda
