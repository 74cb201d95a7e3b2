#pragma once

#include <cstdint>

#include "cpu/threads.h"
#include "order/problem.h"

namespace segops::cpu {

int64_t ScratchBytes(const TopKBatch& batch);
void Run(const TopKBatch& batch, void* scratch, Threads threads);

}  // namespace segops::cpu
