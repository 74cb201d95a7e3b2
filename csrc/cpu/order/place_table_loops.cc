#include "cpu/order/members.h"
#include "cpu/order/place_table.h"
#include "cpu/order/thresholds.h"
#include "cpu/segment/id_blocks.h"
#include "cpu/simd/bit_lists.h"

namespace segops::cpu {
namespace {

template <class Score, int kBytes>
class Table {
 public:
  static constexpr int kStep = kBytes / sizeof(Score);
  static constexpr Score kLowest = Scorer<Score, false>::kLowest;
  using Lanes = Vector<Score, kStep>;

  SEGOPS_INLINE Table(const SegmentProblem& problem, PlaceTable table)
      : places_(reinterpret_cast<Score*>(table.memory)),
        bounds_(places_ + (problem.shape.segments + 1) * 2 * table.stride),
        k_(table.k),
        stride_(table.stride),
        none_(problem.shape.rows),
        lowest_is_a_value_(problem.ordering.type.kind != Kind::kFloat &&
                           problem.shape.value_bytes == sizeof(Score)) {}

  SEGOPS_INLINE void Clear(int64_t segments) const {
    for (int64_t segment = 0; segment <= segments; ++segment) {
      for (int64_t i = 0; i < stride_; i += kStep) {
        Store(Scores(segment) + i, Lanes{} + kLowest);
        Store(Rows(segment) + i, Lanes{} + none_);
      }
    }
    Fill(bounds_, segments, kLowest);
    bounds_[segments] = ~kLowest;
  }

  // Lists those of a block's rows that may earn a place. `ahead` is to be prefetched meanwhile.
  SEGOPS_INLINE int64_t Filter(const int32_t* segments, const Score* scores, int64_t count,
                               const char* const (&ahead)[2], uint16_t* listed) const {
    uint64_t marks[kTableBlock / 64];
    for (int64_t first = 0; first < count; first += 64) {
      Score bounds[64];
      for (int line = 0; line < 64; line += 16) {
        for (const char* start : ahead)
          __builtin_prefetch(start + (first + line) * sizeof(int32_t));
#pragma GCC unroll 16
        for (int i = 0; i < 16; ++i)
          bounds[line + i] = KeepScalar(bounds_[segments[first + line + i]]);
      }
      uint64_t word = 0;
      for (int i = 0; i < 64; i += kLanes<Score>) {
        const Vector<Score> bound = Load<Score>(bounds + i);
        Vector<Score> passes = Load<Score>(scores + first + i) > bound;
        if (lowest_is_a_value_) passes |= bound == kLowest;
        word |= ToBits(passes) << i;
      }
      marks[first / 64] = word;
    }
    return ListDense(marks, CeilDiv(count, 64), listed);
  }

  // The places that it beats move down by one. It follows all earlier rows, so it loses a tie.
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
SEGOPS_INLINE void VisitTable(const SegmentProblem& problem, PlaceTable table, Body body) {
  VisitScore(problem.shape, [&]<class Score>(Score) {
    if (table.stride * sizeof(Score) == kNarrowPlaceBytes) {
      return body(Table<Score, kNarrowPlaceBytes>(problem, table), Score{});
    }
    body(Table<Score, Min(kVectorBytes, kWidePlaceBytes)>(problem, table), Score{});
  });
}

void Fold(const SegmentProblem& problem, Range rows, PlaceTable memory) {
  VisitTable(problem, memory, [&]<class Score>(const auto table, Score) {
    const SegmentShape& shape = problem.shape;
    table.Clear(shape.segments);
    alignas(kCacheLine) int32_t segments[kTableBlock];
    alignas(kCacheLine) Score scores[kTableBlock];
    uint16_t listed[kTableBlock + 64];
    for (int64_t first = rows.begin; first < rows.end; first += kTableBlock) {
      const int64_t count = Min(kTableBlock, rows.end - first), next = first + kTableBlock;
      OwnLoops<IdLoops>().segments_of_rows(problem, first, count, segments);
      OwnLoops<MemberLoops<Score>>().score_rows(problem, first, count, scores);
      Fill<int32_t>(segments + count, kTableBlock - count, shape.segments);
      Fill<Score>(scores + count, kTableBlock - count, 0);
      const char* data = static_cast<const char*>(problem.data) + next * shape.value_bytes;
      const char* ids =
          shape.has_offsets ? data : static_cast<const char*>((problem.ids + next).data);
      const int64_t length = table.Filter(segments, scores, count, {data, ids}, listed);
      for (int64_t j = 0; j < length; ++j) {
        __builtin_prefetch(table.Scores(segments[listed[Min(j + kPlacesAhead, length - 1)]]));
        table.Insert(segments[listed[j]], scores[listed[j]], first + listed[j]);
      }
    }
  });
}

void Merge(const SegmentProblem& problem, Range segments, PlaceTable memory, PlaceTable later) {
  VisitTable(problem, memory, [&]<class View>(const View table, auto) {
    const View other(problem, later);
    for (int64_t segment = segments.begin; segment < segments.end; ++segment)
      table.Merge(other, segment);
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(PlaceTableLoops, .fold = Fold, .merge = Merge)

}  // namespace segops::cpu
