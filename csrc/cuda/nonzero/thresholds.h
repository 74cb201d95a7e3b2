// The numbers that choose between the kernels.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// Up to this many elements, a warp per entry in one launch beats two launches over tiles that are
// mostly empty.
inline constexpr int64_t kMaxShortEntry = Tuned(1024, 70);

// A thread starts this many loads before it uses any, which hides the wait for memory.
inline constexpr int kLoadsInFlight = 8;

}  // namespace segops::cuda
