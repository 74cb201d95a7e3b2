// The operations that run on a CPU.
#include "cpu/kernels.h"

namespace segops::cpu {

std::span<const Kernel<Threads>> Kernels() {
  static constexpr Kernel<Threads> kKernels[] = {
      Export<Threads, ExtremumBatch, ScratchBytes, Run, Describe>(kExtremumStrategies),
      Export<Threads, WinnersBatch, ScratchBytes, Run>(),
      Export<Threads, SumBatch, ScratchBytes, Run, Describe>(kSumStrategies),
      Export<Threads, SpreadBatch, ScratchBytes, Run, Describe>(kSumStrategies),
      Export<Threads, DotBatch, ScratchBytes, Run>(),
      Export<Threads, SumBatch, ScratchBytes, Run, Describe, DeviationSumBatch>(kSumStrategies),
      Export<Threads, SpreadBatch, ScratchBytes, Run, Describe, DeviationSpreadBatch>(
          kSumStrategies),
      Export<Threads, ExponentialBatch, ScratchBytes, Run>(),
      Export<Threads, TopKBatch, ScratchBytes, Run, Describe>(kTopKStrategies),
      Export<Threads, RankBatch, ScratchBytes, Run, Describe>(kRankStrategies),
      Export<Threads, SortProblem, ScratchBytes, Run>(),
      Export<Threads, NonzeroProblem, ScratchBytes, Run>(),
  };
  return kKernels;
}

}  // namespace segops::cpu
