#pragma once

#include <string>
#include <string_view>

#include "cpu/threads.h"
#include "order/problem.h"

namespace segops::cpu {

inline constexpr std::string_view kRankStrategies[] = {"counters", "groups", "hash table"};

int64_t ScratchBytes(const RankBatch& batch);
void Run(const RankBatch& batch, void* scratch, Threads threads);
std::string Describe(const RankBatch& batch);

}  // namespace segops::cpu
