#include "cpu/levels.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>

namespace segops::cpu {
namespace {

// Probes exactly the features that cmake/CpuKernels.cmake compiles each level for.
size_t CountSupported() {
#ifdef SEGOPS_X86_LEVELS
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt"))) {
    return 1;
  }
#ifndef SEGOPS_SIMULATED_AVX512
  if (!(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("fma"))) {
    return 2;
  }
#endif
  return 3;
#else
  return 1;
#endif
}

std::atomic<Level>& Active() {
  static std::atomic<Level> active = SupportedLevels().back();
  return active;
}

}  // namespace

const char* NameOf(Level level) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(level)];
}

std::span<const Level> SupportedLevels() {
  static constexpr Level kLevels[] = {Level::kBaseline, Level::kAvx2, Level::kAvx512};
  static const size_t count = CountSupported();
  return {kLevels, count};
}

Level ActiveLevel() { return Active(); }

Level LevelForRows(int64_t row_bytes) {
  return row_bytes <= kAvx2VectorBytes ? std::min(ActiveLevel(), Level::kAvx2) : ActiveLevel();
}

void UseLevel(std::string_view name) {
  for (const Level level : SupportedLevels()) {
    if (NameOf(level) == name) return Active().store(level);
  }
  throw std::invalid_argument("this CPU does not support " + std::string(name));
}

}  // namespace segops::cpu
