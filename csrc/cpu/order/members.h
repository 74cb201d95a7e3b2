// Orders the members of each segment, once the rows are grouped. A member is a row that takes part.
#pragma once

#include <bit>
#include <functional>

#include "cpu/grouping/groups.h"
#include "cpu/order/thresholds.h"
#include "cpu/threads.h"
#include "order/problem.h"

namespace segops::cpu {

// What to write to `results`: the first `k` rows of each segment, or with kAllRanks each row's
// rank.
struct Places {
  static constexpr int64_t kAllRanks = -1;

  int64_t k;
  IntArray results;
};

// Scores and rows side by side, in the order of the rows. Scores are int32, or int64 for 64-bit
// values. There is room for kMemberPadding more scores.
template <class Score>
struct Members {
  Score* scores;
  int32_t* rows;
};

inline constexpr int64_t kMemberPadding = 64;

// Calls `body` with a zero of the type of the problem's scores.
template <class Body>
SEGOPS_INLINE void VisitScore(const OrderProblem& problem, Body body) {
  problem.ValueBytes() == 8 ? body(int64_t{}) : body(int32_t{});
}

// The scratch for OrderGroups, if no group ends after the position `positions`. The size is a
// multiple of a cache line.
int64_t OrderScratchBytes(const OrderProblem& problem, int64_t positions);
// The scratch for calling GroupRows and then OrderGroups. GroupRows uses it from the start, and
// OrderGroups uses what comes after the first GroupsBytes.
int64_t GroupAndOrderScratchBytes(const OrderProblem& problem);

// For top-k, this writes all k places of each of the `segments` segments. For ranks, it writes only
// the ranks of members, so the caller must write the ranks of the rows that take no part.
void OrderGroups(const OrderProblem& problem, Groups groups, int64_t segments, Places places,
                 char* scratch, Threads threads);

template <class Score>
struct MemberLoops {
  // Writes the scores of `count` rows from `first` on. A row that takes no part may get any score.
  void (*score_rows)(const OrderProblem&, int64_t first, int64_t count, Score* scores);
  // Lists the rows at `positions` that take part, with their scores, and returns how many there
  // are. To prefetch, it may read the groups' rows up to `last_position`.
  int64_t (*gather)(const OrderProblem&, Groups, Range positions, int64_t last_position,
                    Members<Score>);
  // Deals the scores into `buckets` buckets like cards, and writes the best score of each.
  void (*deal)(const Score* scores, int64_t count, int64_t buckets, Score* bests);
  // Keeps the members that beat `bound`, and at least the first k that equal it. Returns how many
  // it kept.
  int64_t (*prune)(Members<Score>, int64_t count, Score bound, int64_t k);
  // Writes the rank of each of up to kMaxCountedMembers scores. Both arrays need room for
  // kMemberPadding more elements.
  void (*count_ranks)(const Score* scores, int64_t count, Score* ranks);
};

// A stable sort, best score first, which serves `sort`, `argsort`, `unique` and long segments.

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
