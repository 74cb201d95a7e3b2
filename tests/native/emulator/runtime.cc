#include "runtime.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "scheduler.h"

namespace emulator {
namespace {

constexpr size_t kSharedBytesUnasked = 48 * 1024;

std::mutex one_call_at_a_time;
unsigned most_blocks = ~0u;
Counts counts;

}  // namespace

int& CurrentGpu() {
  static int gpu = std::getenv("EMULATOR_GPU") ? std::atoi(std::getenv("EMULATOR_GPU")) : 0;
  return gpu;
}

std::list<Kernel>& Kernels() {
  static std::list<Kernel> kernels;
  return kernels;
}

void CapGrids(unsigned blocks) { most_blocks = blocks; }

const char* AllowSharedBytes(Kernel& kernel, int bytes) {
  if (bytes > kGpus[CurrentGpu()].shared_bytes) return "invalid argument";
  const std::lock_guard lock(one_call_at_a_time);
  kernel.allowed_shared_bytes[CurrentGpu()] = bytes;
  return nullptr;
}

const char* Launch(Kernel& kernel, unsigned blocks, unsigned threads, size_t shared_bytes,
                   void (*call)(const void*), const void* closure) {
  if (blocks == 0 || threads == 0 || threads > kMaxThreads || threads % kWarpSize != 0) {
    return "invalid configuration argument";
  }
  const std::lock_guard lock(one_call_at_a_time);
  const size_t unasked = std::min<size_t>(kSharedBytesUnasked, kGpus[CurrentGpu()].shared_bytes);
  if (shared_bytes > std::max(unasked, kernel.allowed_shared_bytes[CurrentGpu()])) {
    return "invalid argument: too much shared memory";
  }
  (blocks > most_blocks ? kernel.has_run_capped : kernel.has_run_whole) = true;
  const Work work = RunGrid(std::min(blocks, most_blocks), threads, shared_bytes, call, closure);
  ++counts.launches;
  counts.global_atomics += work.global_atomics;
  counts.most_loads_by_a_thread = std::max(counts.most_loads_by_a_thread, work.most_loads);
  return nullptr;
}

void Memset(void* to, int byte, size_t count) {
  const std::lock_guard lock(one_call_at_a_time);
  std::memset(to, byte, count);
  counts.cleared_bytes += count;
}

void EmulatorUseGpu(int gpu) { CurrentGpu() = gpu; }

Counts EmulatorTakeCounts() {
  const std::lock_guard lock(one_call_at_a_time);
  return std::exchange(counts, {});
}

}  // namespace emulator
