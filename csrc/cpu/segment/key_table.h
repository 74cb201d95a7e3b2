// Folds each element, packed into a key, into a table with a slot per result.
#pragma once

#include <cstdint>

#include "cpu/segment/sizing.h"
#include "cpu/threads.h"

namespace segops::cpu {

// Scratch starts on a cache line.
int64_t KeyTableScratchBytes(const SegmentShape& shape);
// Enough for a single thread and keys of any width.
constexpr int64_t OneKeyTableBytesUpTo(int64_t slots) { return (slots + 1) * kMaxKeyBytes; }
void ReduceWithKeyTable(const SegmentProblem& problem, char* scratch, Threads threads);

// One thread's keys for the slots [first_slot, first_slot + slots), and a spare one after them.
// The index in a key counts elements, not rows.
struct KeyTable {
  void* keys;
  int64_t first_slot;
  int64_t slots;
  int64_t unfiltered_blocks;  // How many more blocks go without the filter.
};

struct KeyTableLoops {
  // Offers the elements [begin, end), which follow all that `table` has seen.
  void (*fold)(const SegmentProblem&, int64_t begin, int64_t end, KeyTable& table);
  // Merges `count` tables, `stride` bytes apart, and writes the results of their slots [begin,
  // end).
  void (*write)(const SegmentProblem&, const KeyTable& first, int64_t count, int64_t stride,
                int64_t begin, int64_t end);
};

}  // namespace segops::cpu
