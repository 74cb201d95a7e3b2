// The numbers that all CPU kernels share. Each operation has its own in its folder.
#pragma once

#include <cstdint>

namespace segops::cpu {

inline constexpr int64_t kCacheLine = 64;

// Sequential reads are prefetched this far ahead, because the hardware's own prefetcher stops at
// page boundaries.
inline constexpr int64_t kPrefetchBytes = 4096;

// Threads

// Waking a thread costs tens of microseconds, so it should get at least about that much work. That
// is kElementsPerThread elements accessed in random order, or kBytesPerThread read sequentially.
inline constexpr int64_t kElementsPerThread = 32 << 10;
inline constexpr int64_t kBytesPerThread = 256 << 10;
// Several chunks per thread let the others make up for one that starts late.
inline constexpr int64_t kChunksPerThread = 8;
// Scratch is sized before the number of threads is known, so it is sized for at most this many.
inline constexpr int64_t kMaxThreads = 256;
// A waiting thread spins this many times before it yields its core. A wait usually ends within
// microseconds, and a longer one means that there are more running threads than cores.
inline constexpr int64_t kSpinsBeforeYield = 200;

}  // namespace segops::cpu
