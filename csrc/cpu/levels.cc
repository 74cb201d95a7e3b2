#include "cpu/levels.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>

#ifdef SEGOPS_X86_LEVELS
#include <cpuid.h>
#endif

namespace segops::cpu {
namespace {

// Probes exactly the features that cmake/CpuKernels.cmake compiles each level for. It asks the CPU
// itself, because __builtin_cpu_supports always says no in a build for Windows.
size_t CountSupported() {
#ifdef SEGOPS_X86_LEVELS
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned basic = 0, extended = 0, more = 0, saved, unused;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid_count(7, 0, &unused, &extended, &more, &unused);
  if (!has(basic, bit_OSXSAVE | bit_AVX | bit_POPCNT)) return 1;
  // The system must also save the wide registers when it switches threads.
  [[maybe_unused]] constexpr unsigned kAvxRegisters = 0x6, kAvx512Registers = 0xe0;
  asm volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  if (!has(saved, kAvxRegisters) || !has(extended, bit_AVX2 | bit_BMI | bit_BMI2)) return 1;
#ifndef SEGOPS_SIMULATED_AVX512
  if (!has(saved, kAvx512Registers) || !has(basic, bit_FMA) || !has(more, bit_AVX512VBMI2) ||
      !has(extended, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)) {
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
