// The numbers that choose between the kernels, or size their steps.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// Grouping a row takes three scattered accesses to memory. A key table takes one for every four
// columns, and must also be cleared and decoded, so the two are about even at this width.
inline constexpr int64_t kMinGroupedWidth = Tuned(8, 2);

// Grouping takes three more launches than a key table, and a large GPU does about this many atomics
// in that time. Calls with no more elements and slots keep the table.
inline constexpr int64_t kMaxUngroupedElements = Tuned(1 << 20, 100);

// The most rows of one segment that a thread reduces. Longer segments are shared between threads.
inline constexpr int kChunkRows = Tuned(64, 5);

// A thread starts to load this many rows before it uses any, which hides the wait for memory.
inline constexpr int kRowsInFlight = 4;

// An entry of a batch is shared between blocks only if each gets this many elements. A block takes
// about as long over them as the GPU does over the further launches that sharing needs.
inline constexpr int64_t kMinElementsPerBlock = Tuned(8192, 300);

// A block has to clear its table in shared memory and merge it into the global one. It repays that
// with this many elements for each slot.
inline constexpr int64_t kElementsPerSharedSlot = 2;

// Small entries get small blocks, with one thread for this many elements or slots. The second
// number lets a multiprocessor fill up with threads before its shared memory runs out.
inline constexpr int64_t kElementsPerThread = Tuned(8, 2);
inline constexpr int64_t kSharedSlotsPerThread = 4;

// A block takes about as long over this many offsets as a second launch would take.
inline constexpr int64_t kMinOffsetsPerSpan = Tuned(1024, 70);

}  // namespace segops::cuda
