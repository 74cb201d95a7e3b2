// The numbers that all CPU kernels share. Each operation has its own in a thresholds.h.
#pragma once

#include <cstdint>

namespace segops::cpu {

inline constexpr int64_t kCacheLine = 64;

// How far ahead a sequential read is prefetched: the hardware stops at page borders.
inline constexpr int64_t kPrefetchBytes = 4096;

// Threads

// Waking a thread costs tens of microseconds, so each needs about that much work: this many
// scattered elements, or bytes read in order.
inline constexpr int64_t kElementsPerThread = 32 << 10;
inline constexpr int64_t kBytesPerThread = 256 << 10;
// Several chunks per thread let the others make up for one that starts late.
inline constexpr int64_t kChunksPerThread = 8;
// Scratch is sized before the thread count is known, for at most this many.
inline constexpr int64_t kMaxThreads = 256;
// A wait usually ends within microseconds; a longer one means that cores are oversubscribed.
inline constexpr int64_t kSpinsBeforeYield = 200;

}  // namespace segops::cpu
