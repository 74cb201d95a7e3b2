// Computes ranks when there are far more segments than rows. A hash table finds the ids that occur,
// so the cost depends on the number of rows and not on the number of segments.
#pragma once

#include "cpu/threads.h"
#include "order/problem.h"

namespace segops::cpu {

// Scratch starts on a cache line.
int64_t HashedRanksScratchBytes(const OrderProblem& problem, bool by_position);
void RankWithHashTable(const OrderProblem& problem, bool by_position, IntArray ranks, char* scratch,
                       Threads threads);

}  // namespace segops::cpu
