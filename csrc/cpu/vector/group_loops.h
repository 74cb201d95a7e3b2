// Reduces wide rows one segment at a time, with lanes across columns.
#pragma once

#include "cpu/loops.h"
#include "cpu/thresholds.h"
#include "cpu/vector/simd.h"
#include "cpu/vector/winners.h"

namespace segops::cpu {
namespace {

template <class Ranker, bool kMasked>
class TileReducer {
 public:
  using Bits = typename Ranker::Bits;
  using Rank = typename Ranker::Rank;
  using Lanes = Vector<Rank>;
  static constexpr int kStep = kLanes<Rank>;

  SEGOPS_INLINE TileReducer(const SegmentProblem& problem, Ranker ranker, int64_t first_column)
      : problem_(problem),
        ranker_(ranker),
        first_column_(first_column),
        columns_(Min(kColumnTile, problem.shape.width - first_column)),
        rows_ahead_(Clamp(kPrefetchBytes / (columns_ * sizeof(Bits)), 1, kMaxPrefetchRows)) {}

  // Finds the winners among rows[begin] to rows[end - 1]. Those up to `known` may be prefetched.
  SEGOPS_INLINE void Reduce(const int32_t* rows, int64_t begin, int64_t end, int64_t known,
                            Rank* ranks, Rank* winners) const {
    if (begin == end) {
      for (int64_t c = 0; c < columns_; c += kStep) Store(winners + c, None());
      return;
    }
    const auto ahead = [&](int64_t i) { return rows[Min(i + rows_ahead_, known - 1)]; };
    OfferRow<true>(rows[begin], ahead(begin), ranks, winners);
    for (int64_t i = begin + 1; i < end; ++i) OfferRow<false>(rows[i], ahead(i), ranks, winners);
  }

  SEGOPS_INLINE void Write(int64_t segment, const Rank* winners) const {
    const int64_t slot = segment * problem_.shape.width + first_column_;
    CopyWinners(winners, problem_.indices + slot);
    if (problem_.values == nullptr) return;
    // The segment's rows were just read, so these loads hit the cache.
    for (int64_t c = 0; c < columns_; ++c) {
      problem_.template SetValue<Bits>(slot + c, first_column_ + c, winners[c]);
    }
  }

  SEGOPS_INLINE void CopyWinners(const Rank* winners, IntArray to) const {
    to.Visit([&]<class Index>(Index* indices) __attribute__((always_inline)) {
      int64_t c = 0;
      for (; c + kStep <= columns_; c += kStep) {
        Store(indices + c, __builtin_convertvector(Load<Rank>(winners + c), Vector<Index, kStep>));
      }
      for (; c < columns_; ++c) indices[c] = winners[c];
    });
  }

 private:
  SEGOPS_INLINE Lanes None() const { return Splat<Rank>(problem_.shape.rows); }

  template <bool kIsFirst>
  SEGOPS_INLINE void OfferRow(int64_t row, int64_t next_row, Rank* ranks, Rank* winners) const {
    const int64_t start = row * problem_.shape.width + first_column_;
    const Bits* data = static_cast<const Bits*>(problem_.data);
    const Bits* next = data + next_row * problem_.shape.width + first_column_;
    const Lanes index = Splat<Rank>(row), none = None();
    __builtin_prefetch(next + columns_ - 1);
    for (int64_t c = 0; c < columns_; c += kStep) {
      __builtin_prefetch(next + c);
      // The last vector reads on into the next row. Those lanes are never written out.
      const int64_t available = problem_.shape.Elements() - start - c;
      const Lanes rank = ranker_.OfLanes(LoadAtMost<Rank>(data + start + c, available));
      auto best = kIsFirst ? Winners<Ranker>::Empty(none)
                           : Winners<Ranker>{Load<Rank>(ranks + c), Load<Rank>(winners + c)};
      if constexpr (kMasked) {
        const Lanes mask = LoadAtMost<Rank>(problem_.mask + start + c, available);
        best.OfferWhere(mask != 0, rank, index, none);
      } else {
        best.Offer(rank, index, none);
      }
      Store(ranks + c, best.ranks);
      Store(winners + c, best.indices);
    }
  }

  const SegmentProblem problem_;
  const Ranker ranker_;
  const int64_t first_column_, columns_, rows_ahead_;
};

template <bool kMasked, class Ranker>
__attribute__((noinline)) void ReduceTile(const SegmentProblem& problem, Ranker ranker,
                                          Groups groups, GroupCursor begin, GroupCursor end,
                                          int64_t first_column, int32_t* unfinished) {
  alignas(kCacheLine) typename Ranker::Rank ranks[kColumnTile], winners[kColumnTile];
  const TileReducer<Ranker, kMasked> reducer(problem, ranker, first_column);
  for (int64_t segment = begin.segment, position = begin.position;; ++segment) {
    const int64_t stop = segment < end.segment ? groups.ends[segment] : end.position;
    reducer.Reduce(groups.rows, position, stop, end.position, ranks, winners);
    if (segment == end.segment) break;
    reducer.Write(segment, winners);
    position = stop;
  }
  if (unfinished != nullptr) reducer.CopyWinners(winners, {unfinished + first_column, false});
}

void ReduceGroups(const SegmentProblem& problem, Groups groups, GroupCursor begin, GroupCursor end,
                  int64_t first_column, int32_t* unfinished) {
  VisitRanker(problem.ordering, [&](auto ranker) {
    if (problem.mask != nullptr && problem.mask_per_element) {
      ReduceTile<true>(problem, ranker, groups, begin, end, first_column, unfinished);
    } else {
      ReduceTile<false>(problem, ranker, groups, begin, end, first_column, unfinished);
    }
  });
}

}  // namespace
}  // namespace segops::cpu
