// The numbers that choose between the strategies of a reduction, or size their steps. None changes
// a result. docs/design.md says what each strategy is for.
#pragma once

#include <cstdint>

#include "cpu/grouping/thresholds.h"
#include "cpu/levels.h"

namespace segops::cpu {

// Choosing a strategy

// Rows longer than this are faster to group than to fold into a value table.
inline constexpr int64_t kMaxValueRowBytes = 128;
// For rows of one column: from this many rows per segment on, most values lose to their segment's
// best so far. The key table filters those out with vector comparisons, which makes it faster than
// the value table. That happens sooner for 16-bit floats, which the CPU cannot compare in one
// instruction.
inline constexpr int64_t kMinRowsToFilter = 128, kMinHalfFloatsToFilter = 8;
// The row table beats sorting the rows up to this width, while it fits the cache.
inline constexpr int64_t kMaxRowTableWidth = 16, kMaxRowTableBytes = 4 << 20;
// From this width on, sorting the rows beats the key table, which updates each element alone.
inline constexpr int64_t kMinGroupedWidth = 8;
// With more segments than this per row, clearing and reading a key table takes longer than
// keeping the winners in the output.
inline constexpr int64_t kMaxSegmentsPerRowForKeys = 3;

// Beyond this many, tables no longer share the cache, and each needs twice the rows to pay.
inline constexpr int64_t kManyTables = 16;

// Value table

// In a table of this size, which misses the L2 cache, the rows of a list are prefetched.
inline constexpr int64_t kMinPrefetchedValueBytes = 512 << 10;
// In a table smaller than this, offering a row takes no longer than picking it out for a range.
inline constexpr int64_t kMinSharedValueBytes = 1 << 20;

// Key table

// In a table of this size, a slot is prefetched kSlotsAhead elements before it is updated.
inline constexpr int64_t kMinPrefetchedTableBytes = 2 << 20, kSlotsAhead = 80;
// The filter pays if it lets at most one element in kFilterSelectivity through. On random data that
// holds once the table has seen that many elements per slot. If it does worse than the minimum, as
// on rising data, it is switched off for at least kBlocksBetweenFilterTrials blocks.
inline constexpr int64_t kFilterSelectivity = 12, kMinFilterSelectivity = 8;
inline constexpr int64_t kBlocksBetweenFilterTrials = 16;
// Finishing a run of equal ids costs about this many table updates, so shorter runs do not pay.
inline constexpr int64_t kMinRunLength = 16;

// Grouped rows

// This many columns are reduced at a time, so that their running winners stay in the L1 cache.
inline constexpr int64_t kColumnTile = 1024;
static_assert(kColumnTile % kWidestVectorBytes == 0, "winners are stored in whole vectors");
// The winners of a few columns stay in registers while this many rows are offered. The same rows
// are then read again for the next columns. With more rows, they would have left the L1 cache by
// then.
inline constexpr int64_t kRowBatch = 16;
// When direct float comparisons meet a NaN, the segment is reduced again with scores. One NaN
// usually means that more will follow, so this many segments use scores before floats are tried
// again.
inline constexpr int64_t kSegmentsAfterNan = 8;

}  // namespace segops::cpu
