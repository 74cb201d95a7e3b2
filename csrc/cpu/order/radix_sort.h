// A stable sort, best score first, which serves `sort`, `argsort`, `unique` and long segments.
#pragma once

#include <bit>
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

template <class Item>
using ScoreOfItem = decltype(+Item{});

// Items are sorted by how far they lie below the best score. Only some bits of that can be set.
template <class Score>
struct ScoreSpan {
  using Distance = std::make_unsigned_t<Score>;

  Score best, worst;
  Distance differences;  // The bits in which some score differs from the list's first.

  Distance Of(Score score) const { return Distance(best) - Distance(score); }
  int EndBit() const { return std::bit_width(Of(worst)); }
  int Bits() const { return differences == 0 ? 0 : EndBit() - std::countr_zero(differences); }
};

template <class Item>
struct SpanLoops {
  ScoreSpan<ScoreOfItem<Item>> (*span_of)(const Item* list, Range part);
};

// Gets a finished part of the sorted list, and the places that it has there.
template <class Item>
using SortedPart = std::function<void(const Item*, Range places)>;

// Overwrites both `items` and `spare`, which has room for as many. Several threads may call `write`
// at once.
template <class Item>
void RadixSort(Item* items, Item* spare, int64_t count, const SortedPart<Item>& write, Threads);

// Of lists with `total` items together, one of this length would keep its thread busy long after
// the others had finished. It is left until the end, when all threads work on it together.
inline int64_t SharedLength(int64_t total, Threads threads) {
  return Max(kMaxUnsplitItems + 1, total / threads.count() / 2);
}

}  // namespace segops::cpu
