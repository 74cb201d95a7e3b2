#include <cuda_runtime.h>

#include <algorithm>

#include "cuda/requirements.h"

namespace segops::cuda {

int ToolkitVersion() { return CUDART_VERSION; }

int DriverVersion() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

int OldestArchitecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

}  // namespace segops::cuda
