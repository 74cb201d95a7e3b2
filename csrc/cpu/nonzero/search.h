#pragma once

#include "cpu/threads.h"
#include "nonzero/problem.h"

namespace segops::cpu {

inline int64_t ScratchBytes(const NonzeroProblem&) { return 0; }
void Run(const NonzeroProblem& problem, void* scratch, Threads threads);

}  // namespace segops::cpu
