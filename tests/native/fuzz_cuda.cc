// fuzz_cuda SEEDS MAX_ELEMENTS: checks the emulated CUDA kernels on random problems.
#include <cstdlib>

#include "cuda/kernels.h"
#include "fuzz.h"

using namespace segops;

int main(int, char** argv) {
  int failed = 0;
  for (int seed = 0; seed < std::atoi(argv[1]); ++seed) {
    const int64_t max_elements = std::atoi(argv[2]) * (seed % 50 == 0 ? 30 : 1);
    failed += testing::CheckAll<cudaStream_t>(cuda::Kernels(), nullptr, seed, max_elements);
  }
  return failed != 0;
}
