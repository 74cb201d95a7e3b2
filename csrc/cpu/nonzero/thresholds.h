// Every number that chooses between the search's loops or sizes their steps. None changes a result.
#pragma once

#include <cstdint>

#include "cpu/tuning.h"

namespace segops::cpu {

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
static_assert(kNonzeroChunk % 64 == 0 && kNonzeroBlock % 64 == 0, "marks come in whole words");
// An output of this many indices will not stay in cache, and writing past the cache is then twice
// as fast. It takes a chunk with this many hits to make whole cache lines the rule.
inline constexpr int64_t kMinIndicesToStream = 2 << 20;
inline constexpr int64_t kMinHitsToStream = 4096;

}  // namespace segops::cpu
