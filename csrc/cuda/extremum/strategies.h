// The two ways to reduce, between which reduce.cc chooses.
#pragma once

#include "cuda/launch_parameters.h"
#include "cuda/scratch.h"
#include "extremum/problem.h"

namespace segops::cuda {

// A key as it stands in a table, in the type that atomicMax takes. keys.cuh says what it holds.
using Key = unsigned long long;

struct CleanOffsets;

inline bool FitsInShared(int64_t slots, int64_t shared_bytes) {
  return slots * int64_t{sizeof(Key)} <= shared_bytes;
}

// Reduces any call by offering each element to a table with a key per slot.
int64_t KeyTableScratchBytes(const ExtremumBatch& batch);
void ReduceWithKeyTable(const ExtremumBatch& batch, Scratch scratch, cudaStream_t stream);

// For top-k. Deals the rows of each segment into `buckets` buckets at random, and writes each
// bucket's best key to keys[batch, segments, buckets], which must have been zeroed. It reads about
// one in `sample_step` rows. One entry's table must have fewer than 2^31 slots, and the values must
// be narrower than 64 bits.
void FindBucketWinners(const ExtremumBatch& batch, const CleanOffsets& offsets, int buckets,
                       int sample_step, Key* keys, cudaStream_t stream);

// Only whole rows can be grouped, so ids and a mask must have at most one entry per row. The
// kernels for weights, which have no key table to fall back on, also apply a mask per element. All
// kernels count the bytes of a row in 32 bits.
inline bool CanGroup(const ExtremumProblem& problem) {
  return (problem.grouping.KeepsRowsWhole() || problem.heads > 0) &&
         problem.RowBytes() <= kMaxInt32;
}

// Reduces a call by grouping its rows, so that data is read once and results are written once.
int64_t GroupedRowsScratchBytes(const ExtremumBatch& batch);
void ReduceWithGroupedRows(const ExtremumBatch& batch, Scratch scratch, cudaStream_t stream);

// The numbers that choose between the kernels, or size their steps.

// Grouping a row takes three scattered accesses to memory. A key table takes one for every four
// columns, and must also be cleared and decoded, so the two are about even at this width.
inline constexpr int64_t kMinGroupedWidth = Tuned(8, 2);

// Grouping takes three more launches than a key table, and a small call leaves most of a large GPU
// idle in each. So a call with at most this many elements and slots uses the key table.
inline constexpr int64_t kMaxUngroupedElements = Tuned(1 << 22, 100);

// Of n random elements in a slot, about ln(n) beat all earlier ones. From this many on, reading the
// slot first saves seven atomics in eight. With fewer, waiting for the read costs more than it
// saves.
inline constexpr int64_t kMinElementsPerSlotToRead = Tuned(32, 4);

// A short key tells apart this many stretches of rows; see key_table.cu. Zeros and NaNs each take
// that many codes, out of the 2^24 - 2 that the NaNs of float32 leave free.
inline constexpr int64_t kMaxStretches = Tuned(1 << 22, 64);

// These three say when a call makes far fewer atomics than a scatter, which makes one per element.
// Grouping makes one per row. A shared table makes few if most rows lose in it, and the call must
// be large enough to repay the launch that decodes the table.
inline constexpr int64_t kMinWidthToSaveAtomics = Tuned(32, 4);
inline constexpr int64_t kMinRowsPerSlotToSaveAtomics = Tuned(1024, 8);
inline constexpr int64_t kMaxElementsToScatter = Tuned(1 << 20, 100);

// The most rows of one segment that a thread reduces. Longer segments are shared between threads.
inline constexpr int kChunkRows = Tuned(64, 5);

// A batch entry is split between blocks only if each block gets at least this many elements.
// Reading that many takes a block about as long as the extra launches that splitting needs.
inline constexpr int64_t kMinElementsPerBlock = Tuned(8192, 300);

// A block has to clear its table in shared memory and merge it into the global one. To repay that
// work, it should get at least this many elements per slot.
inline constexpr int64_t kElementsPerSharedSlot = 2;

// If that leaves this many times fewer multiprocessors busy, a call uses the global table instead.
inline constexpr int64_t kMaxLossOfBlocks = 2;

// Small entries get small blocks, with one thread per kElementsPerThread elements or per
// kSharedSlotsPerThread slots, whichever gives more threads. The rule for slots lets a
// multiprocessor fill up with threads before its shared memory runs out.
inline constexpr int64_t kElementsPerThread = Tuned(8, 2);
inline constexpr int64_t kSharedSlotsPerThread = 4;

}  // namespace segops::cuda
