// The numbers that say when the kernels run, and that size their lists.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// A lane holds one place of a segment, so a larger k is left to XLA's sort.
inline constexpr int64_t kMaxPlaces = kWarpSize;

// On average k * (1 + 1/2 + ... + 1/k) rows of a segment reach its bound, which is at most 4.1 k,
// whatever the values. A list of twice that length overflows in under one segment in 50.
inline constexpr int64_t kListKeysPerPlace = Tuned(8, 1);

// A bound from a sample of a quarter of the rows lets four times as many through. That is worth the
// reading saved where segments are so long that no more than one row in 16 gets through.
inline constexpr int kSampleStep = 4;
inline constexpr int64_t kMinRowsPerPlaceToSample = Tuned(256, 8);

}  // namespace segops::cuda
