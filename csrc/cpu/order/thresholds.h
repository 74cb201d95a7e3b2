// The numbers that choose between the strategies of top-k and rank, or size their steps. None
// changes a result.
#pragma once

#include <cstdint>

#include "cpu/grouping/thresholds.h"
#include "cpu/tuning.h"

namespace segops::cpu {

// Ordering a row takes about as long as this many scattered updates of a table.
inline constexpr int64_t kUpdatesPerOrderedRow = 4;

// Ordering groups

// Up to this many members, comparing all pairs of a segment in vectors beats a radix sort.
inline constexpr int64_t kMaxCountedMembers = 384;
// Segments of up to this many rows are ordered on the stack, which costs no page faults.
inline constexpr int64_t kMaxStackedMembers = 2048;
static_assert(kMaxCountedMembers <= kMaxStackedMembers);
// From this many rows on, all threads share the sort of one segment.
inline constexpr int64_t kMinSharedMembers = 2 * kElementsPerThread;
// At most this many threads share one sort, because it keeps a histogram for each on the stack.
inline constexpr int64_t kMaxSortThreads = 32;
// A radix sort loads this many members before it stores any. A load may otherwise have to wait
// until the address of the store before it is known.
inline constexpr int kSortBlock = 4;
// Top-k can cut a segment down before it sorts, by dealing its rows into buckets to get a bound on
// the k-th best. That pays if each bucket gets this many rows.
inline constexpr int64_t kMinRowsPerBucket = 2;
// It takes in this many rows at a time, whose list fits the L2 cache.
inline constexpr int64_t kMinRowsPerCut = 16 << 10;

// Top-k without grouping

// Rows that offsets have grouped already are faster to cut down than to filter, unless each place
// has so many that the filter skips most blocks.
inline constexpr int64_t kMaxGroupedRowsPerPlace = 4096;

// A thread gets a table of its own if it has this many rows for each place in it.
inline constexpr int64_t kMinRowsPerPlace = 2;
// With this many rows for each place, the filter drops more than half of them.
inline constexpr int64_t kRowsPerPlaceToFilter = 6;
// An insertion moves all of a segment's places, and with rising values every row is inserted.
inline constexpr int64_t kMaxPlacesInTable = 128;
// A segment's places are prefetched this many insertions before they are needed.
inline constexpr int64_t kPlacesAhead = 8;

// Far more segments than rows

// With more segments than this per row, a table with an entry for each segment does not pay.
inline constexpr int64_t kMaxSegmentsPerRowForPlaces = 4, kMaxSegmentsPerRowForRanks = 2;
// Ranks then use a hash table. While that fits the L1 cache, it gets more slots for each row, so
// that fewer rows have to try a second slot.
inline constexpr int64_t kSlotsPerRowInL1 = 4, kSlotsPerRow = 2, kMaxRowsForL1 = 1024;

}  // namespace segops::cpu
