// A slot stores no score, only its winning row. When another row is offered to the slot, the
// winner's value is read from the data again for the comparison.
#include "cpu/extremum/strategies.h"
#include "cpu/grouping/ranges.h"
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

// The same for listed rows of one column, without `take`. With far more segments than rows, nearly
// all of them find their slot empty, so that branch is predictable.
template <class Scorer, class Index>
__attribute__((noinline)) void OfferValues(const ExtremumProblem& problem, Scorer scorer,
                                           const int32_t* rows, const int32_t* segments,
                                           int64_t count, Index* indices) {
  auto* const values = static_cast<typename Scorer::Bits*>(problem.values);
  const auto* const data = static_cast<const typename Scorer::Bits*>(problem.data);
  const Index none = problem.grouping.rows;
  for (int64_t i = 0; i < count; ++i) {
    Index winner = rows[i];
    const int64_t segment = segments[i], rival = indices[segment];
    if (__builtin_expect(rival != none, false)) {
      winner += (rival - winner) & -Index{scorer(data[winner]) <= scorer(data[rival])};
    }
    indices[segment] = winner;
    if (values != nullptr) values[segment] = data[winner];
  }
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
  const bool is_plain = problem.width == 1 && !grouping.has_take && !problem.ordering.skip_nan;
  for (Range unread = {0, grouping.rows}; unread.begin < unread.end;) {
    int32_t rows[kRowBlock], segments[kRowBlock];
    const int64_t count = ListRowsOfRange(shared.grouping, unread, own, rows, segments);
    if (is_plain) {
      problem.indices.Visit(
          [&](auto* to) { OfferValues(shared, scorer, rows, segments, count, to); });
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      OfferRow(problem, scorer, rows[i], columns, [&](int64_t) { return segments[i]; });
    }
  }
}

void ReducePart(const ExtremumProblem& problem, Range segments, Range columns) {
  VisitScorer(problem.ordering, [&](auto scorer) { Reduce(problem, scorer, segments, columns); });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(OutputTableLoops, .reduce = ReducePart)

}  // namespace segops::cpu
