// CUDA's execution model on one host thread, with a fiber per CUDA thread.
//
// Blocks, warps and lanes run in seeded random order, and each warp runs until a barrier stops it:
// taking turns would hide a missing barrier. ThreadSanitizer sees each fiber as a thread, ordered
// only by barriers and block borders. Races between blocks are therefore not found.
#pragma once

#include <cstdint>

namespace emulator {

struct Position {
  unsigned thread, block, blocks;
};

// Returns an error message, or null.
const char* Run(unsigned blocks, unsigned threads, void (*kernel)(const void*),
                const void* closure);

// For the running CUDA thread. `lanes` must name the whole warp.
Position Where();
void Barrier();
unsigned Ballot(unsigned lanes, bool vote);
uint64_t Shuffle(unsigned lanes, uint64_t value, int source);

}  // namespace emulator
