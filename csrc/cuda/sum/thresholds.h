// The numbers that say how a sum is divided between threads. They fix the order of its additions,
// so changing one changes the last bits of results. None may depend on the GPU.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// A chunk is this many rows, or partial sums of the level below. Even 2^31 rows then need only four
// levels of partial sums, so a thread adds up at most 520 numbers for one result.
inline constexpr uint32_t kItemsPerChunk = Tuned(128, 4);

// Lanes share a segment's narrow rows until together they read about this many neighbouring bytes,
// which is two sectors of memory.
inline constexpr int64_t kBytesPerTeam = 64;

// A lane costs as much to start as several rows do to add. So a team gets no more lanes than leave
// each of them this many rows on average.
inline constexpr int64_t kMinItemsPerLane = 2;

}  // namespace segops::cuda
