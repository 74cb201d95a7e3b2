// Setting up a strategy for each of very many tiny batch entries would take longer than reducing
// them. So consecutive entries are joined into one problem, in which each has segments of its own.
// Any strategy can then reduce that problem.
#pragma once

#include <functional>

#include "extremum/problem.h"

namespace segops::cpu {

// How many entries to join at a time. It is 1 for a batch that cannot be joined.
int64_t EntriesToJoin(const ExtremumBatch& batch);

// `problem` with the shape of `count` such entries joined. Its arrays are left as they were.
ExtremumProblem WithJoinedShape(ExtremumProblem problem, int64_t count);

// Joins `entries` into larger problems and calls `reduce` on each. It then converts the resulting
// indices back, so that each counts from the first row of its own entry.
void ReduceJoined(const ExtremumBatch& batch, Range entries,
                  const std::function<void(const ExtremumProblem&)>& reduce);

}  // namespace segops::cpu
