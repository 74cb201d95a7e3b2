// fuzz_cpu SEEDS LEVELS: checks the CPU kernels on random problems, with every instruction set that
// this CPU supports. Fails if those are fewer than LEVELS, or if a strategy was never reached.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/kernels.h"
#include "cpu/levels.h"
#include "fuzz.h"

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

using namespace segops;

namespace {

// A thread per task, which may well start after its loop has ended.
class ThreadPerTask final : public cpu::Pool {
 public:
  ~ThreadPerTask() {
    for (std::thread& thread : threads_) thread.join();
  }

  void Schedule(std::function<void()> task) override {
    const std::lock_guard lock(mutex_);
    threads_.emplace_back(std::move(task));
  }

 private:
  std::mutex mutex_;
  std::vector<std::thread> threads_;
};

// Forces a random strategy on two calls in three, so that each is checked on all that it can run
// and not only where it is the fastest. Counts how often each one ran.
class StrategyPicker {
 public:
  explicit StrategyPicker(uint64_t seed) : random_(seed) {}

  void Pick(testing::TestCall& call) {
    const auto& kernel = FindKernel(cpu::Kernels(), call.kernel);
    if (kernel.strategies.empty()) return;
    std::vector<int64_t> able;
    for (int64_t strategy = 0; strategy < std::ssize(kernel.strategies); ++strategy) {
      call.options["strategy"] = strategy;
      const int64_t bytes = kernel.scratch_bytes(call);
      if (bytes != kDeclined && bytes <= kMaxScratchBytes) able.push_back(strategy);
    }
    call.options["strategy"] =
        able.empty() || random_.OneIn(3) ? -1 : able[random_.Below(able.size())];
    ++runs_[std::string(kernel.name) + ": " + kernel.describe(call)];
  }

  int CountUnreached() const {
    int unreached = 0;
    const auto expect = [&](const std::string& name) {
      if (runs_.contains(name)) return;
      std::printf("no problem reached %s\n", name.c_str());
      ++unreached;
    };
    for (const auto& kernel : cpu::Kernels()) {
      for (const std::string_view strategy : kernel.strategies) {
        expect(std::string(kernel.name) + ": " + std::string(strategy));
      }
    }
    return unreached;
  }

 private:
  // A strategy with a table for all segments could take gigabytes if it were forced.
  static constexpr int64_t kMaxScratchBytes = 256 << 20;

  testing::Random random_;
  std::map<std::string, int> runs_;
};

bool IsForGpus(const testing::TestCall& call) {
  return call.FindOperand("row_numbers").has_value();
}

}  // namespace

int main(int, char** argv) {
#if defined(__SSE2__)
  _mm_setcsr(_mm_getcsr() | 0x8040);  // Flushes subnormals, as XLA does. New threads inherit it.
#endif
  testing::takes_lengths = true;
  const int seeds = std::atoi(argv[1]);
  const size_t levels = cpu::SupportedLevels().size();
  int failed = levels < static_cast<size_t>(std::atoi(argv[2]));
  std::printf("this CPU runs %zu instruction sets\n", levels);
  for (const cpu::Level level : cpu::SupportedLevels()) {
    cpu::UseLevel(cpu::NameOf(level));
    StrategyPicker picker(static_cast<uint64_t>(level));
    for (int seed = 0; seed < seeds; ++seed) {
      // Only large problems use threads, and only small ones are quick to check.
      const int64_t max_elements = seed % 7 == 0 ? 1'000'000 : 20'000;
      ThreadPerTask pool;
      const cpu::Threads threads(&pool, (int[]){1, 2, 3, 16, 64}[seed % 5]);
      failed += testing::CheckAll(
          cpu::Kernels(), threads, seed, max_elements,
          [&](testing::TestCall& call) { picker.Pick(call); }, IsForGpus);
    }
    std::printf("%s: checked %d seeds\n", cpu::NameOf(level), seeds);
    failed += picker.CountUnreached();
  }
  return failed != 0;
}
