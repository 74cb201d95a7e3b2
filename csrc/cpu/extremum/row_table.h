// The row table keeps vectors of running winners for each segment, so that one or two vector
// operations offer a whole row. It is for rows of a few columns.
#pragma once

#include "cpu/extremum/tables.h"

namespace segops::cpu {

struct RowTableLoops : TableLoops {};

inline bool RowTableCanRun(const ExtremumProblem& problem) {
  static_assert(2 * kMaxRowTableWidth * sizeof(int64_t) <= Table::kSpareBytes);
  return !problem.grouping.ids_per_element && problem.width <= kMaxRowTableWidth;
}

inline TableKind RowTableKind(const ExtremumProblem& problem) {
  // Each slot has a score and a row number of the same size, and rows are padded to whole vectors.
  const int64_t scores = problem.width * problem.ordering.ScoreBytes();
  const int64_t bytes =
      2 * RoundUp(scores, scores <= kAvx2VectorBytes ? kAvx2VectorBytes : kWidestVectorBytes);
  // Dropping a row costs as much as offering it, so threads gain nothing by splitting the segments.
  return {LoopsAt<RowTableLoops>(LevelForRows(scores)), bytes, bytes, INT64_MAX,
          /*has_indices=*/true};
}

}  // namespace segops::cpu
