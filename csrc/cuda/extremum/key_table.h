// Reduces any call by offering each element to a table with a key per slot.
#pragma once

#include "cuda/extremum/table_key.h"
#include "cuda/scratch.h"
#include "extremum/problem.h"

namespace segops::cuda {

struct CleanOffsets;

inline bool FitsInShared(int64_t slots, int64_t shared_bytes) {
  return slots * int64_t{sizeof(Key)} <= shared_bytes;
}

int64_t KeyTableScratchBytes(const ExtremumBatch& batch);
void ReduceWithKeyTable(const ExtremumBatch& batch, Scratch scratch, cudaStream_t stream);

// For top-k. Deals the rows of each segment into `buckets` buckets at random, and writes each
// bucket's best key to keys[batch, segments, buckets], which must have been zeroed. It reads about
// one in `sample_step` rows. One entry's table must have fewer than 2^31 slots, and the values must
// be narrower than 64 bits.
void FindBucketWinners(const ExtremumBatch& batch, const CleanOffsets& offsets, int buckets,
                       int sample_step, Key* keys, cudaStream_t stream);

}  // namespace segops::cuda
