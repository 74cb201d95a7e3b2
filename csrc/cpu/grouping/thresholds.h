// The numbers that tune how rows are matched with their segments. None changes a result.
#pragma once

#include <cstdint>

namespace segops::cpu {

// Loops prepare this many rows at a time, so that their ids and scores stay in the L1 cache.
inline constexpr int64_t kRowBlock = 512;
static_assert(kRowBlock % 64 == 0, "filters mark a block's rows in whole 64-bit words");
static_assert(kRowBlock <= 1 << 15, "filters list a block's rows as 16-bit numbers");

// A table with an entry per segment must be cleared first and merged afterwards. A thread gets a
// table of its own only if it has this many rows per segment to repay that work.
inline constexpr int64_t kRowsPerSegmentPerTable = 2;

// A block can be skipped if none of its values beats the lowest of all slots' best scores. With
// more slots than this, that lowest score stays so low that blocks are hardly ever skipped.
inline constexpr int64_t kMaxSlotsForSkipping = 128;

// Grouped rows lie scattered in memory, so each is prefetched this many rows before it is read.
inline constexpr int64_t kRowsAhead = 24;

}  // namespace segops::cpu
