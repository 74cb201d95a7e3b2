// Orders the members of each segment, once the rows are grouped. A member is a row that takes part.
#pragma once

#include "cpu/grouping/groups.h"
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

}  // namespace segops::cpu
