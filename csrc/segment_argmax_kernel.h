// The CPU entry point of the segment reductions.
#pragma once

#include <cstdint>

#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

enum class Strategy {
  kJoined,
  kTiny,
  kOutputTable,
  kKeyTable,
  kValueTable,
  kRowTable,
  kGroupedRows
};
inline constexpr size_t kStrategyCount = static_cast<size_t>(Strategy::kGroupedRows) + 1;

Strategy ChooseStrategy(const SegmentBatch& batch);

// Enough for any number of threads.
int64_t ScratchBytes(const SegmentBatch& batch);

void Run(const SegmentBatch& batch, void* scratch, Threads threads);

}  // namespace segops::cpu
