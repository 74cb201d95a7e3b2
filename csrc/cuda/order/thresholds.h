// The numbers that say when the kernel runs.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// A key may pass through an atomic for each place, so more places are left to XLA's sort.
inline constexpr int64_t kMaxPlaces = 16;

}  // namespace segops::cuda
