// A stable sort, best score first, which serves `sort`, `argsort`, `unique` and long segments.
#pragma once

#include <functional>

#include "cpu/order/thresholds.h"
#include "cpu/threads.h"

namespace segops::cpu {

// An item of a list is either a bare score, or a score that takes its row along.
template <class Score>
struct __attribute__((packed, aligned(4))) ScoredRow {
  Score score;
  int32_t row;

  SEGOPS_INLINE operator Score() const { return score; }
};

// Gets a finished part of the sorted list, and the places that it has there.
template <class Item>
using SortedPart = std::function<void(const Item*, Range places)>;

// Overwrites both `items` and `spare`, which has room for as many. Several threads may call `write`
// at once.
template <class Score, class Item>
void RadixSort(Item* items, Item* spare, int64_t count, const SortedPart<Item>& write, Threads);

// Of lists with `total` items together, one of this length would keep its thread busy long after
// the others had finished. It is left until the end, when all threads work on it together.
inline int64_t SharedLength(int64_t total, Threads threads) {
  return Max(kMaxUnsplitItems + 1, total / threads.count() / 2);
}

}  // namespace segops::cpu
