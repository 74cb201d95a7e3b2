// Runs a small kernel with the named fault, to show that the emulator catches it.
#include <cuda_runtime.h>

#include <cstdio>
#include <string_view>
#include <vector>

namespace {

constexpr int kThreads = 64;

__global__ void Reverse(int* output, std::string_view fault) {
  __shared__ int staged[kThreads];
  const int thread = threadIdx.x, first = blockIdx.x * kThreads;
  staged[thread] = first + thread;
  if (fault != "missing-barrier") __syncthreads();
  if (fault != "skipped-shuffle" || thread != 5) __shfl_xor_sync(0xffffffff, thread, 1);
  output[first + thread + (fault == "out-of-bounds")] = staged[kThreads - 1 - thread];
}

}  // namespace

int main(int, char** argv) {
  const std::string_view fault = argv[1];
  const unsigned blocks = fault == "no-blocks" ? 0 : 2;
  std::vector<int> output(blocks * kThreads);
  const cudaLaunchConfig_t config = {dim3(blocks), dim3(kThreads), nullptr};
  if (cudaError_t error = cudaLaunchKernelEx(&config, Reverse, output.data(), fault)) {
    return std::puts(error), 1;
  }
  for (int i = 0; i < static_cast<int>(output.size()); ++i) {
    if (output[i] != (i ^ (kThreads - 1))) return std::puts("wrong result"), 1;
  }
}
