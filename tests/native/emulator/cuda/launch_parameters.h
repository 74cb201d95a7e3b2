// Shadows the real parameters, so that small inputs reach every kernel and every loop repeats.
#pragma once

#include <cstdint>

namespace segops::cuda {

inline constexpr int kBlockThreads = 64;
inline constexpr int64_t kMaxBlocks = 3;
inline constexpr int64_t kTargetBlocks = 5;
inline constexpr int kSharedSlots = 100;
inline constexpr int64_t kElementsPerSharedSlot = 2;
inline constexpr int64_t kMinWideWidth = 8;
inline constexpr int64_t kMinStripRows = 2;
inline constexpr int64_t kMaxStripRows = 7;
inline constexpr int64_t kMaxShortRow = 70;

}  // namespace segops::cuda
