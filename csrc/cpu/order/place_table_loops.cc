// The inner loops of the place table: a filter for each block of rows, and then insertions.
#include "cpu/grouping/ranges.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/levels.h"
#include "cpu/order/members.h"
#include "cpu/order/place_table.h"
#include "cpu/order/thresholds.h"
#include "cpu/simd/bit_lists.h"
#include "cpu/simd/scores.h"
#include "cpu/simd/vector.h"
#include "order/problem.h"

namespace segops::cpu {
namespace {

// In a long segment, most rows are worse than the k-th best seen so far. This filter drops those
// rows with vector comparisons. The rows that remain are the candidates for a place in the top k.

// The number, the segment and the score of each row of a block, and which of the rows are
// candidates.
template <class Score>
struct CandidateBlock {
  alignas(kCacheLine) int32_t rows[kRowBlock], segments[kRowBlock];
  alignas(kCacheLine) Score scores[kRowBlock];
  uint16_t listed[kRowBlock + 64];
};

// The lowest score normally marks a NaN that is skipped, or a place that is not filled yet. Only
// integers as wide as a score can have it as a real value.
SEGOPS_INLINE bool LowestScoreIsAValue(const OrderProblem& problem) {
  return problem.ordering.type.kind != Kind::kFloat && problem.ValueBytes() >= 4;
}

// A segment's bound is the score that a row must beat to become a candidate. Rows that take no part
// are compared with an extra bound after the last segment's, which no score can beat.
template <class Score>
SEGOPS_INLINE void ResetBounds(Score* bounds, Range own, int64_t segments) {
  for (int64_t i = own.begin; i < own.end; ++i) bounds[i] = Scorer<Score, false>::kLowest;
  if (own.end == segments) bounds[segments] = Scorer<Score, false>::kHighest;
}

// If there are only a few segments and all their bounds have become high, most blocks have no row
// that beats even the lowest bound. Such a block can be skipped without reading its ids.
template <class Score>
bool CanSkip(const OrderProblem& problem, int64_t first, const Score* bounds) {
  if (problem.grouping.segments > kMaxSlotsForSkipping) return false;
  Score lowest = bounds[0];
  for (int64_t i = 1; i < problem.grouping.segments; ++i) lowest = Min(lowest, bounds[i]);
  if (lowest == Scorer<Score, false>::kLowest) return false;
  return VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    const auto* data = static_cast<const typename Scorer::Bits*>(problem.data);
    return !AnyBeats(scorer, data + first, static_cast<typename Scorer::Score>(lowest));
  });
}

// Takes the next block off the front of the `unread` rows, and returns its length.
template <class Score>
int64_t NextBlock(const OrderProblem& problem, Range& unread, Range own, const Score* bounds,
                  CandidateBlock<Score>& block) {
  const Grouping& grouping = problem.grouping;
  const RowIdLoops& id_loops = OwnLoops<RowIdLoops>();
  const auto score_rows = OwnLoops<MemberLoops<Score>>().score_rows;
  if (own.end - own.begin < grouping.segments) {
    alignas(kCacheLine) int32_t ids[kRowBlock];
    alignas(kCacheLine) Score scores[kRowBlock];
    const auto ids_of = [&](int64_t first, int64_t count) {
      score_rows(problem, first, count, scores);
      return id_loops.ids_of_rows(grouping, first, count, ids);
    };
    const auto keep_scores = [&](int64_t first, Range places) {
      for (int64_t i = places.begin; i < places.end; ++i) {
        block.scores[i] = scores[block.rows[i] - first];
      }
    };
    return ListRowsOfRange(unread, own, block.rows, block.segments, ids_of, keep_scores);
  }
  const int32_t first = unread.begin, count = Min(kRowBlock, unread.end - first);
  unread.begin += count;
  if (count == kRowBlock && CanSkip(problem, first, bounds)) return 0;
  for (int32_t i = 0; i < count; ++i) block.rows[i] = first + i;
  id_loops.segments_of_rows(grouping, first, count, block.segments);
  score_rows(problem, first, count, block.scores);
  return count;
}

// Fills in the block with the next of the `unread` rows whose segment is among the `own`, and
// returns how many candidates it has listed.
template <class Score>
__attribute__((noinline)) int64_t FindCandidates(const OrderProblem& problem, Range& unread,
                                                 Range own, const Score* bounds,
                                                 CandidateBlock<Score>& block) {
  const Grouping& grouping = problem.grouping;
  const int64_t count = NextBlock(problem, unread, own, bounds, block);
  if (count == 0) return 0;
  const int64_t padding = RoundUp(count, 64) - count;
  Fill<int32_t>(block.segments + count, padding, own.begin);
  Fill<Score>(block.scores + count, padding, 0);

  // The next block is prefetched while this one's bounds are looked up.
  const int64_t next = unread.begin;
  const char* next_data = static_cast<const char*>(problem.data) + next * problem.ValueBytes();
  const char* next_ids =
      grouping.has_offsets ? next_data : static_cast<const char*>((grouping.ids + next).data);
  const bool lowest_is_a_value = LowestScoreIsAValue(problem);
  uint64_t marks[kRowBlock / 64];
  for (int64_t start = 0; start < count; start += 64) {
    Score row_bounds[64];
    for (int line = 0; line < 64; line += 16) {
      __builtin_prefetch(next_data + (start + line) * sizeof(int32_t));
      __builtin_prefetch(next_ids + (start + line) * sizeof(int32_t));
#pragma GCC unroll 16
      for (int i = line; i < line + 16; ++i)
        row_bounds[i] = KeepScalar(bounds[block.segments[start + i]]);
    }
    marks[start / 64] = ToWord<Score>([&](int i) __attribute__((always_inline)) {
      const Vector<Score> bound = Load<Score>(row_bounds + i);
      const Vector<Score> passes = Load<Score>(block.scores + start + i) > bound;
      return lowest_is_a_value ? passes | (bound == Scorer<Score, false>::kLowest) : passes;
    });
  }
  marks[(count - 1) / 64] &= ~uint64_t{0} >> padding;
  return ListDense(marks, CeilDiv(count, 64), block.listed);
}

