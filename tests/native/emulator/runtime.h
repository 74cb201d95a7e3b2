// The host's side of the emulator: its GPUs, its kernels, and what they have done.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>

namespace emulator {

struct Gpu {
  int multiprocessors, shared_bytes;
};

// An H100, a T4, and one so small that small inputs outgrow it. A process starts on the one that
// the variable EMULATOR_GPU numbers, or else on the first.
inline constexpr Gpu kGpus[] = {{132, 227 * 1024}, {40, 64 * 1024}, {2, 800}};

int& CurrentGpu();

struct Kernel {
  const char* name;
  size_t allowed_shared_bytes[std::size(kGpus)];  // As the program has asked for, on each GPU.
  bool has_run_whole, has_run_capped;
};

// Every kernel that the program could launch is listed here before it starts.
std::list<Kernel>& Kernels();

template <auto kFunction>
Kernel& Register() {
  return Kernels().emplace_back(Kernel{__PRETTY_FUNCTION__, {}, false, false});
}

template <auto kFunction>
inline Kernel& kKernelOf = Register<kFunction>();

// Later launches get no more than this many blocks, whatever they ask for.
void CapGrids(unsigned blocks);

// These return an error message, or null.
const char* AllowSharedBytes(Kernel& kernel, int bytes);
const char* Launch(Kernel& kernel, unsigned blocks, unsigned threads, size_t shared_bytes,
                   void (*call)(const void*), const void* closure);

void Memset(void* to, int byte, size_t count);

struct Counts {
  int64_t launches, cleared_bytes, global_atomics, most_loads_by_a_thread;
};

// Python reaches these through ctypes. The counts are those since the last call.
extern "C" __attribute__((visibility("default"))) void EmulatorUseGpu(int gpu);
extern "C" __attribute__((visibility("default"))) Counts EmulatorTakeCounts();

}  // namespace emulator
