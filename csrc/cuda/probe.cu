#include "cuda/gpu.h"

namespace segops::cuda {
namespace {

__global__ void Probe() {}

}  // namespace

cudaError_t TryToLoadAKernel() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, Probe);
}

const int kBuiltArchitectures[] = {__CUDA_ARCH_LIST__, 0};

}  // namespace segops::cuda
