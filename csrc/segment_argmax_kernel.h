#pragma once

#include <cstdint>

#include "common/segment_problem.h"
#include "cpu/threads.h"

namespace segops::cpu {

enum class Strategy { kTiny, kInPlace, kKeyTable, kRowTable, kGroupedRows };

Strategy ChooseStrategy(const SegmentShape& shape);

// Enough for any number of threads, and at most `batch` times the bytes for one entry.
int64_t SegmentScratchBytes(const SegmentShape& shape, int64_t batch);

void SegmentArgmax(const SegmentBatch& batch, void* scratch, Threads threads);

}  // namespace segops::cpu
