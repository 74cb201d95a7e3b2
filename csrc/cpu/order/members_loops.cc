#include "cpu/levels.h"
#include "cpu/order/members.h"
#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

// Calls `body` with the problem's Scorer, whose scores are of type Score.
template <class Score, class Body>
SEGOPS_INLINE void VisitScorerOf(const OrderProblem& problem, Body body) {
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    if constexpr (std::is_same_v<typename Scorer::Score, Score>) {
      body(scorer, static_cast<const typename Scorer::Bits*>(problem.data));
    }
  });
}

template <class Score>
void ScoreRows(const OrderProblem& problem, int64_t first, int64_t count, Score* scores) {
  VisitScorerOf<Score>(problem, [=](auto scorer, const auto* data) {
    int64_t i = 0;
    for (; i + kLanes<Score> <= count; i += kLanes<Score>) {
      Store(scores + i, scorer.OfLanes(Load<Score>(data + first + i)));
    }
    SEGOPS_NO_UNROLL
    for (; i < count; ++i) scores[i] = scorer(data[first + i]);
  });
}

template <class Score>
int64_t Gather(const OrderProblem& problem, Groups groups, Range positions, int64_t last_position,
               Members<Score> members) {
  int64_t count = positions.end - positions.begin;
  if (groups.rows == nullptr) {
    for (int32_t i = 0; i < static_cast<int32_t>(count); ++i) members.rows[i] = positions.begin + i;
    ScoreRows(problem, positions.begin, count, members.scores);
  } else {
    VisitScorerOf<Score>(problem, [=](auto scorer, const auto* data) {
      SEGOPS_NO_UNROLL
      for (int64_t i = 0, position = positions.begin; i < count; ++i, ++position) {
        __builtin_prefetch(data + groups.rows[Min(position + kRowsAhead, last_position)]);
        members.scores[i] = scorer(data[members.rows[i] = groups.rows[position]]);
      }
    });
  }
  // Grouping by ids has already dropped the masked rows. Groups that come from offsets still
  // contain them.
  const uint8_t* mask = problem.grouping.has_offsets ? problem.grouping.mask : nullptr;
  const bool skips_nan = problem.ordering.skip_nan && problem.ordering.type.kind == Kind::kFloat;
  if (mask == nullptr && !skips_nan) return count;
  int64_t kept = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Score score = members.scores[kept] = members.scores[i];
    const int32_t row = members.rows[kept] = members.rows[i];
    kept += (mask == nullptr || mask[row]) & (!skips_nan || Scorer<Score, true>::TakesPart(score));
  }
  return kept;
}

template <class Score>
void Deal(const Score* scores, int64_t count, int64_t buckets, Score* bests) {
  for (int64_t i = 0; i < buckets; ++i) bests[i] = scores[i];
  // The scores of a last, incomplete round are ignored. The bound is still valid without them.
  for (int64_t first = buckets; first + buckets <= count; first += buckets) {
    for (int64_t i = 0; i < buckets; ++i) bests[i] = Max(bests[i], scores[first + i]);
  }
}

template <class Score>
int64_t Prune(Members<Score> members, int64_t count, Score bound, int64_t k) {
  int64_t kept = 0, ties = 0;
  for (int64_t first = 0; first < count; first += 64) {
    const int64_t length = Min<int64_t>(count - first, 64);
    uint64_t marks = 0;
    for (int i = 0; i < length; i += kLanes<Score>) {
      const Vector<Score> scores = Load<Score>(members.scores + first + i);
      marks |= ToBits(ties < k ? scores >= bound : scores > bound) << i;
    }
    for (marks &= ~uint64_t{0} >> (64 - length); marks != 0; marks &= marks - 1) {
      const int64_t i = first + __builtin_ctzll(marks);
      ties += members.scores[i] == bound;
      members.rows[kept] = members.rows[i];
      members.scores[kept++] = members.scores[i];
    }
  }
  return kept;
}

// Ranks a block of kVectors vectors of members. Each lane holds one member, and counts the members
// that beat it. Of two members with equal scores, the earlier one wins.
template <int kVectors, class Score>
SEGOPS_INLINE void CountBlock(const Score* scores, int64_t count, int64_t first, Score* ranks) {
  using Lanes = Vector<Score>;
  constexpr int kStep = kLanes<Score>;
  Lanes own[kVectors], rank[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    own[v] = Load<Score>(scores + first + v * kStep);
    rank[v] = Splat<Score>(first);
  }
  for (int64_t i = 0; i < first; ++i) {
    for (int v = 0; v < kVectors; ++v) rank[v] += own[v] > scores[i];  // True is -1.
  }
  // Next, the block's members are compared with each other. A member wins ties against later
  // vectors and loses them against earlier ones. Only within its own vector does a tie depend on
  // the lane.
  const int64_t end = Min(first + kVectors * kStep, count);
#pragma GCC unroll 4
  for (int w = 0; w < kVectors; ++w) {
    Lanes lane = {};
    const int64_t stop = Min(first + (w + 1) * kStep, end);
    SEGOPS_NO_UNROLL
    for (int64_t i = first + w * kStep; i < stop; ++i, lane += 1) {
      for (int v = 0; v < w; ++v) rank[v] -= scores[i] > own[v];
      rank[w] -= (scores[i] > own[w]) | ((scores[i] == own[w]) & (Iota<Score>() > lane));
      for (int v = w + 1; v < kVectors; ++v) rank[v] -= scores[i] >= own[v];
    }
  }
  for (int64_t i = end; i < count; ++i) {
    for (int v = 0; v < kVectors; ++v) rank[v] -= scores[i] > own[v];
  }
  for (int v = 0; v < kVectors; ++v) Store(ranks + first + v * kStep, rank[v]);
}

template <class Score>
void CountRanks(const Score* scores, int64_t count, Score* ranks) {
  static_assert(4 * kLanes<Score> <= kMemberPadding);
  int64_t first = 0;
  for (; first + 3 * kLanes<Score> < count; first += 4 * kLanes<Score>)
    CountBlock<4>(scores, count, first, ranks);
  for (; first < count; first += kLanes<Score>) CountBlock<1>(scores, count, first, ranks);
}

template <class Item, class Score = ScoreOfItem<Item>>
ScoreSpan<Score> SpanOf(const Item* list, Range part) {
  const Score first = list[0];
  ScoreSpan<Score> span = {first, first, 0};
  for (int64_t i = part.begin; i < part.end; ++i) {
    span = {Max<Score>(span.best, list[i]), Min<Score>(span.worst, list[i]),
            span.differences | (list[i] ^ first)};
  }
  return span;
}

}  // namespace

SEGOPS_DEFINE_LOOPS(MemberLoops<int32_t>, ScoreRows, Gather, Deal, Prune, CountRanks)
SEGOPS_DEFINE_LOOPS(MemberLoops<int64_t>, ScoreRows, Gather, Deal, Prune, CountRanks)
SEGOPS_DEFINE_LOOPS(SpanLoops<int32_t>, SpanOf)
SEGOPS_DEFINE_LOOPS(SpanLoops<int64_t>, SpanOf)
SEGOPS_DEFINE_LOOPS(SpanLoops<ScoredRow<int32_t>>, SpanOf)
SEGOPS_DEFINE_LOOPS(SpanLoops<ScoredRow<int64_t>>, SpanOf)

}  // namespace segops::cpu
