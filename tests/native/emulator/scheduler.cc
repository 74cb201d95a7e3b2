// Built without sanitizer instrumentation: all fibers share this state by design.
#include "scheduler.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <random>
#include <vector>

#include "fiber.h"

namespace emulator {
namespace {

constexpr unsigned kWarpSize = 32, kMaxThreads = 256;

enum class Stop { kShuffle, kBallot, kBarrier, kExit };

struct Thread {
  Fiber fiber;
  Stop stop;
  uint64_t sent;
  uint64_t published;  // `sent` as it was when the whole warp had arrived.
};

Thread all_threads[kMaxThreads];
unsigned started_threads = 0;
Position position;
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

// Runs a warp up to a barrier or to its end.
Stop RunWarp(unsigned warp) {
  Thread* lanes = all_threads + warp * kWarpSize;
  const std::vector<unsigned> order = Shuffled(kWarpSize);
  for (;;) {
    for (unsigned lane : order) {
      position.thread = warp * kWarpSize + lane;
      lanes[lane].fiber.Resume();
    }
    for (unsigned lane : order) {
      Require(lanes[lane].stop == lanes[0].stop, "some lanes skipped a warp operation or barrier");
      lanes[lane].published = lanes[lane].sent;
    }
    if (lanes[0].stop == Stop::kBarrier || lanes[0].stop == Stop::kExit) return lanes[0].stop;
  }
}

void RunBlock(unsigned warps) {
  Release(&tokens.block_start);
  for (unsigned exited = 0; exited < warps; ++barriers_passed) {
    for (unsigned warp : Shuffled(warps)) exited += RunWarp(warp) == Stop::kExit;
    Require(exited == 0 || exited == warps, "some warps skipped a barrier");
  }
  Acquire(&tokens.block_end);
}

}  // namespace

const char* Run(unsigned blocks, unsigned threads, void (*kernel)(const void*),
                const void* closure) {
  if (blocks == 0 || threads == 0 || threads > kMaxThreads || threads % kWarpSize != 0) {
    return "invalid configuration argument";
  }
  static std::mutex one_launch_at_a_time;
  const std::lock_guard lock(one_launch_at_a_time);
  while (started_threads < threads) all_threads[started_threads++].fiber.Reset(ThreadMain);
  current_kernel = kernel;
  current_closure = closure;
  position.blocks = blocks;
  for (unsigned block : Shuffled(blocks)) {
    position.block = block;
    RunBlock(threads / kWarpSize);
  }
  return nullptr;
}

Position Where() { return position; }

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

uint64_t Shuffle(unsigned lanes, uint64_t value, int source) {
  const Thread* warp = MeetWarp(Stop::kShuffle, lanes, value);
  return source >= 0 && source < int{kWarpSize} ? warp[source].published : value;
}

}  // namespace emulator
