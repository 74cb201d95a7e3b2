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
inline constexpr int64_t kMaxCountedMembers = 256;
// Segments of up to this many rows are ordered on the stack, which costs no page faults.
inline constexpr int64_t kMaxStackedMembers = 2048;
static_assert(kMaxCountedMembers <= kMaxStackedMembers);
// Top-k can cut a segment down before it sorts, by dealing its rows into buckets to get a bound on
// the k-th best. That pays if each bucket gets this many rows.
inline constexpr int64_t kMinRowsPerBucket = 2;
// It takes in this many rows at a time, whose list fits the L2 cache.
inline constexpr int64_t kMinRowsPerCut = 16 << 10;

// The radix sort

// A longer list is split into buckets of about kItemsPerBucket, which fit the L2 cache twice over.
inline constexpr int64_t kMaxUnsplitItems = 2 * kElementsPerThread, kItemsPerBucket = 8192;
// A split tells scores apart by this many bits, and samples this many items for each bucket.
inline constexpr int kCellBits = 14, kSamplesPerBucket = 32;
// Scores that defeat the samples could have a list split again and again, so that stops here.
inline constexpr int kMaxSplits = 3;
// At most this many threads share one sort, because it keeps counters for each on the stack.
inline constexpr int64_t kMaxSortThreads = 32;
// The counters of a digit this wide leave most of the L1 cache to the items.
inline constexpr int kMaxDigitBits = 11;
// Up to this many items are sorted by insertion, and a pass loads kSortBlock items at a time.
inline constexpr int kMaxInsertedItems = 24, kSortBlock = 8;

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
