// Sums over segments that have the same bits on every run and on every GPU.
#pragma once

#include <cuda_runtime.h>

#include "sum/problem.h"
#include "sum_of_winners/problem.h"

namespace segops::cuda {

// Declines ids, because the grouping of the maxima puts rows in no fixed order. Callers sort the
// rows and pass offsets. It also declines integers, whose sums XLA's scatter gets exactly, and
// repeats and centres.
int64_t ScratchBytes(const SumBatch& batch);
void Run(const SumBatch& batch, void* scratch, cudaStream_t stream);

int64_t ScratchBytes(const SumOfWinnersBatch& batch);
void Run(const SumOfWinnersBatch& batch, void* scratch, cudaStream_t stream);

}  // namespace segops::cuda
