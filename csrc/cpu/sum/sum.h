// The inner loops of sums by groups, dot products and exponentials, and the shapes that they
// favour.
#pragma once

#include "cpu/grouping/groups.h"
#include "sum/problem.h"

namespace segops::cpu {

// Whether each segment is one stretch of memory, of which a vector holds several whole rows.
SEGOPS_INLINE bool HasNarrowStretches(const SumProblem& problem) {
  const Grouping& grouping = problem.grouping;
  return grouping.has_offsets && !grouping.has_take && !grouping.HasMask() && problem.heads == 0 &&
         (problem.width == 1 || problem.width == 2 || problem.width == 4);
}

// Whether it is the product of a CSR matrix and one vector. Its terms make such stretches too.
SEGOPS_INLINE bool IsMatrixTimesVector(const SumProblem& problem) {
  const Grouping& grouping = problem.grouping;
  return grouping.has_offsets && grouping.has_take && !grouping.HasMask() && problem.width == 1 &&
         problem.data_type.bytes >= 4;
}

struct GroupedSumLoops {
  // Writes a row of `sums` for each segment of the span.
  void (*add_up)(const SumProblem&, Groups, const GroupSpan&, void* sums);
};

struct GroupedDeviationLoops {
  // The same for a problem with centres. A spread comes with its data and sums exchanged.
  void (*add_up)(const SumProblem&, bool is_spread, Groups, const GroupSpan&, void* sums);
};

struct DotLoops {
  // Writes the dot products of `rows` to their weights.
  void (*dot)(const SumProblem&, Range rows);
};

struct ExponentialLoops {
  // Writes the exponentials of `rows` to their weights.
  void (*exponentiate)(const SumProblem&, Range rows);
};

}  // namespace segops::cpu
