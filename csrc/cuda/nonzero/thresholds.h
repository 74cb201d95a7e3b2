// The numbers that choose between the kernels.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// For entries of up to this many elements, one launch with a warp per entry is faster than two
// launches over tiles that would be mostly empty.
inline constexpr int64_t kMaxShortEntry = Tuned(1024, 70);

// A thread starts this many loads before it uses any, which hides the wait for memory.
inline constexpr int kLoadsInFlight = 8;

}  // namespace segops::cuda
