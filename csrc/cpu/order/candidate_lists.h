// Candidate lists are top-k for a large k in long segments. Each candidate is appended to its
// segment's list. When a list has 2 k rows, it is cut to its best k, which raises the bound of the
// filter. Only the rows that are left at the end are sorted.
#pragma once

#include <cstdint>

#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

bool CandidateListsPay(const SegmentShape& shape, int64_t k);

// Scratch starts on a cache line.
int64_t CandidateListsScratchBytes(const SegmentShape& shape, int64_t k);
void SelectWithCandidateLists(const SegmentProblem& problem, int64_t k, IntArray indices,
                              char* scratch, Threads threads);

}  // namespace segops::cpu
