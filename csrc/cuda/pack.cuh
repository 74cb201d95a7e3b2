// Neighbouring array elements that a thread moves in one instruction.
#pragma once

#include <cstring>
#include <type_traits>

#include "cuda/launch.cuh"

namespace segops::cuda {

inline constexpr int kWidestLoadBytes = 16;

template <class T, int kCount>
struct alignas(Min<int>(kCount * sizeof(T), kWidestLoadBytes)) Pack {
  T items[kCount];
};

template <int kCount, class T>
SEGOPS_INLINE bool IsPackAligned(const T* address) {
  return reinterpret_cast<uintptr_t>(address) % alignof(Pack<T, kCount>) == 0;
}

// Loads a pack. The address must be aligned for it, and the running kernel must not write to the
// array.
template <int kCount, class T>
SEGOPS_DEVICE Pack<T, kCount> LoadPack(const T* from) {
  constexpr int kBytes = alignof(Pack<T, kCount>);
  using Word = std::conditional_t<
      kBytes == sizeof(T), T,
      std::conditional_t<kBytes == 4, unsigned, std::conditional_t<kBytes == 8, uint2, uint4>>>;
  Word words[kCount * sizeof(T) / kBytes];
  for (size_t i = 0; i < sizeof words / kBytes; ++i) {
    words[i] = __ldg(reinterpret_cast<const Word*>(from) + i);
  }
  Pack<T, kCount> pack;
  memcpy(&pack, words, sizeof pack);
  return pack;
}

// Converts the items, and stores them at an aligned address.
template <class To, class From, int kCount>
SEGOPS_DEVICE void StorePack(To* to, const From (&items)[kCount]) {
  Pack<To, kCount> pack;
  for (int i = 0; i < kCount; ++i) pack.items[i] = static_cast<To>(items[i]);
  *reinterpret_cast<Pack<To, kCount>*>(to) = pack;
}

}  // namespace segops::cuda
