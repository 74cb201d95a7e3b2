// The keywords, variables and functions that CUDA gives to a kernel.
#pragma once

#include <atomic>
#include <bit>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "float16.h"
#include "scheduler.h"

#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
// One block runs at a time.
#define __shared__ static

inline void* DynamicSharedMemory() { return emulator::SharedMemory(); }

// Reads as the running thread's own value.
template <unsigned emulator::Position::* kField>
struct BuiltIn {
  struct {
    operator unsigned() const { return emulator::Where().*kField; }
  } x;
};
inline constexpr BuiltIn<&emulator::Position::thread> threadIdx{};
inline constexpr BuiltIn<&emulator::Position::threads> blockDim{};
inline constexpr BuiltIn<&emulator::Position::block> blockIdx{};
inline constexpr BuiltIn<&emulator::Position::blocks> gridDim{};

struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

template <class T>
T __ldg(const T* address) {
  emulator::CountLoad();
  return *address;
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }

// Floats have no atomics here, so a kernel that adds them in no fixed order does not compile.
inline int atomicAdd(int* address, int value) {
  emulator::BeforeAtomic(address);
  return std::atomic_ref(*address).fetch_add(value, std::memory_order_relaxed);
}

template <std::unsigned_integral T>
T atomicMax(T* address, T value) {
  emulator::BeforeAtomic(address);
  // No other fiber runs between these two steps.
  const std::atomic_ref slot(*address);
  const T old = slot.load(std::memory_order_relaxed);
  slot.store(old < value ? value : old, std::memory_order_relaxed);
  return old;
}

template <std::unsigned_integral T>
T Peek(T* address) {
  return std::atomic_ref(*address).load(std::memory_order_relaxed);
}

inline void __syncthreads() { emulator::Barrier(); }
inline unsigned __ballot_sync(unsigned lanes, bool vote) { return emulator::Ballot(lanes, vote); }

template <std::integral T>
unsigned __match_any_sync(unsigned lanes, T value) {
  return emulator::Match(lanes, value);
}

// As on a GPU, only the lowest five bits of a lane or a distance count.
template <std::integral T>
T __shfl_sync(unsigned lanes, T value, int lane) {
  return static_cast<T>(emulator::Shuffle(lanes, value, lane & 31));
}

template <std::integral T>
T __shfl_up_sync(unsigned lanes, T value, int distance) {
  return static_cast<T>(emulator::Shuffle(lanes, value, int(threadIdx.x % 32) - (distance & 31)));
}

template <std::integral T>
T __shfl_down_sync(unsigned lanes, T value, int distance) {
  return static_cast<T>(emulator::Shuffle(lanes, value, int(threadIdx.x % 32) + (distance & 31)));
}

template <std::integral T>
T __shfl_xor_sync(unsigned lanes, T value, int bits) {
  return __shfl_sync(lanes, value, int(threadIdx.x % 32) ^ bits);
}

template <std::floating_point T>
T __shfl_xor_sync(unsigned lanes, T value, int bits) {
  using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  return std::bit_cast<T>(__shfl_xor_sync(lanes, std::bit_cast<Word>(value), bits));
}
