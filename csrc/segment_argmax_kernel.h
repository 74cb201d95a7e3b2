// The CPU entry point of the segment reductions.
#pragma once

#include <string>
#include <string_view>

#include "cpu/threads.h"
#include "extremum/problem.h"

namespace segops::cpu {

inline constexpr std::string_view kExtremumStrategies[] = {"key table", "row table", "value table",
                                                           "grouped rows", "output table"};

// Enough for any number of threads.
int64_t ScratchBytes(const ExtremumBatch& batch);
void Run(const ExtremumBatch& batch, void* scratch, Threads threads);
// The name of the strategy that Run takes.
std::string Describe(const ExtremumBatch& batch);

}  // namespace segops::cpu
