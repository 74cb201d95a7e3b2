// What a row adds to a sum or a spread that has centres.
#pragma once

#include "cpu/sum/row_links.h"

namespace segops::cpu {
namespace {

// `point` and `centre` are the places of an element in the points and in the centres.
template <class Sum>
class DeviationTerms {
 public:
  SEGOPS_INLINE explicit DeviationTerms(const SumProblem& problem)
      : points_(static_cast<const Sum*>(problem.points)),
        centres_(static_cast<const Sum*>(problem.centres)),
        rests_(static_cast<const Sum*>(problem.rests)),
        summand_(problem.summand) {}

  template <class Piece>
  SEGOPS_INLINE Piece At(int64_t point, int64_t centre, Piece factor) const {
    const Piece gap = PieceAt(factor, points_ + point) - PieceAt(factor, centres_ + centre);
    if (summand_ == Summand::kGaps) return gap;
    const Piece deviation = gap - PieceAt(factor, rests_ + centre);
    return deviation * (summand_ == Summand::kSquaredDeviations ? deviation : factor);
  }

  // For the other summands, the loops prefetch the points in place of the data.
  SEGOPS_INLINE void PrefetchPoints(int64_t point, int64_t width) const {
    if (summand_ == Summand::kTimesDeviations) PrefetchRow(points_ + point, width);
  }

  SEGOPS_INLINE void PrefetchCentres(int64_t centre, int64_t width) const {
    PrefetchRow(centres_ + centre, width);
    if (summand_ != Summand::kGaps) PrefetchRow(rests_ + centre, width);
  }

 private:
  const Sum *points_, *centres_, *rests_;
  Summand summand_;
};

}  // namespace
}  // namespace segops::cpu
