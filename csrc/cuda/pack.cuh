// How a thread holds elements: several at a time, and as the numbers that they stand for.
#pragma once

#include <cstring>
#include <type_traits>

#include "common/element_type.h"
#include "cuda/launch.cuh"

namespace segops::cuda {

// Neighbouring array elements that a thread moves in one instruction.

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

// Converts between the bits of floats and the numbers that they are weighted and added up in.
//
// One kernel serves both float16 and bfloat16, so that fewer are compiled. Its `is_bfloat16` tells
// them apart, and means nothing for wider floats.

// This mirrors SumTypeOf.
template <class Bits>
using NumberOf = std::conditional_t<sizeof(Bits) == 8, double, float>;

SEGOPS_DEVICE bool IsBFloat16(ElementType type) { return type.infinity == kBFloat16.infinity; }

// Which of a row's `heads` weights multiplies `column`.
SEGOPS_DEVICE uint32_t HeadOf(uint32_t column, uint32_t width, uint32_t heads) {
  return heads <= 1 ? 0 : column / (width / heads);
}

template <class To, class From>
SEGOPS_DEVICE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// These two save including cuda_fp16.h, which is slow to compile.
#ifdef __CUDACC__  // The emulator defines its own.
SEGOPS_DEVICE float WidenFloat16(uint16_t bits) {
  float number;
  asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(bits));
  return number;
}

SEGOPS_DEVICE uint16_t RoundToFloat16(float number) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(number));
  return bits;
}
#endif

// Older GPUs have no instruction for this.
SEGOPS_DEVICE uint16_t RoundToBFloat16(float number) {
  const uint32_t bits = BitCast<uint32_t>(number);
  return number != number ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <class Bits>
SEGOPS_DEVICE NumberOf<Bits> ToNumber(Bits bits, [[maybe_unused]] bool is_bfloat16) {
  if constexpr (sizeof(Bits) == 2) {
    return is_bfloat16 ? BitCast<float>(uint32_t{bits} << 16) : WidenFloat16(bits);
  } else {
    return BitCast<NumberOf<Bits>>(bits);
  }
}

// Rounds to the nearest value, with ties to even.
template <class Bits>
SEGOPS_DEVICE Bits ToBits(NumberOf<Bits> number, [[maybe_unused]] bool is_bfloat16) {
  if constexpr (sizeof(Bits) == 2) {
    return is_bfloat16 ? RoundToBFloat16(number) : RoundToFloat16(number);
  } else {
    return BitCast<Bits>(number);
  }
}

}  // namespace segops::cuda
