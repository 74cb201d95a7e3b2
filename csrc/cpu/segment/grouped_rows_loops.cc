// Reduces wide rows one segment at a time, with lanes across columns.

#include "cpu/segment/grouped_rows.h"
#include "cpu/segment/winners.h"

namespace segops::cpu {
namespace {

// The running winners of one tile of columns.
template <class Scorer, bool kMasked>
class TileReducer {
 public:
  using Bits = typename Scorer::Bits;
  using Score = typename Scorer::Score;
  using Lanes = Vector<Score>;
  static constexpr int kStep = kLanes<Score>;

  // `rows` may be read up to before `rows_end`.
  SEGOPS_INLINE TileReducer(const SegmentProblem& problem, Scorer scorer, int64_t first_column,
                            const int32_t* rows, int64_t rows_end)
      : problem_(problem),
        scorer_(scorer),
        first_column_(first_column),
        columns_(Min(kColumnTile, problem.shape.width - first_column)),
        rows_(rows),
        rows_end_(rows_end) {}

  // Starts anew with rows[begin] up to before rows[end].
  SEGOPS_INLINE void Reduce(int64_t begin, int64_t end) {
    if (begin == end) {
      for (int64_t c = 0; c < columns_; c += kStep) Store(winners_ + c, None());
    }
    for (int64_t first = begin; first < end; first += kRowBatch) {
      const Range batch = {first, Min(first + kRowBatch, end)};
      int64_t c = 0;
      for (; c + 4 * kStep <= columns_; c += 4 * kStep) Offer<4, true>(batch, first == begin, c);
      for (; c + 2 * kStep <= columns_; c += 2 * kStep) Offer<2, true>(batch, first == begin, c);
      for (; c + kStep <= columns_; c += kStep) Offer<1, true>(batch, first == begin, c);
      if (c < columns_) Offer<1, false>(batch, first == begin, c);
    }
  }

  // `positions` are the ones just reduced, so their rows are in the cache.
  SEGOPS_INLINE void WriteResults(int64_t segment, Range positions) const {
    const int64_t slot = segment * problem_.shape.width + first_column_;
    CopyWinners(problem_.indices + slot);
    if (problem_.values == nullptr) return;
    int64_t c = 0;
    if (positions.end - positions.begin <= kStep) {  // Then a vector per row beats a load per lane.
      for (; c + kStep <= columns_; c += kStep) PickValues(positions, slot + c, c);
      if (c > 0 && c < columns_) {
        return PickValues(positions, slot + columns_ - kStep, columns_ - kStep);
      }
    }
    for (; c < columns_; ++c) {
      problem_.template SetValue<Bits>(slot + c, first_column_ + c, winners_[c]);
    }
  }

  SEGOPS_INLINE void CopyWinners(IntArray to) const {
    to.Visit([&]<class Index>(Index* indices) __attribute__((always_inline)) {
      int64_t c = 0;
      for (; c + kStep <= columns_; c += kStep) {
        Store(indices + c,
              __builtin_convertvector(Load<Score>(winners_ + c), Vector<Index, kStep>));
      }
      for (; c < columns_; ++c) indices[c] = winners_[c];
    });
  }

 private:
  SEGOPS_INLINE Lanes None() const { return Splat<Score>(problem_.shape.rows); }

  SEGOPS_INLINE int64_t Element(int64_t position, int64_t column) const {
    return rows_[position] * problem_.shape.width + first_column_ + column;
  }

  SEGOPS_INLINE void PickValues(Range positions, int64_t slot, int64_t column) const {
    const Bits* data = static_cast<const Bits*>(problem_.data);
    const Lanes winners = Load<Score>(winners_ + column);
    Lanes values = Splat<Score>(problem_.empty_value);
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      const Lanes candidates = Load<Score>(data + Element(position, column));
      values = winners == rows_[position] ? candidates : values;
    }
    Store(static_cast<Bits*>(problem_.values) + slot,
          __builtin_convertvector(values, Vector<Bits, kStep>));
  }

