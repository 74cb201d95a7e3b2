// The numbers that say when the kernels run, and that size their lists.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// Each of a segment's k places is held by one lane of a warp, so a larger k is left to XLA's sort.
inline constexpr int64_t kMaxPlaces = kWarpSize;

// Whatever the values, an average of k * (1 + 1/2 + ... + 1/k) rows of a segment reach its bound,
// which is at most 4.1 * k. With lists of about twice that length, fewer than one segment in 50
// overflows.
inline constexpr int64_t kListKeysPerPlace = Tuned(8, 1);

// The bound can be computed from a sample of a quarter of the rows. That saves reading, but lets
// four times as many rows through the filter. It pays if segments are so long that even then at
// most one row in 16 gets through.
inline constexpr int kSampleStep = 4;
inline constexpr int64_t kMinRowsPerPlaceToSample = Tuned(256, 8);

}  // namespace segops::cuda
