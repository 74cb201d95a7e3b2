// Packs some lanes of a vector together.
#pragma once

#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

#if !defined(__AVX512F__)
// For each choice of lanes, their numbers.
struct ChosenLanes {
  uint32_t numbers[1 << kLanes<uint32_t>][kLanes<uint32_t>] = {};

  constexpr ChosenLanes() {
    for (int choice = 0; choice < 1 << kLanes<uint32_t>; ++choice) {
      for (int lane = 0, count = 0; lane < kLanes<uint32_t>; ++lane) {
        if (choice >> lane & 1) numbers[choice][count++] = lane;
      }
    }
  }
};

alignas(kCacheLine) constexpr ChosenLanes kChosenLanes;
#endif

// The numbers of the lanes whose bit is set in `choice`. The lanes after them hold junk.
SEGOPS_INLINE Vector<uint32_t> NumbersOfLanes(uint64_t choice) {
#if defined(__AVX512F__)
  // The merging form is used for the reason that bit_lists.h gives.
  const __m512i numbers = __m512i(Iota<uint32_t>());
  return Vector<uint32_t>(_mm512_mask_compress_epi32(numbers, choice, numbers));
#else
  return Load<uint32_t>(kChosenLanes.numbers[choice]);
#endif
}

// How many lanes are chosen. CPUs with four lanes count bits slowly, so they look that up among the
// digits of a constant.
SEGOPS_INLINE int CountOfLanes(uint64_t choice) {
  return kLanes<uint32_t> == 4 ? 0x4332322132212110 >> 4 * choice & 15 : CountBits(choice);
}

// The lanes of `vector` that have these numbers.
SEGOPS_INLINE Vector<uint32_t> LanesAt(Vector<uint32_t> vector, Vector<uint32_t> numbers) {
#if defined(__aarch64__)
  // The instruction picks bytes, so each number becomes those of its lane's four.
  const uint8x16_t bytes = uint8x16_t(numbers * 0x04040404 + 0x03020100);
  return Vector<uint32_t>(vqtbl1q_u8(uint8x16_t(vector), bytes));
#elif defined(__clang__)
  Vector<uint32_t> lanes = {};
  for (int lane = 0; lane < kLanes<uint32_t>; ++lane) lanes[lane] = vector[numbers[lane]];
  return lanes;
#else
  return __builtin_shuffle(vector, numbers);
#endif
}

}  // namespace
}  // namespace segops::cpu
