// The numbers that choose between the kernels.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// Up to this many elements, one warp per entry beats three launches over mostly empty tiles.
inline constexpr int64_t kMaxShortRow = Tuned(1024, 70);

// Loads that a thread issues before it uses any, which hides their latency.
inline constexpr int kLoadsInFlight = 8;

}  // namespace segops::cuda
