// The entry points of the operations that run on a CPU. ScratchBytes is enough for any number of
// threads, and Describe names the strategy that Run takes.
#pragma once

#include "cpu/threads.h"
#include "extremum/problem.h"
#include "ffi/call.h"
#include "nonzero/problem.h"
#include "order/problem.h"
#include "sum/problem.h"
#include "winners/problem.h"

namespace segops::cpu {

inline constexpr std::string_view kExtremumStrategies[] = {"key table", "row table", "value table",
                                                           "grouped rows", "output table"};
int64_t ScratchBytes(const ExtremumBatch& batch);
void Run(const ExtremumBatch& batch, void* scratch, Threads threads);
std::string Describe(const ExtremumBatch& batch);

int64_t ScratchBytes(const WinnersBatch& batch);
void Run(const WinnersBatch& batch, void* scratch, Threads threads);

inline constexpr std::string_view kSumStrategies[] = {"sum table", "grouped rows"};
int64_t ScratchBytes(const SumBatch& batch);
void Run(const SumBatch& batch, void* scratch, Threads threads);
std::string Describe(const SumBatch& batch);

int64_t ScratchBytes(const SpreadBatch& batch);
void Run(const SpreadBatch& batch, void* scratch, Threads threads);
std::string Describe(const SpreadBatch& batch);

int64_t ScratchBytes(const DotBatch& batch);
void Run(const DotBatch& batch, void* scratch, Threads threads);

int64_t ScratchBytes(const ExponentialBatch& batch);
void Run(const ExponentialBatch& batch, void* scratch, Threads threads);

inline constexpr std::string_view kTopKStrategies[] = {"place table", "groups"};
int64_t ScratchBytes(const TopKBatch& batch);
void Run(const TopKBatch& batch, void* scratch, Threads threads);
std::string Describe(const TopKBatch& batch);

inline constexpr std::string_view kRankStrategies[] = {"counters", "groups", "hash table"};
int64_t ScratchBytes(const RankBatch& batch);
void Run(const RankBatch& batch, void* scratch, Threads threads);
std::string Describe(const RankBatch& batch);

int64_t ScratchBytes(const SortProblem& problem);
void Run(const SortProblem& problem, void* scratch, Threads threads);

inline int64_t ScratchBytes(const NonzeroProblem&) { return 0; }
void Run(const NonzeroProblem& problem, void* scratch, Threads threads);

inline std::span<const Kernel<Threads>> Kernels() {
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

// Lets tests and benchmarks overrule a kernel's choice. Returns the strategy whose number is
// `forced`, or `fastest` if `forced` is negative. Returns nothing if the forced one cannot run this
// problem. `names` has an entry for each strategy.
template <class Strategy, class CanRun>
std::optional<Strategy> ForcedOr(Strategy fastest, int64_t forced,
                                 std::span<const std::string_view> names, CanRun can_run) {
  if (forced < 0) return fastest;
  Require(forced < std::ssize(names), "there is no strategy with that number");
  const auto strategy = static_cast<Strategy>(forced);
  return can_run(strategy) ? std::optional(strategy) : std::nullopt;
}

}  // namespace segops::cpu
