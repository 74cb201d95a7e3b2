// Keeps each slot's winning row in the output, and looks its value up when a rival comes.

#include "cpu/levels.h"
#include "cpu/segment/id_blocks.h"
#include "cpu/segment/output_table.h"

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

// With `kIsPlain`, the width is 1 and there is no mask or NaN to skip.
template <bool kIsPlain, class Scorer, class Index>
__attribute__((noinline)) void ReducePart(const SegmentProblem& shared, Scorer scorer,
                                          Index* indices, Range segments, Range columns) {
  using Bits = typename Scorer::Bits;
  const SegmentProblem problem = shared;  // A copy, which stores to the output cannot alias.
  const Bits* data = static_cast<const Bits*>(problem.data);
  Bits* values = static_cast<Bits*>(problem.values);
  const int64_t none = problem.shape.rows, width = kIsPlain ? 1 : problem.shape.width;
  const uint8_t* mask = kIsPlain || !problem.mask_per_element ? nullptr : problem.mask;
  if (kIsPlain) columns = {0, 1};
  FillPart<Index>(indices, none, segments, columns, width);
  if (values != nullptr) FillPart<Bits>(values, problem.empty_value, segments, columns, width);

  const auto is_own = [&](int64_t segment) __attribute__((always_inline)) {
    return static_cast<uint64_t>(segment - segments.begin) <
           static_cast<uint64_t>(segments.end - segments.begin);
  };
  const auto offer = [&](int64_t row, int64_t column,
                         int64_t segment) __attribute__((always_inline)) {
    const int64_t element = row * width + column, slot = segment * width + column;
    if (!kIsPlain && ((mask && !mask[element]) || !Scorer::TakesPart(scorer(data[element]))))
      return;
    int64_t winner = row;
    if (const int64_t rival = indices[slot]; rival != none) {
      const bool wins = scorer(data[element]) > scorer(data[rival * width + column]);
      winner = rival + ((row - rival) & -int64_t{wins});
    }
    indices[slot] = static_cast<Index>(winner);
    if (values != nullptr) values[slot] = data[winner * width + column];
  };

  if (!kIsPlain && problem.shape.ids_per_element) {
    for (int64_t row = 0; row < none; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const int64_t segment = problem.SegmentOf(problem.ids.Get(row * width + column));
        if (is_own(segment)) offer(row, column, segment);
      }
    }
    return;
  }
  int32_t ids[kTableBlock], pending[kTableBlock];
  for (int64_t first = 0; first < none; first += kTableBlock) {
    const int64_t count = Min(kTableBlock, none - first);
    SegmentsOfRows(shared, first, count, ids);
    int64_t listed = 0;
    if (kIsPlain && problem.shape.Slots() < kMinPrefetchedSlots) {
      // Most rows find their slot empty. Listing the others avoids a mispredicted branch for each.
      for (int32_t i = 0; i < count; ++i) {
        const int64_t segment = ids[i];
        if (__builtin_expect(!is_own(segment), false)) continue;
        const Index rival = indices[segment], holder = Min<Index>(rival, first + i);
        indices[segment] = holder;
        if (values != nullptr) values[segment] = data[holder];
        pending[listed] = i;
        listed += rival != none;
      }
    } else {
      for (int32_t i = 0; i < count; ++i) {
        pending[listed] = i;
        listed += is_own(ids[i]);
      }
      for (int64_t j = 0; j < listed; ++j) PrefetchToL2(indices + ids[pending[j]] * width);
    }
    for (int64_t j = 0; j < listed; ++j) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        offer(first + pending[j], column, ids[pending[j]]);
      }
    }
  }
}

void ReduceParts(const SegmentBatch& batch, Range entries, Range segments, Range columns) {
  const SegmentProblem& first = batch.first;
  const bool is_plain = first.shape.width == 1 && first.mask == nullptr && !first.ordering.skip_nan;
  VisitScorer(first.ordering, [&](auto scorer) {
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const SegmentProblem problem = batch[entry];
      problem.indices.Visit([&](auto* indices) {
        is_plain ? ReducePart<true>(problem, scorer, indices, segments, columns)
                 : ReducePart<false>(problem, scorer, indices, segments, columns);
      });
    }
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(OutputTableLoops, .reduce = ReduceParts)

}  // namespace segops::cpu
