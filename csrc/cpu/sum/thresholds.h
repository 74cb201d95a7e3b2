// The numbers that choose between the strategies of a sum, or size their steps. They affect how
// sums are rounded, so none may depend on the number of threads.
#pragma once

#include "cpu/grouping/thresholds.h"

namespace segops::cpu {

// Grouped rows add up one head at a time in a vector, which pays from this many columns on.
inline constexpr int64_t kMinGroupedHeadWidth = 8;
// For narrower rows, sorting them takes longer than adding them to a table.
inline constexpr int64_t kMinSortedWidth = 48;

// A table spills one row for each this many terms. The chance that a row collects n more terms
// without being spilled is then below exp(-n / kTermsPerSpill), or 1e-7 for a thousand.
inline constexpr int64_t kTermsPerSpill = 64;
// The further tables that let several threads work must be cleared and merged, even by a single
// thread. So together they take at most this share of the rows' size, and this many bytes a row.
inline constexpr int64_t kRowBytesPerTableByte = 8, kMaxTableBytesPerRow = 32, kMaxSumTables = 16;
// Adding a row takes about as long as reading it and this many bytes more.
inline constexpr int64_t kRowOverheadBytes = 8;

// Rows at random places in an array are prefetched if it is larger than this, and so misses the L2
// cache. Within a smaller one, prefetching would take longer than adding.
inline constexpr int64_t kMinPrefetchedBytes = 1 << 20;

// The sums of a dot product's lanes hold at most this many terms each.
inline constexpr int64_t kTermsPerLane = 512;

}  // namespace segops::cpu
