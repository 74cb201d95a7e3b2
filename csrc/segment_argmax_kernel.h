// The CPU entry point of the segment reductions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cpu/threads.h"
#include "extremum/problem.h"

namespace segops::cpu {

inline constexpr std::string_view kSegmentStrategies[] = {"key table", "row table", "value table",
                                                          "grouped rows", "output table"};

// Enough for any number of threads.
int64_t ScratchBytes(const SegmentBatch& batch);
void Run(const SegmentBatch& batch, void* scratch, Threads threads);
// The name of the strategy that Run takes.
std::string Describe(const SegmentBatch& batch);

}  // namespace segops::cpu
