// Loops without setup or unpredictable branches, for batches of very many very small entries.

#include "cpu/segment/row_table_vectors.h"
#include "cpu/segment/tiny.h"
#include "cpu/simd/keys.h"

namespace segops::cpu {
namespace {

// For a width of 1. The segments' `keys` start and end as zeros. One more takes what is dropped.
template <class Scorer>
SEGOPS_INLINE void ReduceTinyColumn(const SegmentProblem& problem, Scorer scorer,
                                    KeyFor<Scorer>* keys) {
  using Bits = typename Scorer::Bits;
  const uint64_t dropped = problem.shape.segments;
  const auto fold = [&](auto slot_of) __attribute__((always_inline)) {
    for (int64_t row = 0; row < problem.shape.rows; ++row) {
      const auto score = scorer(static_cast<const Bits*>(problem.data)[row]);
      Raise(keys[Min<uint64_t>(slot_of(row, score), dropped)], PackKey(score, row));
    }
  };
  if (problem.mask || problem.clip_ids || problem.ordering.skip_nan) {
    fold([&](int64_t row, auto score) {
      const bool takes_part = Scorer::TakesPart(score) & (!problem.mask || problem.mask[row]);
      return problem.SegmentOf(problem.ids.Get(row)) | -int32_t{!takes_part};
    });
  } else {
    problem.ids.Visit([&](const auto* ids) { fold([=](int64_t row, auto) { return ids[row]; }); });
  }
  for (int64_t segment = 0; segment < problem.shape.segments; ++segment) {
    problem.SetWinner<Bits>(segment, 0, IndexOfKey(keys[segment], problem.shape.rows));
    keys[segment] = 0;
  }
}

// With a row table on the stack. `readable` elements are left of the batch's data.
template <class Scorer>
SEGOPS_INLINE void ReduceTinyRows(const SegmentProblem& problem, Scorer scorer, int64_t readable) {
  Winners<Scorer> memory[kMaxTinyLanes / RowTable<Scorer>::kStep];
  const RowTable<Scorer> table(problem, memory);
  table.Clear();
  int32_t segments[kMaxTinyRows];
  OwnLoops<IdLoops>().segments_of_rows(problem, 0, problem.shape.rows, segments);
  table.Offer(scorer, {0, problem.shape.rows}, segments, nullptr, readable);
  table.WriteResults({0, problem.shape.segments});
}

void ReduceTiny(const SegmentBatch& batch, Range entries) {
  VisitScorer(batch.first.ordering, [&]<class Scorer>(Scorer scorer) {
    if (batch.first.shape.width == 1) {
      KeyFor<Scorer> keys[kMaxTinyLanes / kWidestVectorLanes] = {};
      for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
        ReduceTinyColumn(batch[entry], scorer, keys);
      }
      return;
    }
    using Bits = typename Scorer::Bits;
    const Bits* end =
        static_cast<const Bits*>(batch[batch.size - 1].data) + batch.first.shape.Elements();
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const SegmentProblem problem = batch[entry];
      ReduceTinyRows(problem, scorer, end - static_cast<const Bits*>(problem.data));
    }
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(TinyLoops, .reduce = ReduceTiny)

}  // namespace segops::cpu
