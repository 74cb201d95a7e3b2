// The numbers that choose between the kernels, or size their steps.
#pragma once

#include "cuda/launch_parameters.h"

namespace segops::cuda {

// 16 KiB of keys, so that four blocks fit the shared memory of the smallest GPU supported.
inline constexpr int kSharedSlots = Tuned(2048, 100);
// A block's table is cleared and merged, which takes this many elements per slot to repay.
inline constexpr int64_t kElementsPerSharedSlot = Tuned(4, 2);

// From this width a warp lies within a row or two, so each thread can keep to its columns.
inline constexpr int64_t kMinWideWidth = Tuned(32, 8);
// Rows that such a thread walks: sorted ids then cost one table update per strip.
inline constexpr int64_t kMinStripRows = Tuned(4, 2);
inline constexpr int64_t kMaxStripRows = Tuned(64, 7);

}  // namespace segops::cuda
