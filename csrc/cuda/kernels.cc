// The operations that run on an NVIDIA GPU.
#include "cuda/kernels.h"

namespace segops::cuda {

std::span<const Kernel<cudaStream_t>> Kernels() {
  static constexpr Kernel<cudaStream_t> kKernels[] = {
      Export<cudaStream_t, ExtremumCall, ScratchBytes, Run>(),
      Export<cudaStream_t, TopKBatch, ScratchBytes, Run>(),
      Export<cudaStream_t, SumBatch, ScratchBytes, Run>(),
      Export<cudaStream_t, WinnersBatch, ScratchBytes, Run>(),
      Export<cudaStream_t, NonzeroProblem, ScratchBytes, Run>(),
  };
  return kKernels;
}

}  // namespace segops::cuda
