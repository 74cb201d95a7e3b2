// Keeps each slot's winning row in the output, and looks its value up when a rival comes.
#pragma once

#include "cpu/loops.h"
#include "cpu/vector/simd.h"

namespace segops::cpu {
namespace {

template <class T>
SEGOPS_INLINE void FillPart(T* result, T value, Range segments, Range columns, int64_t width) {
  if (columns.end - columns.begin == width) {
    return Fill(result + segments.begin * width, (segments.end - segments.begin) * width, value);
  }
  for (int64_t segment = segments.begin; segment < segments.end; ++segment) {
    Fill(result + segment * width + columns.begin, columns.end - columns.begin, value);
  }
}

// `kIsPlain` promises a width of 1, int32 ids, and no mask, clipping or NaN to skip.
template <bool kIsPlain, class Ranker, class Index>
SEGOPS_INLINE void ReducePart(const SegmentProblem& problem, Ranker ranker, Index* indices,
                              Range segments, Range columns) {
  using Bits = typename Ranker::Bits;
  const Bits* data = static_cast<const Bits*>(problem.data);
  Bits* values = static_cast<Bits*>(problem.values);
  const int64_t none = problem.shape.rows, width = kIsPlain ? 1 : problem.shape.width;
  if (kIsPlain) columns = {0, 1};
  FillPart<Index>(indices, none, segments, columns, width);
  if (values != nullptr) FillPart<Bits>(values, problem.empty_value, segments, columns, width);

  for (int64_t row = 0; row < none; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      const int64_t element = row * width + column;
      const int64_t segment =
          kIsPlain
              ? static_cast<const int32_t*>(problem.ids.data)[row]
              : problem.SegmentOf(problem.ids.Get(problem.shape.ids_per_element ? element : row));
      if (segment < segments.begin || segment >= segments.end) continue;
      if constexpr (!kIsPlain) {
        if (problem.mask && !problem.mask[problem.mask_per_element ? element : row]) continue;
        if (!Ranker::TakesPart(ranker(data[element]))) continue;
      }
      const int64_t slot = segment * width + column, rival = indices[slot];
      int64_t winner = row;
      if (rival != none) {
        const bool wins = ranker(data[element]) > ranker(data[rival * width + column]);
        winner = rival + ((row - rival) & -int64_t{wins});
      }
      indices[slot] = static_cast<Index>(winner);
      if (values != nullptr) values[slot] = data[winner * width + column];
    }
  }
}

template <bool kIsPlain, class Ranker>
__attribute__((noinline)) void ReduceParts(const SegmentBatch& batch, Ranker ranker, Range entries,
                                           Range segments, Range columns) {
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    const SegmentProblem problem = batch[entry];
    problem.indices.Visit([&](auto* indices) __attribute__((always_inline)) {
      ReducePart<kIsPlain>(problem, ranker, indices, segments, columns);
    });
  }
}

void ReducePartsInPlace(const SegmentBatch& batch, Range entries, Range segments, Range columns) {
  const SegmentProblem& first = batch.first;
  const bool is_plain = first.shape.width == 1 && !first.ids.is_64bit && first.mask == nullptr &&
                        !first.clip_ids && !first.ordering.skip_nan;
  VisitRanker(first.ordering, [&](auto ranker) {
    is_plain ? ReduceParts<true>(batch, ranker, entries, segments, columns)
             : ReduceParts<false>(batch, ranker, entries, segments, columns);
  });
}

}  // namespace
}  // namespace segops::cpu
