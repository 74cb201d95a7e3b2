// The numbers that tune how rows are matched with their segments. None changes a result, except
// that the length of a chunk affects how sums are rounded.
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

// Rows that lie scattered in memory are prefetched this many rows before they are read.
inline constexpr int64_t kRowsAhead = 24;
// Consecutive rows are prefetched as this many streams, a square of rows ahead.
inline constexpr int64_t kRowStreams = 8, kRowSquare = kRowStreams * kRowStreams;
// Within a longer row, the hardware's own prefetcher takes over.
inline constexpr int64_t kMaxPrefetchedRowBytes = 512;

// A segment that spans two threads' chunks is merged element by element. With chunks of this many
// rows, that takes a negligible share of the time and of the memory.
inline constexpr int64_t kMinRowsPerChunk = 256;

// A chunk of a sum has at most this many rows. Added in a row, they lose at most 6e-5 of the sum of
// their magnitudes in float32.
inline constexpr int64_t kRowsPerChunkOfSums = 1024;

}  // namespace segops::cpu
