// fuzz_cuda SEEDS: checks the emulated CUDA kernels on random problems.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "cuda/kernels.h"
#include "random_problems.h"

using namespace segops;

int main(int, char** argv) {
  int failed = 0;
  for (int seed = 0; seed < std::atoi(argv[1]); ++seed) {
    const bool segments = testing::CheckSegments(seed, 6000, [](const auto& batch) {
      std::vector<char> scratch(cuda::SegmentScratchBytes(batch.first.shape, batch.size), 0x5a);
      cuda::SegmentArgmax(batch, scratch.data(), nullptr);
    });
    const bool nonzero =
        testing::CheckNonzero(seed, seed % 50 ? 10'000 : 300'000, [](const auto& problem) {
          std::vector<char> scratch(cuda::NonzeroScratchBytes(problem.elements, problem.batch),
                                    0x5a);
          cuda::Nonzero(problem, scratch.data(), nullptr);
        });
    if (!segments) std::printf("wrong segments for seed %d\n", seed);
    if (!nonzero) std::printf("wrong nonzero for seed %d\n", seed);
    failed += !segments + !nonzero;
  }
  return failed != 0;
}
