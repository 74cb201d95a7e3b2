// Built without sanitizer instrumentation: all fibers share this state by design.
#include "scheduler.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

#include "fiber.h"

namespace emulator {
namespace {

enum class Stop { kAtomic, kShuffle, kBallot, kMatch, kBarrier, kExit };

struct Thread {
  Fiber fiber;
  Stop stop;
  bool waits_for_warp;
  int64_t loads;
  uint64_t sent;
  uint64_t published;  // `sent` as it was when the whole warp had arrived.
};

Thread all_threads[kMaxThreads];
unsigned started_threads = 0;
Position position;
Work work;
std::vector<char>* shared_memory;
void (*current_kernel)(const void*);
const void* current_closure;
std::minstd_rand random_order(std::getenv("EMULATOR_SEED") ? std::atoi(std::getenv("EMULATOR_SEED"))
                                                           : 1);

// Successive barriers alternate tokens, or a warp that ran ahead would seem to be waited for.
struct {
  int64_t block_start, block_end, barriers[2];
} tokens;
unsigned barriers_passed;

void Require(bool holds, const char* fault) {
  if (holds) return;
  std::fprintf(stderr, "CUDA emulator: %s\n", fault);
  std::_Exit(1);
}

void StopAt(Stop stop) {
  Thread& self = all_threads[position.thread];
  self.stop = stop;
  self.fiber.Suspend();
}

void ThreadMain() {
  all_threads[position.thread].fiber.Entered();
  for (;;) {
    Acquire(&tokens.block_start);
    all_threads[position.thread].loads = 0;
    current_kernel(current_closure);
    Release(&tokens.block_end);
    StopAt(Stop::kExit);
  }
}

const Thread* MeetWarp(Stop stop, unsigned lanes, uint64_t value) {
  Require(lanes == 0xffffffff, "only whole warps are emulated");
  all_threads[position.thread].sent = value;
  StopAt(stop);
  return all_threads + position.thread / kWarpSize * kWarpSize;
}

std::vector<unsigned> Shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random_order);
  return order;
}

// Runs a warp up to a barrier or to its end, or until some of its lanes pause before an atomic.
Stop RunWarp(unsigned warp) {
  Thread* lanes = all_threads + warp * kWarpSize;
  const unsigned first = random_order(), step = random_order() | 1;
  for (;;) {
    bool has_paused = false;
    for (unsigned i = 0; i < kWarpSize; ++i) {
      const unsigned lane = (first + i * step) % kWarpSize;
      if (lanes[lane].waits_for_warp) continue;
      position.thread = warp * kWarpSize + lane;
      lanes[lane].fiber.Resume();
      lanes[lane].waits_for_warp = lanes[lane].stop != Stop::kAtomic;
      has_paused |= !lanes[lane].waits_for_warp;
    }
    if (has_paused) return Stop::kAtomic;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      Require(lanes[lane].stop == lanes[0].stop, "some lanes skipped a warp operation or barrier");
      lanes[lane].published = lanes[lane].sent;
      lanes[lane].waits_for_warp = false;
    }
    if (lanes[0].stop == Stop::kBarrier || lanes[0].stop == Stop::kExit) return lanes[0].stop;
  }
}

void RunBlock(unsigned warps, size_t shared_bytes) {
  // It has the exact size and holds junk, so that an overrun or a missing clear shows.
  std::vector<char> shared(shared_bytes, 0x5a);
  shared_memory = &shared;
  Release(&tokens.block_start);
  for (unsigned exited = 0; exited < warps; ++barriers_passed) {
    for (std::vector<unsigned> running = Shuffled(warps); !running.empty();) {
      std::swap(running[random_order() % running.size()], running.back());
      const Stop stop = RunWarp(running.back());
      if (stop != Stop::kAtomic) running.pop_back();
      exited += stop == Stop::kExit;
    }
    Require(exited == 0 || exited == warps, "some warps skipped a barrier");
  }
  Acquire(&tokens.block_end);
  shared_memory = nullptr;
}

}  // namespace

Work RunGrid(unsigned blocks, unsigned threads, size_t shared_bytes, void (*kernel)(const void*),
             const void* closure) {
  while (started_threads < threads) all_threads[started_threads++].fiber.Reset(ThreadMain);
  current_kernel = kernel;
  current_closure = closure;
  position.blocks = blocks;
  position.threads = threads;
  work = {};
  for (unsigned block : Shuffled(blocks)) {
    position.block = block;
    RunBlock(threads / kWarpSize, shared_bytes);
  }
  return work;
}

Position Where() { return position; }

void* SharedMemory() { return shared_memory->data(); }

void BeforeAtomic(const void* address) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(SharedMemory());
  work.global_atomics += offset >= shared_memory->size();
  if (random_order() % 2 == 0) StopAt(Stop::kAtomic);
}

void CountLoad() {
  work.most_loads = std::max(work.most_loads, ++all_threads[position.thread].loads);
}

void Barrier() {
  void* token = &tokens.barriers[barriers_passed % 2];
  Release(token);
  StopAt(Stop::kBarrier);
  Acquire(token);
}

unsigned Ballot(unsigned lanes, bool vote) {
  const Thread* warp = MeetWarp(Stop::kBallot, lanes, vote);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) votes |= warp[lane].published << lane;
  return votes;
}

unsigned Match(unsigned lanes, uint64_t value) {
  const Thread* warp = MeetWarp(Stop::kMatch, lanes, value);
  unsigned peers = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    peers |= unsigned{warp[lane].published == value} << lane;
  }
  return peers;
}

uint64_t Shuffle(unsigned lanes, uint64_t value, int source) {
  const Thread* warp = MeetWarp(Stop::kShuffle, lanes, value);
  return source >= 0 && source < int{kWarpSize} ? warp[source].published : value;
}

}  // namespace emulator
