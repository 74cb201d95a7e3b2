// The numbers that size the steps of grouping rows.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// A block processes this many offsets in about the time that a second launch would take, so shorter
// spans do not pay.
inline constexpr int64_t kMinOffsetsPerSpan = Tuned(1024, 70);

}  // namespace segops::cuda
