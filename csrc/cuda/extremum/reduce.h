#pragma once

#include <cuda_runtime.h>

#include "extremum/problem.h"

namespace segops::cuda {

// A reduction with the option that only CUDA has.
struct ExtremumCall : ExtremumBatch {
  static ExtremumCall Decode(const Call& call);

  // Asks to decline the call unless it makes far fewer global atomics than one per element. Callers
  // set it where XLA could answer with one exact scatter.
  bool only_if_fewer_atomics;
};

int64_t ScratchBytes(const ExtremumCall& batch);
void Run(const ExtremumCall& batch, void* scratch, cudaStream_t stream);

}  // namespace segops::cuda