template <class Score, int kBytes>
class Table {
 public:
  static constexpr int kStep = kBytes / sizeof(Score);
  static constexpr Score kLowest = Scorer<Score, false>::kLowest;
  using Lanes = Vector<Score, kStep>;

  SEGOPS_INLINE Table(const OrderProblem& problem, PlaceTable table)
      : places_(reinterpret_cast<Score*>(table.memory)),
        bounds_(places_ + problem.grouping.segments * 2 * table.stride),
        k_(table.k),
        stride_(table.stride),
        none_(problem.grouping.rows),
        lowest_is_a_value_(LowestScoreIsAValue(problem)) {}

  SEGOPS_INLINE void Clear(Range own, int64_t segments) const {
    for (int64_t segment = own.begin; segment < own.end; ++segment) {
      for (int64_t i = 0; i < stride_; i += kStep) {
        Store(Scores(segment) + i, Lanes{} + kLowest);
        Store(Rows(segment) + i, Lanes{} + none_);
      }
    }
    ResetBounds(bounds_, own, segments);
  }

  SEGOPS_INLINE const Score* Bounds() const { return bounds_; }

  // Inserts a row, and moves the rows that it beats down by one place. The new row comes later than
  // every row that the table has seen, so it loses ties.
  SEGOPS_INLINE void Insert(int64_t segment, Score score, Score row) const {
    const Score unfilled = lowest_is_a_value_ ? none_ : -1;
    Lanes scores_before = {}, rows_before = {}, beaten_before = {};
    for (int64_t i = 0; i < stride_; i += kStep) {
      const Lanes scores = LoadAs<Lanes>(Scores(segment) + i),
                  rows = LoadAs<Lanes>(Rows(segment) + i);
      const Lanes beaten = (score > scores) | (rows == unfilled),
                  moves = ShiftIn(beaten_before, beaten);
      Store(Scores(segment) + i, moves    ? ShiftIn(scores_before, scores)
                                 : beaten ? Lanes{} + score
                                          : scores);
      Store(Rows(segment) + i, moves ? ShiftIn(rows_before, rows) : beaten ? Lanes{} + row : rows);
      scores_before = scores, rows_before = rows, beaten_before = beaten;
    }
    bounds_[segment] = Scores(segment)[k_ - 1];
  }

  SEGOPS_INLINE void Merge(const Table& later, int64_t segment) const {
    for (int64_t i = 0; i < k_ && later.Rows(segment)[i] != none_; ++i) {
      const Score score = later.Scores(segment)[i];
      if (score <= bounds_[segment] && Rows(segment)[k_ - 1] != none_) break;
      Insert(segment, score, later.Rows(segment)[i]);
    }
  }

  SEGOPS_INLINE Score* Scores(int64_t segment) const { return places_ + segment * 2 * stride_; }
  SEGOPS_INLINE Score* Rows(int64_t segment) const { return Scores(segment) + stride_; }

 private:
  Score* const places_;
  Score* const bounds_;
  const int64_t k_, stride_;
  const Score none_;
  const bool lowest_is_a_value_;
};

// Calls `body` with a view of `table`.
template <class Body>
SEGOPS_INLINE void VisitTable(const OrderProblem& problem, PlaceTable table, Body body) {
  VisitScore(problem, [&]<class Score>(Score) {
    if (table.stride * sizeof(Score) == kNarrowPlaceBytes) {
      return body(Table<Score, kNarrowPlaceBytes>(problem, table), Score{});
    }
    body(Table<Score, Min(kVectorBytes, kWidePlaceBytes)>(problem, table), Score{});
  });
}

void Fold(const OrderProblem& problem, Range unread, Range own, PlaceTable memory) {
  VisitTable(problem, memory, [&]<class Score>(const auto table, Score) {
    table.Clear(own, problem.grouping.segments);
    const bool scans_ids =
        own.end - own.begin < problem.grouping.segments && !problem.grouping.has_offsets;
    CandidateBlock<Score> block;
    while (unread.begin < unread.end) {
      const int64_t length = FindCandidates(problem, unread, own, table.Bounds(), block);
      const auto insert = [&](int64_t j) __attribute__((always_inline)) {
        __builtin_prefetch(
            table.Scores(block.segments[block.listed[Min(j + kPlacesAhead, length - 1)]]));
        const int64_t i = block.listed[j];
        table.Insert(block.segments[i], block.scores[i], block.rows[i]);
      };
      if (!scans_ids) {
        for (int64_t j = 0; j < length; ++j) insert(j);
        continue;
      }
      // The next list scans far more rows than the filter has prefetched.
      const char* const data =
          static_cast<const char*>(problem.data) + unread.begin * problem.ValueBytes();
      const char* const ids = static_cast<const char*>((problem.grouping.ids + unread.begin).data);
      for (int64_t j = 0; j < length; ++j) {
        PrefetchToL2(data + j * kCacheLine);
        PrefetchToL2(ids + j * kCacheLine);
        insert(j);
      }
    }
  });
}

void Merge(const OrderProblem& problem, Range segments, PlaceTable memory, PlaceTable later) {
  VisitTable(problem, memory, [&]<class View>(const View table, auto) {
    const View other(problem, later);
    for (int64_t segment = segments.begin; segment < segments.end; ++segment)
      table.Merge(other, segment);
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(PlaceTableLoops, .fold = Fold, .merge = Merge)

}  // namespace segops::cpu
