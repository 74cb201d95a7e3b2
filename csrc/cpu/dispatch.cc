// Chooses an instruction set at run time.
#include <atomic>
#include <stdexcept>

#include "cpu/loops.h"

namespace segops::cpu {

extern const Loops baseline_loops, avx2_loops, avx512_loops;

namespace {

// Probes exactly the features that cmake/CpuKernels.cmake compiles each level for.
std::vector<const Loops*> Probe() {
  std::vector<const Loops*> supported{&baseline_loops};
#ifdef SEGOPS_X86_LEVELS
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
      __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt")) {
    supported.push_back(&avx2_loops);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("fma")) {
      supported.push_back(&avx512_loops);
    }
  }
#endif
  return supported;
}

std::atomic<const Loops*>& Active() {
  static std::atomic<const Loops*> active = SupportedLoops().back();
  return active;
}

}  // namespace

const std::vector<const Loops*>& SupportedLoops() {
  static const std::vector<const Loops*> supported = Probe();
  return supported;
}

const Loops& ActiveLoops() { return *Active(); }

const Loops& LoopsForRows(const SegmentShape& shape) {
  const Loops& active = ActiveLoops();
  if (RankBytesPerRow(shape) > kShortRowBytes) return active;
  for (const Loops* loops : SupportedLoops()) {
    if (loops->vector_bytes == Min(active.vector_bytes, kShortRowBytes)) return *loops;
  }
  return active;
}

void UseLoops(const std::string& name) {
  for (const Loops* loops : SupportedLoops()) {
    if (loops->name == name) return Active().store(loops);
  }
  throw std::invalid_argument("this CPU does not support " + name);
}

}  // namespace segops::cpu
