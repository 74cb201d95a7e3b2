// Loops without setup or unpredictable branches, for batches of very many very small entries.
#pragma once

#include "cpu/loops.h"
#include "cpu/thresholds.h"
#include "cpu/vector/keys.h"
#include "cpu/vector/row_table_loops.h"
#include "cpu/vector/simd.h"

namespace segops::cpu {
namespace {

// For a width of 1. The segments' `keys` start and end as zeros. One more takes what is dropped.
template <class Ranker>
SEGOPS_INLINE void ReduceTinyColumn(const SegmentProblem& problem, Ranker ranker,
                                    KeyFor<Ranker>* keys) {
  using Bits = typename Ranker::Bits;
  const uint64_t dropped = problem.shape.segments;
  const auto fold = [&](auto slot_of) __attribute__((always_inline)) {
    for (int64_t row = 0; row < problem.shape.rows; ++row) {
      const auto rank = ranker(static_cast<const Bits*>(problem.data)[row]);
      Raise(keys[Min<uint64_t>(slot_of(row, rank), dropped)], PackKey(rank, row));
    }
  };
  if (problem.mask || problem.clip_ids || problem.ordering.skip_nan) {
    fold([&](int64_t row, auto rank) {
      const bool takes_part = Ranker::TakesPart(rank) & (!problem.mask || problem.mask[row]);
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
template <class Ranker>
SEGOPS_INLINE void ReduceTinyRows(const SegmentProblem& problem, Ranker ranker, int64_t readable) {
  Winners<Ranker> memory[kMaxTinyLanes / RowTable<Ranker>::kStep];
  const RowTable<Ranker> table(problem, memory);
  table.Clear();
  int32_t segments[kMaxTinyRows];
  SegmentsOfRows(problem, 0, problem.shape.rows, segments);
  table.Offer(ranker, {0, problem.shape.rows}, segments, readable);
  table.WriteResults({0, problem.shape.segments});
}

void ReduceTiny(const SegmentBatch& batch, Range entries) {
  VisitRanker(batch.first.ordering, [&]<class Ranker>(Ranker ranker) {
    if (batch.first.shape.width == 1) {
      KeyFor<Ranker> keys[kMaxTinyLanes / kWidestVectorLanes] = {};
      for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
        ReduceTinyColumn(batch[entry], ranker, keys);
      }
      return;
    }
    using Bits = typename Ranker::Bits;
    const Bits* end =
        static_cast<const Bits*>(batch[batch.size - 1].data) + batch.first.shape.Elements();
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const SegmentProblem problem = batch[entry];
      ReduceTinyRows(problem, ranker, end - static_cast<const Bits*>(problem.data));
    }
  });
}

template <class Bits, class Index>
void SearchTinyEntries(const NonzeroProblem& problem, Range entries) {
  const int64_t elements = problem.elements, size = problem.size;
  const Bits nonzero_bits = problem.type.NonzeroBits();
  int64_t stride = 1;
  for (int axis = problem.num_axes - 1; axis >= 0; stride *= problem.dims[axis--]) {
    Index coordinates[kMaxTinyNonzero], hits[kMaxTinyNonzero + 1] = {};
    for (int64_t i = 0; i < elements; ++i) coordinates[i] = i / stride % problem.dims[axis];
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const Bits* data = static_cast<const Bits*>(problem.data) + entry * elements;
      int64_t found = 0;
      for (int64_t i = 0; i < elements; ++i) {
        hits[found] = coordinates[i];
        found += (data[i] & nonzero_bits) != 0;
      }
      hits[found] = problem.Fill(axis, entry);
      Index* result = static_cast<Index*>(problem.coordinates[axis]) + entry * size;
      for (int64_t i = 0; i < size; ++i) result[i] = hits[Min(i, found)];
      problem.SetCount(entry, found);
    }
  }
}

void SearchTiny(const NonzeroProblem& problem, Range entries) {
  VisitBits(problem.type.bytes, [&]<class Bits>(Bits) {
    problem.counts.Visit(
        [&]<class Index>(Index*) { SearchTinyEntries<Bits, Index>(problem, entries); });
  });
}

}  // namespace
}  // namespace segops::cpu
