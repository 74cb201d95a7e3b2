// Candidate lists are the top-k strategy for a large k and long segments. Each candidate row is
// appended to its segment's list. When a list reaches 2 * k rows, it is cut to its best k, which
// raises the score that later rows must beat to become candidates. Only the rows that are left at
// the end are sorted.
#pragma once

#include "cpu/threads.h"
#include "order/problem.h"

namespace segops::cpu {

bool CandidateListsPay(const OrderProblem& problem, int64_t k);

// Scratch starts on a cache line.
int64_t CandidateListsScratchBytes(const OrderProblem& problem, int64_t k);
void SelectWithCandidateLists(const OrderProblem& problem, int64_t k, IntArray indices,
                              char* scratch, Threads threads);

}  // namespace segops::cpu
