// The key table packs each element's score and index into a key, and keeps each slot's largest key.
// It is for rows of one or a few columns, and for calls with an id per element.
#pragma once

#include "cpu/extremum/tables.h"

namespace segops::cpu {

struct KeyTableLoops : TableLoops {};

inline bool KeyTableCanRun(const SegmentShape& shape) {
  // Element numbers and slot numbers must fit in 31 bits.
  if (shape.Elements() > kMaxInt32 || shape.Slots() + shape.width > kMaxInt32) return false;
  if (shape.width == 1) return true;
  return !shape.has_take && (shape.ids_per_element || shape.width <= kMinGroupedWidth);
}

inline TableKind KeyTableKind(const SegmentShape& shape) {
  const int64_t bytes = shape.width * 2 * shape.ScoreBytes();  // A key is twice a score's size.
  return {LoopsAt<KeyTableLoops>(), bytes, bytes, kMinRangeBytes, /*has_indices=*/true};
}

}  // namespace segops::cpu
