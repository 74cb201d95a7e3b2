#pragma once

#include <string>
#include <string_view>

#include "cpu/threads.h"
#include "order/problem.h"

namespace segops::cpu {

inline constexpr std::string_view kTopKStrategies[] = {"place table", "candidate lists", "groups"};

int64_t ScratchBytes(const TopKBatch& batch);
void Run(const TopKBatch& batch, void* scratch, Threads threads);
std::string Describe(const TopKBatch& batch);

}  // namespace segops::cpu
