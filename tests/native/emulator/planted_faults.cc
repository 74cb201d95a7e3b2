// Runs a small kernel with the named fault, to show that the emulator catches it.
#include <cuda_runtime.h>

#include <cstdio>
#include <string_view>
#include <vector>

namespace {

constexpr int kThreads = 64, kTiles = 4;

// Reverses each tile, and gives each thread a ticket of its own.
__global__ void Reverse(int* output, int* tickets, std::string_view fault) {
  int* const staged = static_cast<int*>(DynamicSharedMemory());
  const int thread = threadIdx.x;
  for (int tile = blockIdx.x; tile < kTiles; tile += fault == "no-loop" ? kTiles : gridDim.x) {
    const int first = tile * kThreads;
    staged[thread] = first + thread;
    if (fault != "missing-barrier") __syncthreads();
    if (fault != "skipped-shuffle" || thread != 5) __shfl_xor_sync(0xffffffff, thread, 1);
    output[first + thread + (fault == "out-of-bounds")] = staged[kThreads - 1 - thread];
    // Taking two tickets in two steps is right only if no other thread comes in between.
    const int ticket = atomicAdd(tickets, 1);
    const bool is_interrupted = fault == "split-atomic" && atomicAdd(tickets, 1) != ticket + 1;
    if (is_interrupted) output[first + thread] = -1;
    __syncthreads();
  }
}

}  // namespace

int main(int, char** argv) {
  const std::string_view fault = argv[1];
  std::vector<int> output(kTiles * kThreads);
  int tickets = 0;
  const size_t shared_bytes = fault == "unasked-shared-memory" ? 50'000
                              : fault == "shared-overrun"      ? (kThreads - 1) * sizeof(int)
                                                               : kThreads * sizeof(int);
  const cudaLaunchConfig_t config = {dim3(fault == "no-blocks" ? 0 : kTiles), dim3(kThreads),
                                     shared_bytes, nullptr};
  emulator::CapGrids(2);
  if (cudaError_t error = cudaLaunchKernelEx(&config, Reverse, output.data(), &tickets, fault)) {
    return std::puts(error), 1;
  }
  for (int i = 0; i < static_cast<int>(output.size()); ++i) {
    if (output[i] != (i ^ (kThreads - 1))) return std::puts("wrong result"), 1;
  }
  const emulator::Counts counts = emulator::EmulatorTakeCounts();
  return counts.launches != 1 || counts.global_atomics != kTiles * kThreads;
}
