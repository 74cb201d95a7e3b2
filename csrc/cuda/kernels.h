#pragma once

#include <cuda_runtime.h>

#include <span>

#include "ffi/kernel.h"

namespace segops::cuda {

// These kernels only enqueue work on the stream, and throw if a launch fails. Their scratch must be
// aligned to 16 bytes.
std::span<const Kernel<cudaStream_t>> Kernels();

}  // namespace segops::cuda
