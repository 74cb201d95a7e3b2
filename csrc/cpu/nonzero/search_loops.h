// The inner loops of the search, and the numbers that choose between them or size their steps. None
// changes a result.
#pragma once

#include <cstdint>

#include "cpu/tuning.h"
#include "nonzero/problem.h"

namespace segops::cpu {

// For batch entries of up to this many elements, a scalar loop finishes in less time than the
// vector loops need for their setup.
inline constexpr int64_t kMaxTinyNonzero = 32;
// Starting on a batch entry takes about as long as scanning this many bytes.
inline constexpr int64_t kEntryOverheadBytes = 256;
// A thread scans this many elements, and then waits for the earlier chunks' counts to learn where
// its output starts.
inline constexpr int64_t kNonzeroChunk = 128 << 10;
// A chunk is split into this many parts, which are read in an interleaved order. A core fetches
// several sequential streams from memory faster than a single one.
inline constexpr int64_t kNonzeroStreams = 4;
// The offsets of nonzeros are listed for this many elements at a time, so that the list stays in
// the L1 cache and each offset fits in 16 bits.
inline constexpr int64_t kNonzeroBlock = 4096;
static_assert(kNonzeroChunk % 64 == 0 && kNonzeroBlock % 64 == 0, "marks come in whole words");
// An output of at least kMinIndicesToStream indices will not stay in the cache, and stores that
// bypass the cache are then twice as fast. Those stores work only on whole cache lines, so a chunk
// uses them only if it has at least kMinHitsToStream nonzeros, enough to write mostly whole lines.
inline constexpr int64_t kMinIndicesToStream = 2 << 20;
inline constexpr int64_t kMinHitsToStream = 4096;

struct NonzeroLoops {
  // Searches whole batch entries of a few elements each.
  void (*search_tiny)(const NonzeroProblem&, Range entries);
  // Sets a bit in `words` for each nonzero of `count` elements, and returns how many there are.
  int64_t (*mark_nonzeros)(const NonzeroProblem&, int64_t entry, int64_t first, int64_t count,
                           uint64_t* words);
  // Writes the coordinates of the `hits` nonzeros marked in `words` to the entry's output, starting
  // at index `position`. Those that do not fit in the output are dropped.
  void (*write_nonzeros)(const NonzeroProblem&, int64_t entry, int64_t first, int64_t count,
                         const uint64_t* words, int64_t hits, int64_t position);
};

}  // namespace segops::cpu
