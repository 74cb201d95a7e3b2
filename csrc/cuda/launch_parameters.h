// The numbers that shape every CUDA launch. Each operation has its own in a thresholds.h. None
// changes a result. They follow from the hardware's published limits, and have not been tuned on a
// GPU.
#pragma once

#include <cstdint>

namespace segops::cuda {

// The emulator's tests also run with `shrunken` numbers, so that small inputs reach every kernel
// and every loop repeats.
consteval int Tuned([[maybe_unused]] int real, [[maybe_unused]] int shrunken) {
#ifdef SEGOPS_SHRUNKEN_LAUNCHES
  return shrunken;
#else
  return real;
#endif
}

// A multiple of the warp size that lets several blocks share a multiprocessor.
inline constexpr int kBlockThreads = Tuned(256, 64);
// Allows 64 registers a thread. Left to itself, the compiler aims lower and spills.
inline constexpr int kResidentBlocks = 4;
// Allows 40 registers a thread. The oldest GPUs hold too few threads for that to matter.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr int kLeanResidentBlocks = 4;
#else
inline constexpr int kLeanResidentBlocks = 6;
#endif
// Enough to fill the largest GPUs many times. Kernels loop over whatever work remains.
inline constexpr int64_t kMaxBlocks = Tuned(16384, 3);
// Work per thread or block grows only while this many blocks are left to fill a GPU.
inline constexpr int64_t kTargetBlocks = Tuned(1024, 5);

}  // namespace segops::cuda
