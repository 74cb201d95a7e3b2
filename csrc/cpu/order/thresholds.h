// Every number that chooses between the ways to order rows. None changes a result.
#pragma once

#include <cstdint>

#include "cpu/segment/thresholds.h"

namespace segops::cpu {

// Up to this many, comparing all pairs of a segment in vectors beats a radix sort.
inline constexpr int64_t kMaxCountedMembers = 384;
// Segments of up to this many rows are ordered on the stack, which costs no page faults.
inline constexpr int64_t kMaxStackedMembers = 2048;
static_assert(kMaxCountedMembers <= kMaxStackedMembers);
// From this many rows, all threads share the sort of one segment.
inline constexpr int64_t kMinSharedMembers = 2 * kElementsPerThread;
// The sort keeps a histogram for each of them on the stack.
inline constexpr int64_t kMaxSortThreads = 32;
// Ordering a row takes about as long as this many scattered updates.
inline constexpr int64_t kUpdatesPerOrderedRow = 4;

// A bound on a segment's k-th best pays if it has this many rows for each bucket behind the bound.
inline constexpr int64_t kMinRowsPerBucket = 2;

// A table of places pays with this many rows for each place, while an insertion is a few vectors.
inline constexpr int64_t kMinRowsPerPlace = 2, kMaxPlacesInTable = 64;
// A segment's places are requested this many insertions ahead, and a member's value this many rows.
inline constexpr int64_t kPlacesAhead = 8, kMembersAhead = 24;

// With more segments than this per row, ranks go through a hash table of the ids that occur.
inline constexpr int64_t kMaxSegmentsPerRankedRow = 2;
// Slots of that table for each row: many while it stays in L1, so that few rows probe twice.
inline constexpr int64_t kSlotsPerRowInL1 = 4, kSlotsPerRow = 2;
inline constexpr int64_t kMaxRowsForL1 = 1024;

}  // namespace segops::cpu
