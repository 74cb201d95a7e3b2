// Loops without setup or unpredictable branches, for batches of very many very small entries.
#pragma once

#include "cpu/loops.h"
#include "cpu/thresholds.h"
#include "cpu/vector/keys.h"
#include "cpu/vector/simd.h"
#include "cpu/vector/winners.h"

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

// Keeps vectors of winners for every segment on the stack. `data_end` bounds the batch's data.
template <class Ranker>
SEGOPS_INLINE void ReduceTinyRows(const SegmentProblem& problem, Ranker ranker,
                                  const void* data_end) {
  using Bits = typename Ranker::Bits;
  using Rank = typename Ranker::Rank;
  constexpr int kStep = kLanes<Rank>;
  const auto [rows, width, segments, value_bytes, ids_per_element] = problem.shape;
  const int64_t vectors = CeilDiv(width, kStep);
  const Vector<Rank> none = Splat<Rank>(rows);
  Winners<Ranker> table[kMaxTinyLanes / kStep];
  for (int64_t i = 0; i < (segments + 1) * vectors; ++i) table[i] = Winners<Ranker>::Empty(none);

  const bool masks_elements = problem.mask && problem.mask_per_element;
  const Bits* data = static_cast<const Bits*>(problem.data);
  for (int64_t row = 0; row < rows; ++row, data += width) {
    int32_t segment = problem.SegmentOf(problem.ids.Get(row));
    if (problem.mask && !masks_elements) segment |= -int32_t{problem.mask[row] == 0};
    Winners<Ranker>* best = table + (segment + 1) * vectors;  // Dropped rows go to the first.
    for (int64_t column = 0; column < width; column += kStep) {
      const int64_t available = static_cast<const Bits*>(data_end) - data - column;
      const Vector<Rank> rank = ranker.OfLanes(LoadAtMost<Rank>(data + column, available));
      if (masks_elements) {
        const int64_t element = row * width + column;
        const auto mask = LoadAtMost<Rank>(problem.mask + element, rows * width - element);
        (best++)->OfferWhere(mask != 0, rank, Splat<Rank>(row), none);
      } else {
        (best++)->Offer(rank, Splat<Rank>(row), none);
      }
    }
  }
  for (int64_t segment = 0; segment < segments; ++segment) {
    const Winners<Ranker>* best = table + (segment + 1) * vectors;
    for (uint64_t column = 0; column < static_cast<uint64_t>(width); ++column) {
      problem.SetWinner<Bits>(segment * width + column, column,
                              best[column / kStep].indices[column % kStep]);
    }
  }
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
    const auto* last = static_cast<const typename Ranker::Bits*>(batch[batch.size - 1].data);
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      ReduceTinyRows(batch[entry], ranker, last + batch.first.shape.Elements());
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