  // The position to prefetch while at `position`: one in the next square of positions, by columns.
  // Sorted rows then arrive as several streams, which a core fetches faster than one.
  SEGOPS_INLINE int64_t Ahead(uint64_t position) const {
    constexpr uint64_t kSide = kRowStreams, kSquare = kSide * kSide;
    const uint64_t transposed = position % kSide * kSide + position / kSide % kSide;
    return Min<int64_t>(position - position % kSquare + kSquare + transposed, rows_end_ - 1);
  }

  // Keeps the winners of kVectors vectors from `column` on in registers while the rows go by.
  template <int kVectors, bool kIsWhole>
  SEGOPS_INLINE void Offer(Range positions, bool is_first, int64_t column) {
    const Lanes none = None();
    Winners<Scorer> best[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t c = column + v * kStep;
      best[v] = is_first ? Winners<Scorer>::Empty(none)
                         : Winners<Scorer>{Load<Score>(scores_ + c), Load<Score>(winners_ + c)};
    }
    const Bits* data = static_cast<const Bits*>(problem_.data);
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      const int64_t start = Element(position, column);
      const Bits* ahead = data + Element(Ahead(position), column);
      const Lanes row = Splat<Score>(rows_[position]);
      // A partial vector reads on into the next row. Those lanes are never written out.
      const int64_t available = kIsWhole ? kStep : problem_.shape.Elements() - start;
      PrefetchToL2(ahead + kVectors * kStep - 1);  // A row need not start on a cache line.
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        if (v * kStep * sizeof(Bits) % kCacheLine == 0) PrefetchToL2(ahead + v * kStep);
        const Lanes score = scorer_.OfLanes(LoadAtMost<Score>(data + start + v * kStep, available));
        if constexpr (kMasked) {
          const Lanes mask = LoadAtMost<Score>(problem_.mask + start + v * kStep, available);
          best[v].OfferWhere(mask != 0, score, row, none);
        } else {
          best[v].Offer(score, row, none);
        }
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      Store(scores_ + column + v * kStep, best[v].scores);
      Store(winners_ + column + v * kStep, best[v].indices);
    }
  }

  const SegmentProblem problem_;
  const Scorer scorer_;
  const int64_t first_column_, columns_;
  const int32_t* const rows_;
  const int64_t rows_end_;
  alignas(kCacheLine) Score scores_[kColumnTile];
  alignas(kCacheLine) Score winners_[kColumnTile];
};

template <bool kMasked, class Scorer>
__attribute__((noinline)) void ReduceTile(const SegmentProblem& problem, Scorer scorer,
                                          Groups groups, GroupCursor begin, GroupCursor end,
                                          int64_t first_column, int32_t* unfinished) {
  TileReducer<Scorer, kMasked> reducer(problem, scorer, first_column, groups.rows, end.position);
  for (int64_t segment = begin.segment, position = begin.position;; ++segment) {
    const int64_t stop = segment < end.segment ? groups.ends[segment] : end.position;
    reducer.Reduce(position, stop);
    if (segment == end.segment) break;
    reducer.WriteResults(segment, {position, stop});
    position = stop;
  }
  if (unfinished != nullptr) reducer.CopyWinners({unfinished + first_column, false});
}

void ReduceGroups(const SegmentProblem& problem, Groups groups, GroupCursor begin, GroupCursor end,
                  int64_t first_column, int32_t* unfinished) {
  VisitScorer(problem.ordering, [&](auto scorer) {
    if (problem.mask != nullptr && problem.mask_per_element) {
      ReduceTile<true>(problem, scorer, groups, begin, end, first_column, unfinished);
    } else {
      ReduceTile<false>(problem, scorer, groups, begin, end, first_column, unfinished);
    }
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(GroupedRowsLoops, .reduce = ReduceGroups)

}  // namespace segops::cpu
