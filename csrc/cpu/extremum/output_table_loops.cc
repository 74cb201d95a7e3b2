// A slot stores no score, only its winning row. When another row is offered to the slot, the
// winner's value is read from the data again for the comparison.
#include "cpu/extremum/output_table.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

template <class T>
__attribute__((noinline)) void FillPart(T* result, T value, Range segments, Range columns,
                                        int64_t width) {
  if (columns.end - columns.begin == width) {
    return Fill(result + segments.begin * width, (segments.end - segments.begin) * width, value);
  }
  for (int64_t segment = segments.begin; segment < segments.end; ++segment) {
    Fill(result + segment * width + columns.begin, columns.end - columns.begin, value);
  }
}

// Offers each element of `row` in `columns` to its segment, which is segment_of(element).
template <class Scorer, class SegmentOf>
SEGOPS_INLINE void OfferRow(const ExtremumProblem& problem, Scorer scorer, int64_t row,
                            Range columns, SegmentOf segment_of) {
  using Bits = typename Scorer::Bits;
  const Grouping& grouping = problem.grouping;
  SEGOPS_NO_UNROLL
  for (int64_t column = columns.begin; column < columns.end; ++column) {
    const int64_t element = row * problem.width + column, segment = segment_of(element);
    if (segment < 0 || (grouping.mask_per_element && !grouping.mask[element])) continue;
    const auto score = scorer(problem.Element<Bits>(row, column));
    if (!Scorer::TakesPart(score)) continue;
    const int64_t slot = segment * problem.width + column, rival = problem.indices.Get(slot);
    int64_t winner = row;
    if (rival != grouping.rows) {
      const bool wins = score > scorer(problem.Element<Bits>(rival, column));
      winner = rival + ((row - rival) & -int64_t{wins});
    }
    problem.indices.Set(slot, winner);
    if (problem.values != nullptr) problem.SetValue<Bits>(slot, column, winner);
  }
}

// For rows of one column. With far more segments than rows, most rows find their slot empty, and
// this function gives them the slot without a branch. It lists the rows whose slot was already
// taken in `contested`, and returns how many there are.
template <class Bits, class Index>
__attribute__((noinline)) int64_t ClaimSlots(const ExtremumProblem& problem, Range own,
                                             int64_t first, int32_t count, const int32_t* segments,
                                             int32_t* contested) {
  Index* const indices = static_cast<Index*>(problem.indices.data);
  Bits* const values = static_cast<Bits*>(problem.values);
  const Bits* const data = static_cast<const Bits*>(problem.data);
  const Index none = problem.grouping.rows;
  int64_t own_rows = 0, listed = 0;
  for (int32_t i = 0; i < count; ++i) {
    contested[own_rows] = i;
    own_rows += own.Contains(segments[i]);
  }
  for (int64_t j = 0; j < own_rows; ++j) {
    const int32_t i = contested[listed] = contested[j], segment = segments[i];
    const Index rival = indices[segment], holder = Min<Index>(rival, first + i);
    indices[segment] = holder;
    if (values != nullptr) values[segment] = data[holder];
    listed += rival != none;
  }
  return listed;
}

template <class Scorer>
__attribute__((noinline)) void Reduce(const ExtremumProblem& shared, Scorer scorer, Range own,
                                      Range columns) {
  using Bits = typename Scorer::Bits;
  // With a local copy, the compiler knows that no store changes the problem.
  const ExtremumProblem problem = shared;
  const Grouping& grouping = problem.grouping;
  problem.indices.Visit([&]<class Index>(Index* indices) {
    FillPart<Index>(indices, grouping.rows, own, columns, problem.width);
  });
  if (Bits* values = static_cast<Bits*>(problem.values))
    FillPart<Bits>(values, problem.empty_value, own, columns, problem.width);

  if (grouping.ids_per_element) {
    for (int64_t row = 0; row < grouping.rows; ++row) {
      if (grouping.SourceOf(row) < 0) continue;
      OfferRow(problem, scorer, row, columns, [&](int64_t element) __attribute__((always_inline)) {
        const int64_t segment = grouping.SegmentOf(grouping.ids.Get(element));
        return own.Contains(segment) ? segment : -1;
      });
    }
    return;
  }
  const bool can_claim = problem.width == 1 && !grouping.has_take && !problem.ordering.skip_nan;
  const auto claim =
      problem.indices.is_64bit ? ClaimSlots<Bits, int64_t> : ClaimSlots<Bits, int32_t>;
  const auto offer_block = [&](int64_t first, int64_t count, const int32_t* segments) {
    int32_t contested[kRowBlock];
    if (can_claim) count = claim(shared, own, first, count, segments, contested);
    for (int64_t j = 0; j < count; ++j) {
      const int64_t i = can_claim ? contested[j] : j;
      if (!own.Contains(segments[i])) continue;
      OfferRow(problem, scorer, first + i, columns, [&](int64_t) { return segments[i]; });
    }
  };
  ForEachRowBlock(OwnLoops<RowIdLoops>(), shared.grouping, {0, grouping.rows}, offer_block);
}

void ReducePart(const ExtremumProblem& problem, Range segments, Range columns) {
  VisitScorer(problem.ordering, [&](auto scorer) { Reduce(problem, scorer, segments, columns); });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(OutputTableLoops, .reduce = ReducePart)

}  // namespace segops::cpu
