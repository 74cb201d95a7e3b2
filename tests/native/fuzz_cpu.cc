// fuzz_cpu SEEDS LEVELS: checks the CPU kernels on random problems, with every instruction set that
// this CPU supports. Fails if those are fewer than LEVELS.
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "cpu/kernels.h"
#include "cpu/levels.h"
#include "fuzz.h"
#include "segment_argmax_kernel.h"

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

}  // namespace

int main(int, char** argv) {
#if defined(__SSE2__)
  _mm_setcsr(_mm_getcsr() | 0x8040);  // Flushes subnormals, as XLA does. New threads inherit it.
#endif
  const int seeds = std::atoi(argv[1]);
  const size_t levels = cpu::SupportedLevels().size();
  int failed = levels < static_cast<size_t>(std::atoi(argv[2]));
  std::printf("this CPU runs %zu instruction sets\n", levels);
  for (const cpu::Level level : cpu::SupportedLevels()) {
    cpu::UseLevel(cpu::NameOf(level));
    std::set<cpu::Strategy> reached;
    const auto note_strategy = [&](const testing::TestCall& call) {
      if (call.kernel != SegmentBatch::kName) return;
      reached.insert(cpu::ChooseStrategy(SegmentBatch::Decode(call)));
    };
    for (int seed = 0; seed < seeds; ++seed) {
      // Only large problems use threads, and only small ones are quick to check.
      const int64_t max_elements = seed % 7 == 0 ? 1'000'000 : 20'000;
      ThreadPerTask pool;
      const cpu::Threads threads(&pool, (int[]){1, 2, 3, 8, 64}[seed % 5]);
      failed += testing::CheckAll(cpu::Kernels(), threads, seed, max_elements, note_strategy);
    }
    std::printf("%s: %d seeds reached %zu strategies\n", cpu::NameOf(level), seeds, reached.size());
    failed += reached.size() != cpu::kStrategyCount;
  }
  return failed != 0;
}
