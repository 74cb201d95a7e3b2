#pragma once

#include "common/nonzero_problem.h"
#include "cpu/threads.h"

namespace segops::cpu {

void Nonzero(const NonzeroProblem& problem, Threads threads);

}  // namespace segops::cpu
