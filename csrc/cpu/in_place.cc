#include <algorithm>

#include "cpu/strategies.h"
#include "cpu/thresholds.h"

namespace segops::cpu {
namespace {

struct Range {
  int64_t begin, end;
};

template <class Ranker, class Index>
SEGOPS_INLINE void ReducePart(const SegmentProblem& problem, Ranker ranker, Index* indices,
                              Range segments, Range columns, int64_t width) {
  using Bits = typename Ranker::Bits;
  const Bits* data = static_cast<const Bits*>(problem.data);
  const Index none = problem.shape.rows;
  const auto fill = [&]<class T>(T* result, T value) {
    if (columns.end - columns.begin == width) {
      return std::fill(result + segments.begin * width, result + segments.end * width, value);
    }
    for (int64_t s = segments.begin; s < segments.end; ++s) {
      std::fill(result + s * width + columns.begin, result + s * width + columns.end, value);
    }
  };
  fill(indices, none);
  Bits* values = static_cast<Bits*>(problem.values);
  if (values != nullptr) fill(values, static_cast<Bits>(problem.empty_value));

  for (int64_t row = 0; row < none; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      const int64_t element = row * width + column;
      const int64_t segment =
          problem.SegmentOf(problem.ids.Get(problem.shape.ids_per_element ? element : row));
      if (segment < segments.begin || segment >= segments.end) continue;
      if (problem.mask && !problem.mask[problem.mask_per_element ? element : row]) continue;
      const auto rank = ranker(data[element]);
      if (!Ranker::TakesPart(rank)) continue;
      const int64_t slot = segment * width + column;
      // An empty slot's rival is the element itself, which saves a branch.
      const int64_t rival = Min<int64_t>(indices[slot], row);
      const int64_t beats = -int64_t{rank > ranker(data[rival * width + column])};
      const int64_t winner = rival + ((row - rival) & beats);
      indices[slot] = static_cast<Index>(winner);
      if (values != nullptr) values[slot] = data[winner * width + column];
    }
  }
}

}  // namespace

void ReduceInPlace(const SegmentBatch& batch, int64_t begin, int64_t end, Threads threads) {
  // Each thread owns a part of the output. Parts by column share no work, so they come first.
  const SegmentShape& shape = batch.first.shape;
  const int64_t column_parts = Clamp(shape.width / kCacheLine, 1, threads.count());
  const int64_t segment_parts = Min(threads.count() / column_parts, kMaxRanges);
  threads.ForEach(column_parts * segment_parts, [&](int64_t part, int64_t) {
    const auto share = [](int64_t total, int64_t i, int64_t parts) {
      return Range{total * i / parts, total * (i + 1) / parts};
    };
    const Range columns = share(shape.width, part % column_parts, column_parts);
    const Range segments = share(shape.segments, part / column_parts, segment_parts);
    VisitRanker(batch.first.ordering, [&](auto ranker) {
      for (int64_t entry = begin; entry < end; ++entry) {
        const SegmentProblem problem = batch[entry];
        problem.indices.Visit([&](auto* indices) __attribute__((always_inline)) {
          // With a literal width the compiler drops the column loop.
          shape.width == 1 ? ReducePart(problem, ranker, indices, segments, {0, 1}, 1)
                           : ReducePart(problem, ranker, indices, segments, columns, shape.width);
        });
      }
    });
  });
}

}  // namespace segops::cpu
