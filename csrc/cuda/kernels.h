// The CUDA kernels. They only enqueue work on `stream`, and throw if a launch fails.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "common/nonzero_problem.h"
#include "common/segment_problem.h"

namespace segops::cuda {

// Each is at most `batch` times the bytes for one entry.
int64_t SegmentScratchBytes(const SegmentShape& shape, int64_t batch);
int64_t NonzeroScratchBytes(int64_t elements, int64_t batch);

// Scratch is aligned to 8 bytes.
void SegmentArgmax(const SegmentBatch& batch, void* scratch, cudaStream_t stream);
void Nonzero(const NonzeroProblem& problem, void* scratch, cudaStream_t stream);

}  // namespace segops::cuda
