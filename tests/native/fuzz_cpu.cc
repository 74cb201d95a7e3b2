// fuzz_cpu SEEDS: checks the CPU kernels on random problems, with every supported instruction set.
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "cpu/loops.h"
#include "nonzero_kernel.h"
#include "random_problems.h"
#include "segment_argmax_kernel.h"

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

}  // namespace

int main(int, char** argv) {
  const int seeds = std::atoi(argv[1]);
  int failed = 0;
  for (const cpu::Loops* loops : cpu::SupportedLoops()) {
    cpu::UseLoops(loops->name);
    std::set<cpu::Strategy> reached;
    for (int seed = 0; seed < seeds; ++seed) {
      // Only large problems use threads, and only small ones are quick to check.
      const int64_t max_elements = seed % 7 == 0 ? 1'500'000 : 20'000;
      ThreadPerTask pool;
      const cpu::Threads threads(&pool, (int[]){1, 2, 3, 8, 64}[seed % 5]);
      const bool segments = testing::CheckSegments(seed, max_elements, [&](const auto& batch) {
        reached.insert(cpu::ChooseStrategy(batch.first.shape));
        std::vector<char> scratch(cpu::SegmentScratchBytes(batch.first.shape, batch.size), 0x5a);
        cpu::SegmentArgmax(batch, scratch.data(), threads);
      });
      const bool nonzero = testing::CheckNonzero(
          seed, max_elements, [&](const auto& problem) { cpu::Nonzero(problem, threads); });
      if (!segments) std::printf("wrong segments for seed %d\n", seed);
      if (!nonzero) std::printf("wrong nonzero for seed %d\n", seed);
      failed += !segments + !nonzero;
    }
    std::printf("%s: %d seeds reached %zu strategies\n", loops->name, seeds, reached.size());
    failed += reached.size() != 5;
  }
  return failed != 0;
}
