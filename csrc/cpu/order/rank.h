#pragma once

#include <cstdint>

#include "cpu/threads.h"
#include "order/problem.h"

namespace segops::cpu {

int64_t ScratchBytes(const RankBatch& batch);
void Run(const RankBatch& batch, void* scratch, Threads threads);

}  // namespace segops::cpu
