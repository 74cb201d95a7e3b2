// Every number that chooses between CPU strategies or sizes their steps. None changes a result.
#pragma once

#include <cstdint>

namespace segops::cpu {

inline constexpr int64_t kCacheLine = 64;

// How far ahead a sequential read is prefetched: the hardware stops at page borders.
inline constexpr int64_t kPrefetchBytes = 4096;

// Threads

// Waking a thread costs tens of microseconds, so each needs about that much work: this many
// scattered elements, or bytes of rows or of nonzero input.
inline constexpr int64_t kElementsPerThread = 32 << 10;
inline constexpr int64_t kBytesPerThread = 256 << 10;
// Several chunks per thread let the others make up for one that starts late.
inline constexpr int64_t kChunksPerThread = 8;
// Scratch is sized before the thread count is known, for at most this many.
inline constexpr int64_t kMaxThreads = 256;
// A wait usually ends within microseconds; a longer one means that cores are oversubscribed.
inline constexpr int64_t kSpinsBeforeYield = 200;

// Choice of segment strategy

// Up to this width and table size, updating a segment's vectors in memory beats sorting the rows.
inline constexpr int64_t kMaxRowTableWidth = 16;
inline constexpr int64_t kMaxRowTableBytes = 4 << 20;
// Rows that fit are up to twice as fast in vectors of this size as in wider ones.
inline constexpr int64_t kShortRowBytes = 32;
// From this width, sorting the rows beats a key table's update per element.
inline constexpr int64_t kMinGroupedWidth = 8;
// Up to this many rows, setting up a table or groups costs more than the reduction.
inline constexpr int64_t kMaxTinyRows = 40;
// Room on the stack for such a problem's winners, each segment's padded to the widest vector.
inline constexpr int64_t kMaxTinyLanes = 1024;
inline constexpr int64_t kWidestVectorLanes = 16;
// With more segments than this per row, clearing and reading a table outweighs the rows.
inline constexpr int64_t kMaxSegmentsPerRowForTable = 2;

// An output of this many slots misses L2, so the in-place strategy prefetches them.
inline constexpr int64_t kMinPrefetchedSlots = 128 << 10;

// Key table

// Elements ranked at a time: their ranks, slots and keys stay in L1.
inline constexpr int64_t kTableBlock = 512;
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
// Ids looked at to tell whether a block has such runs.
inline constexpr int64_t kRunProbe = 64;
// With more slots, the worst of their bests stays too low to let whole blocks be skipped.
inline constexpr int64_t kMaxSlotsForSkipping = 128;

// Grouped rows

// Columns reduced at a time: their running winners stay in L1.
inline constexpr int64_t kColumnTile = 1024;
// Rows that go by while winners are in registers: few enough to stay in L1 across a row's width.
inline constexpr int64_t kRowBatch = 16;
// Rows are prefetched about the square of this many ahead, which covers memory latency.
inline constexpr int64_t kRowStreams = 8;
// A chunk's last segment is merged element by element, which this many rows make negligible.
inline constexpr int64_t kMinRowsPerChunk = 256;

// Nonzero

// Up to this many elements, a scalar loop is done before vectors are set up.
inline constexpr int64_t kMaxTinyNonzero = 32;
// Starting on a batch entry takes about as long as scanning this many bytes.
inline constexpr int64_t kEntryOverheadBytes = 256;
// Elements that a thread scans before it takes its turn to learn where its output starts.
inline constexpr int64_t kNonzeroChunk = 128 << 10;
// Parts of a chunk read in turn. A core fetches several streams from memory faster than one.
inline constexpr int64_t kNonzeroStreams = 4;
// Elements whose offsets are listed at a time: they stay in L1 and fit 16 bits.
inline constexpr int64_t kNonzeroBlock = 4096;
// The sparse way to list a word's hits pays if it has room for this many times the average.
inline constexpr int64_t kSparseMargin = 2;
// An output of this many indices will not stay in cache, and writing past the cache is then twice
// as fast. It takes a chunk with this many hits to make whole cache lines the rule.
inline constexpr int64_t kMinIndicesToStream = 2 << 20;
inline constexpr int64_t kMinHitsToStream = 4096;

}  // namespace segops::cpu
