// The search reads the data once and needs no scratch. A thread marks the nonzeros of one chunk,
// and then waits for its turn to add their number to a running count. The count of all earlier
// chunks tells it where in the output its coordinates go.
#include <algorithm>
#include <atomic>

#include "cpu/kernels.h"
#include "cpu/levels.h"
#include "cpu/nonzero/search_loops.h"
#include "cpu/threads.h"

namespace segops::cpu {
namespace {

class RunningCount {
 public:
  // Waits until all earlier chunks have added their hits (nonzeros), adds this chunk's, and returns
  // the total from before. The wait cannot deadlock: chunks start in ascending order, so every
  // earlier chunk is already running or done.
  int64_t Add(int64_t chunk, int64_t hits) {
    for (int64_t round = 0; turn_.load(std::memory_order_acquire) != chunk; ++round) Relax(round);
    const int64_t before = total();
    total_.store(before + hits, std::memory_order_relaxed);
    turn_.store(chunk + 1, std::memory_order_release);
    return before;
  }

  int64_t total() const { return total_.load(std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> turn_{0}, total_{0};
};

void Pad(const NonzeroProblem& problem, int64_t entry, int64_t begin, int64_t end) {
  for (int axis = 0; axis < problem.num_axes; ++axis) {
    problem.Coordinates(axis, entry).Visit([&]<class Index>(Index* coordinates) {
      std::fill(coordinates + begin, coordinates + end, Index(problem.Fill(axis, entry)));
    });
  }
}

void SearchEntry(const NonzeroProblem& problem, const NonzeroLoops& loops, int64_t entry,
                 Threads threads) {
  RunningCount count;
  threads.ForEachRange(problem.elements, kNonzeroChunk, [&](int64_t begin, int64_t end, int64_t) {
    uint64_t words[kNonzeroChunk / 64];
    const bool needed = problem.count_all || count.total() < problem.size;
    const int64_t hits =
        needed ? loops.mark_nonzeros(problem, entry, begin, end - begin, words) : 0;
    const int64_t position = count.Add(begin / kNonzeroChunk, hits);
    loops.write_nonzeros(problem, entry, begin, end - begin, words, hits, position);
  });
  const int64_t found = count.total();
  problem.SetCount(entry, found);
  threads.ForEachRange(Max<int64_t>(problem.size - found, 0), kBytesPerThread / 4,
                       [&](int64_t begin, int64_t end, int64_t) {
                         Pad(problem, entry, found + begin, found + end);
                       });
}

}  // namespace

void Run(const NonzeroProblem& problem, void*, Threads threads) {
  const NonzeroLoops& loops = LoopsAt<NonzeroLoops>();
  const int64_t entry_bytes = problem.elements * problem.type.bytes +
                              problem.size * problem.num_axes * 4 + kEntryOverheadBytes;
  const EntryPlan plan = {problem.batch, 0, UsefulThreads(0, problem.batch * entry_bytes)};
  plan.ForEachRange(nullptr, threads, [&](Range entries, char*, Threads within) {
    if (problem.elements <= kMaxTinyNonzero && problem.size <= kNonzeroBlock) {
      return loops.search_tiny(problem, entries);
    }
    for (int64_t entry = entries.begin; entry < entries.end; ++entry)
      SearchEntry(problem, loops, entry, within);
  });
}

}  // namespace segops::cpu
