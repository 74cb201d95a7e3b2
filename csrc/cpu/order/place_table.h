// The place table is the top-k strategy for a small k. It keeps each segment's best k rows
// so far in sorted order, and inserts each candidate with a few vector operations.
#pragma once

#include "order/problem.h"

namespace segops::cpu {

// A segment's places fill one narrow vector, or several wide ones.
inline constexpr int kNarrowPlaceBytes = 16, kWidePlaceBytes = 32;

// Each segment has `stride` scores and then as many row numbers, all of the type of a score. The
// bounds of the filter come after the last segment.
struct PlaceTable {
  char* memory;
  int64_t k, stride;
};

struct PlaceTableLoops {
  // Clears the table, and offers it `rows`, for `segments` only.
  void (*fold)(const OrderProblem&, Range rows, Range segments, PlaceTable);
  // Merges `later`, a table built from later rows, into the other table, for `segments` only.
  void (*merge)(const OrderProblem&, Range segments, PlaceTable, PlaceTable later);
};

}  // namespace segops::cpu
