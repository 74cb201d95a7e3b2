// Every number that chooses between the strategies or sizes their steps. None changes a result.
#pragma once

#include <cstdint>

#include "common/base.h"
#include "cpu/levels.h"
#include "cpu/tuning.h"

namespace segops::cpu {

// Choice of strategy

// Up to this width and table size, updating a segment's vectors in memory beats sorting the rows.
inline constexpr int64_t kMaxRowTableWidth = 16;
inline constexpr int64_t kMaxRowTableBytes = 4 << 20;
// Rows that fit are up to twice as fast in vectors of this size as in wider ones.
inline constexpr int64_t kShortRowBytes = 32;
// From this width, sorting the rows beats a key table's update per element.
inline constexpr int64_t kMinGroupedWidth = 8;
// The key table has room to list the slots of rows up to this wide, where they have an id each.
inline constexpr int64_t kMaxKeyTableWidth = 8;
static_assert(kMinGroupedWidth - 1 <= kMaxKeyTableWidth, "narrower rows go to the key table");
// Up to this many rows, setting up a table or groups costs more than the reduction.
inline constexpr int64_t kMaxTinyRows = 40;
// Room on the stack for such a problem's winners, each segment's padded to the widest vector.
inline constexpr int64_t kMaxTinyLanes = 1024;
inline constexpr int64_t kWidestVectorLanes = kWidestVectorBytes / sizeof(int32_t);
// So many batch entries, with up to so many rows and segments, repay joining them into problems of
// this size, whose ids and keys stay in L1.
inline constexpr int64_t kMinEntriesToJoin = 8;
inline constexpr int64_t kMaxRowsToJoin = 128;
inline constexpr int64_t kMaxRowsToJoinForValues = 40;  // The value table has less setup.
inline constexpr int64_t kJoinedRows = 1024;
static_assert(Max(kMaxRowsToJoin, kMaxRowsToJoinForValues) <= kJoinedRows,
              "a joined problem holds at least one entry");
// With more segments than this per row, clearing and reading a table outweighs the rows.
inline constexpr int64_t kMaxSegmentsPerRowForTable = 2;

// An output of this many slots misses L2, so the output table prefetches them.
inline constexpr int64_t kMinPrefetchedSlots = 128 << 10;

// Value table

// Single values with more rows per segment than this go faster through the key table. It scores
// them in vectors, which pays early for 16-bit floats, since the CPU cannot compare those.
inline constexpr int64_t kMaxRowsPerSingleValue = 1024;
inline constexpr int64_t kMaxRowsPerHalfFloat = 4;
// Wider rows go faster grouped, and fewer bytes suffice for that in a table beyond the cache.
inline constexpr int64_t kMaxValueRowBytes = 128;
inline constexpr int64_t kMaxWideValueTableBytes = 4 << 20;
inline constexpr int64_t kMaxLargeValueRowBytes = 64;
// Float rows up to this size go faster without a list and its prefetches. A range of segments needs
// the list, so it must be this large to pay, or so empty that the time goes to clearing it.
inline constexpr int64_t kMaxUnlistedRowBytes = 64;
inline constexpr int64_t kMinRangeBytesToRepayList = 4 << 20;
inline constexpr int64_t kSegmentsPerRowToRepayList = 8;
// Rows of this size, and slots in a table beyond L2, are requested this many rows ahead.
inline constexpr int64_t kMinPrefetchedValueTableBytes = 512 << 10;
inline constexpr int64_t kMinPrefetchedRowBytes = 16;
inline constexpr int64_t kValueRowsAhead = 24;

// Key table

// Elements scored at a time: their scores, slots and keys stay in L1.
inline constexpr int64_t kTableBlock = 512;
static_assert(kTableBlock % 64 == 0, "the filter marks a block in whole words");
static_assert(kTableBlock <= 1 << 15, "the filter lists a block in 16-bit offsets");
// A thread's own table must be cleared and merged, which takes this many rows per segment to repay.
inline constexpr int64_t kRowsPerSegmentPerTable = 2;
// Threads without a table of their own share one by slot range. Each range reads all the ids, so
// this pays only for tables that miss L2, and only a few times over.
inline constexpr int64_t kMinRangeBytes = 512 << 10;
inline constexpr int64_t kMaxRanges = 8;
// Slots of a table beyond L2 are requested this many elements before their update.
inline constexpr int64_t kMinPrefetchedTableBytes = 2 << 20;
inline constexpr int64_t kSlotsAhead = 80;
// The filter pays when at most one element in this many beats its slot's best. On random data
// that starts once a table has seen as many elements per slot.
inline constexpr int64_t kFilterSelectivity = 4;
// Blocks to go without the filter after it let too many through, as on rising data.
inline constexpr int64_t kBlocksBetweenFilterTrials = 16;
// Slots merged at a time: the first table's part stays in cache until it is written out.
inline constexpr int64_t kMergeBlock = 4096;
// Ending a run of equal ids costs about as much as this many table updates.
inline constexpr int64_t kMinRunLength = 16;
// A block may start with this many short runs before it gives runs up.
inline constexpr int64_t kShortRunsAllowed = 4;
// Ids looked at to tell whether a block has such runs.
inline constexpr int64_t kRunProbe = 64;
// With more slots, the worst of their bests stays too low to let whole blocks be skipped.
inline constexpr int64_t kMaxSlotsForSkipping = 128;

// Grouped rows

// Ids looked at first to tell whether they may be in order already.
inline constexpr int64_t kOrderProbes = 8;
// Columns reduced at a time: their running winners stay in L1.
inline constexpr int64_t kColumnTile = 1024;
static_assert(kColumnTile % kWidestVectorBytes == 0, "winners are stored in whole vectors");
// Rows that go by while winners are in registers: few enough to stay in L1 across a row's width.
inline constexpr int64_t kRowBatch = 16;
// Rows are prefetched about the square of this many ahead, which covers memory latency.
inline constexpr int64_t kRowStreams = 8, kRowSquare = kRowStreams * kRowStreams;
// Rows located at a time. Each window locates a square beyond its own.
inline constexpr int64_t kRowWindow = 8 * kRowSquare;
// Segments that go without float comparisons after those have met a NaN.
inline constexpr int64_t kSegmentsAfterNan = 8;
// A chunk's last segment is merged element by element, which this many rows make negligible.
inline constexpr int64_t kMinRowsPerChunk = 256;

// Gradient

// A row's segment is requested this many rows before it is read.
inline constexpr int64_t kGradientRowsAhead = 16;
// Enough that the two sums which a chunk shares with its neighbours cost nothing in time or memory.
inline constexpr int64_t kRowsPerChunkOfSums = 4096;

}  // namespace segops::cpu
