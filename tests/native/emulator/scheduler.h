// CUDA's execution model on one host thread, with a fiber for each CUDA thread.
//
// Blocks, warps and lanes run in an order that EMULATOR_SEED sets. A warp runs until a barrier
// stops it, because taking turns would hide a missing barrier. Only before an atomic may other
// threads get a turn, so that sequences of atomics interleave. ThreadSanitizer sees each fiber as a
// thread, ordered only by barriers and by the ends of blocks. It therefore finds no race between
// blocks.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

inline constexpr unsigned kWarpSize = 32, kMaxThreads = 1024;

struct Position {
  unsigned thread, threads, block, blocks;
};

// What a grid has done.
struct Work {
  int64_t global_atomics;
  int64_t most_loads;  // Through __ldg, by one thread.
};

Work RunGrid(unsigned blocks, unsigned threads, size_t shared_bytes, void (*kernel)(const void*),
             const void* closure);

// The rest is for the running CUDA thread. `lanes` must name the whole warp.
Position Where();
void* SharedMemory();
void BeforeAtomic(const void* address);
void CountLoad();
void Barrier();
unsigned Ballot(unsigned lanes, bool vote);
unsigned Match(unsigned lanes, uint64_t value);
// A lane gets its own value if `source` lies outside the warp.
uint64_t Shuffle(unsigned lanes, uint64_t value, int source);

}  // namespace emulator
