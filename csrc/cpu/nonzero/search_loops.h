// The inner loops of the search.
#pragma once

#include <cstdint>

#include "nonzero/problem.h"

namespace segops::cpu {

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
