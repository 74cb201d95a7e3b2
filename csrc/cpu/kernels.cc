// The operations that run on a CPU.
#include "cpu/kernels.h"

namespace segops::cpu {
namespace {

// Deviations are decoded in their own way, and then run as the sum or the spread that they are.
template <class Problem>
struct AsBase {
  static int64_t ScratchBytes(const Problem& batch) { return cpu::ScratchBytes(batch); }
  static void Run(const Problem& batch, void* scratch, Threads threads) {
    cpu::Run(batch, scratch, threads);
  }
  static std::string Describe(const Problem& batch) { return cpu::Describe(batch); }
  static constexpr Kernel<Threads> kKernel =
      Export<Threads, Problem, ScratchBytes, Run, Describe>(kSumStrategies);
};

}  // namespace

std::span<const Kernel<Threads>> Kernels() {
  static constexpr Kernel<Threads> kKernels[] = {
      Export<Threads, ExtremumBatch, ScratchBytes, Run, Describe>(kExtremumStrategies),
      Export<Threads, WinnersBatch, ScratchBytes, Run>(),
      Export<Threads, SumBatch, ScratchBytes, Run, Describe>(kSumStrategies),
      Export<Threads, SpreadBatch, ScratchBytes, Run, Describe>(kSumStrategies),
      Export<Threads, DotBatch, ScratchBytes, Run>(),
      AsBase<DeviationSumBatch>::kKernel,
      AsBase<DeviationSpreadBatch>::kKernel,
      Export<Threads, ExponentialBatch, ScratchBytes, Run>(),
      Export<Threads, TopKBatch, ScratchBytes, Run, Describe>(kTopKStrategies),
      Export<Threads, RankBatch, ScratchBytes, Run, Describe>(kRankStrategies),
      Export<Threads, NonzeroProblem, ScratchBytes, Run>(),
  };
  return kKernels;
}

}  // namespace segops::cpu
