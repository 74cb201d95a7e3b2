// The numbers that choose between the kernels, or size their steps.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// Grouping a row takes three scattered accesses to memory. A key table takes one for every four
// columns, and must also be cleared and decoded, so the two are about even at this width.
inline constexpr int64_t kMinGroupedWidth = Tuned(8, 2);

// Grouping takes three more launches than a key table, and a large GPU does about this many atomics
// in that time. So a call with at most this many elements and slots uses the key table.
inline constexpr int64_t kMaxUngroupedElements = Tuned(1 << 20, 100);

// The most rows of one segment that a thread reduces. Longer segments are shared between threads.
inline constexpr int kChunkRows = Tuned(64, 5);

// A thread starts to load this many rows before it uses any, which hides the wait for memory.
inline constexpr int kRowsInFlight = 4;

// A batch entry is split between blocks only if each block gets at least this many elements.
// Reading that many takes a block about as long as the extra launches that splitting needs.
inline constexpr int64_t kMinElementsPerBlock = Tuned(8192, 300);

// A block has to clear its table in shared memory and merge it into the global one. To repay that
// work, it should get at least this many elements per slot.
inline constexpr int64_t kElementsPerSharedSlot = 2;

// Small entries get small blocks, with one thread per kElementsPerThread elements or per
// kSharedSlotsPerThread slots, whichever gives more threads. The rule for slots lets a
// multiprocessor fill up with threads before its shared memory runs out.
inline constexpr int64_t kElementsPerThread = Tuned(8, 2);
inline constexpr int64_t kSharedSlotsPerThread = 4;

}  // namespace segops::cuda
