// The numbers that shape every CUDA launch. Each operation has its own beside its kernels. Only
// those of the sums can change a result. They follow from the hardware's published limits, and have
// not been tuned on a GPU.
#pragma once

#include <cstdint>

namespace segops::cuda {

// The emulator's tests also run with `shrunken` numbers, so that small inputs reach every kernel.
consteval int Tuned([[maybe_unused]] int real, [[maybe_unused]] int shrunken) {
#ifdef SEGOPS_SHRUNKEN_LAUNCHES
  return shrunken;
#else
  return real;
#endif
}

inline constexpr int kWarpSize = 32;

// The usual block, of which several share a multiprocessor.
inline constexpr int kBlockThreads = Tuned(256, 64);

// Every supported GPU can hold this many threads in a block, and in a multiprocessor. Kernels are
// compiled to fit that many, which allows 64 registers a thread.
inline constexpr int kMaxBlockThreads = Tuned(1024, 128);

// This fills the largest GPUs many times over. Kernels loop over whatever work remains.
inline constexpr int64_t kMaxBlocks = 16384;

// A thread starts to load this many rows before it uses any, which hides the wait for memory.
inline constexpr int kRowsInFlight = 4;

// Every GPU gives a block this much shared memory. Scratch is sized before the GPU is known, so it
// can count on no more.
inline constexpr int64_t kAssuredSharedBytes = Tuned(48 * 1024, 400);

// The most spans that a scan is cut into; see spans.cuh. Each block reads the totals of all spans,
// so there should not be many more spans than it takes to fill a GPU.
inline constexpr int64_t kMaxSpans = Tuned(1024, 3);

}  // namespace segops::cuda
