// The entry points of the operations that run on an NVIDIA GPU.
#pragma once

#include <cuda_runtime.h>

#include "extremum/problem.h"
#include "ffi/call.h"
#include "nonzero/problem.h"
#include "order/problem.h"
#include "sum/problem.h"
#include "winners/problem.h"

namespace segops::cuda {

// These kernels only enqueue work on the stream, and throw if a launch fails. Their scratch must be
// aligned to 16 bytes.
std::span<const Kernel<cudaStream_t>> Kernels();

// A reduction with the option that only CUDA has.
struct ExtremumCall : ExtremumBatch {
  static ExtremumCall Decode(const Call& call);

  // Asks to decline the call unless it makes far fewer global atomics than one per element. Callers
  // set it where XLA could answer with one exact scatter.
  bool only_if_fewer_atomics;
};

int64_t ScratchBytes(const ExtremumCall& batch);
void Run(const ExtremumCall& batch, void* scratch, cudaStream_t stream);

// Declines 64-bit values, whose score leaves no room in a key for an index. It also declines a
// large k.
int64_t ScratchBytes(const TopKBatch& batch);
void Run(const TopKBatch& batch, void* scratch, cudaStream_t stream);

// Sums have the same bits on every run and on every GPU. This declines ids, because the grouping of
// the maxima puts rows in no fixed order. Callers sort the rows and pass offsets. It also declines
// integers, whose sums XLA's scatter gets exactly, and repeats.
int64_t ScratchBytes(const SumBatch& batch);
void Run(const SumBatch& batch, void* scratch, cudaStream_t stream);

// The backward pass of a maximum with `take`, which has the same bits on every run too. It declines
// rows that are not sorted by their source.
int64_t ScratchBytes(const WinnersBatch& batch);
void Run(const WinnersBatch& batch, void* scratch, cudaStream_t stream);

int64_t ScratchBytes(const NonzeroProblem& problem);
void Run(const NonzeroProblem& problem, void* scratch, cudaStream_t stream);

}  // namespace segops::cuda
