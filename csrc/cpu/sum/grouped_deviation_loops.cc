// Adds up the deviations of grouped rows. A group's own centre, or its own point in a spread, then
// stays in the cache, and so does its sum.
#include "cpu/grouping/row_window.h"
#include "cpu/simd/floats.h"
#include "cpu/sum/row_links.h"
#include "cpu/sum/sum.h"

namespace segops::cpu {
namespace {

template <class Sum>
void AddUpAs(const SumProblem& problem, bool is_spread, Groups groups, GroupSpan span, Sum* sums) {
  const int64_t width = problem.width, end = span.PositionsOf(groups, span.segments.end - 1).end;
  const Sum* const data = static_cast<const Sum*>(problem.data);
  const DeviationTerms<Sum> terms(problem);
  RowWindow window;
  for (int64_t group = span.segments.begin; group < span.segments.end; ++group, sums += width) {
    Fill<Sum>(sums, width, 0);
    const Range positions = span.PositionsOf(groups, group);
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      if (position >= window.positions.end)
        window.MoveTo(position, end, problem.grouping, width, groups);
      const int64_t i = position - window.positions.begin, start = window.starts[i];
      const int64_t ahead = Max<int64_t>(window.starts[window.Ahead(i)], 0);
      PrefetchRow(data + ahead, width);
      is_spread ? terms.PrefetchCentres(ahead, width) : terms.PrefetchPoints(ahead, width);
      if (start < 0) continue;
      const int64_t point = is_spread ? group * width : start;
      const int64_t centre = is_spread ? start : group * width;
      WritePieces(sums, width, [&](auto piece, int64_t c) __attribute__((always_inline)) {
        return PieceAt(piece, sums + c) +
               terms.At(point + c, centre + c, PieceAt(piece, data + start + c));
      });
    }
  }
}

void AddUp(const SumProblem& problem, bool is_spread, Groups groups, const GroupSpan& span,
           void* sums) {
  if (span.segments.begin == span.segments.end) return;
  const KeepSubnormals keep_subnormals;
  problem.data_type == kFloat64
      ? AddUpAs(problem, is_spread, groups, span, static_cast<double*>(sums))
      : AddUpAs(problem, is_spread, groups, span, static_cast<float*>(sums));
}

}  // namespace

SEGOPS_DEFINE_LOOPS(GroupedDeviationLoops, .add_up = AddUp)

}  // namespace segops::cpu
