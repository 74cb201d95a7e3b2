// Keeps the winners of a few dozen rows on the stack, with no setup. Needs an id per row.
#pragma once

#include "segment/problem.h"

namespace segops::cpu {

struct TinyLoops {
  // Reduces whole batch entries of a few elements each.
  void (*reduce)(const SegmentBatch&, Range entries);
};

}  // namespace segops::cpu
