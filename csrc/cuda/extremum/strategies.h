// The two ways to reduce, between which reduce.cc chooses.
#pragma once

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

}  // namespace segops::cuda
