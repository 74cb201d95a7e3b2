// Every number that shapes a CUDA launch. None changes a result. They follow from the hardware's
// published limits, and have not been tuned on a GPU.
#pragma once

#include <cstdint>

namespace segops::cuda {

// A multiple of the warp size that lets several blocks share a multiprocessor.
inline constexpr int kBlockThreads = 256;
// Allows 64 registers a thread. Left to itself, the compiler aims lower and spills.
inline constexpr int kResidentBlocks = 4;
// Enough to fill the largest GPUs many times. Kernels loop over whatever work remains.
inline constexpr int64_t kMaxBlocks = 16384;
// Work per thread or block grows only while this many blocks are left to fill a GPU.
inline constexpr int64_t kTargetBlocks = 1024;

// 16 KiB of keys, so that four blocks fit the shared memory of the smallest GPU supported.
inline constexpr int kSharedSlots = 2048;
// A block's table is cleared and merged, which takes this many elements per slot to repay.
inline constexpr int64_t kElementsPerSharedSlot = 4;

// From this width a warp lies within a row or two, so each thread can keep to its columns.
inline constexpr int64_t kMinWideWidth = 32;
// Rows that such a thread walks: sorted ids then cost one table update per strip.
inline constexpr int64_t kMinStripRows = 4;
inline constexpr int64_t kMaxStripRows = 64;

// Up to this many elements, one warp per entry beats three launches over mostly empty tiles.
inline constexpr int64_t kMaxShortRow = 1024;

}  // namespace segops::cuda
