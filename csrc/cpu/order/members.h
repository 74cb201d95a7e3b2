// Orders the members of each segment, once its rows are grouped.
#pragma once

#include <cstdint>

#include "cpu/segment/groups.h"
#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

// Where an order goes: the rank of each row, or else the first `k` rows of each segment.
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

SEGOPS_INLINE int64_t ScoreBytes(const SegmentShape& shape) { return Max(shape.value_bytes, 4); }

// Calls `body` with a zero of the type of the problem's scores.
template <class Body>
SEGOPS_INLINE void VisitScore(const SegmentShape& shape, Body body) {
  shape.value_bytes == 8 ? body(int64_t{}) : body(int32_t{});
}

// A multiple of a cache line.
int64_t OrderScratchBytes(const SegmentShape& shape);

// Writes all places of `segments` segments. Of ranks, it writes only those of the rows in `groups`
// that take part.
void OrderGroups(const SegmentProblem& problem, Groups groups, int64_t segments, Places places,
                 char* scratch, Threads threads);

template <class Score>
struct MemberLoops {
  // The scores of `count` rows from `first` on. Those that take no part may get any.
  void (*score_rows)(const SegmentProblem&, int64_t first, int64_t count, Score* scores);
  // Lists the rows at `positions` that take part, and returns how many they are. It may look ahead
  // up to `last_position`.
  int64_t (*gather)(const SegmentProblem&, Groups, Range positions, int64_t last_position,
                    Members<Score>);
  // The best score in each of `buckets` buckets, which take the scores in turn.
  void (*deal)(const Score* scores, int64_t count, int64_t buckets, Score* bests);
  // Keeps the members that beat `bound` and the first k that equal it. Returns how many those are.
  int64_t (*prune)(Members<Score>, int64_t count, Score bound, int64_t k);
  // How many come before each of up to kMaxCountedMembers. Both arrays need the padding.
  void (*count_ranks)(const Score* scores, int64_t count, Score* ranks);
};

}  // namespace segops::cpu
