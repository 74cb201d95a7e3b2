// Lists the positions of set bits, with few branches that depend on the data.
//
// ListDense and ListSparse both take up to kMaxListedWords words, write the offset of each set bit,
// and return the number of offsets. They may write up to 64 junk values after those, so the output
// needs that much spare room. ListSparse is faster if the words have at most kSparseBitsPerWord set
// bits on average.
#pragma once

#include <bit>

#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

constexpr int64_t kMaxListedWords = 64;

#if defined(__AVX512VBMI2__)

constexpr int kSparseBitsPerWord = 8;

// Returns the positions of the set bits, one per byte. It uses the merging form of the compress
// instruction because the other two are slow on AMD Zen: compressing straight to memory is slow in
// itself, and the zeroing form waits for the previous result.
SEGOPS_INLINE __m512i BitPositions(uint64_t word) {
  const __m512i positions = __m512i(Iota<uint8_t>());
  return _mm512_mask_compress_epi8(positions, word, positions);
}

template <bool kIsSparse>
SEGOPS_INLINE int64_t ListByWords(const uint64_t* words, int64_t count, uint16_t* offsets) {
  int64_t listed = 0;
  for (int64_t w = 0; w < count; ++w) {
    const __m512i bytes = BitPositions(words[w]);
    const uint16_t base = 64 * w;
    const int bits = CountBits(words[w]);
    if (kIsSparse && __builtin_expect(bits <= 16, true)) {
      const __m128i first = _mm512_maskz_extracti32x4_epi32(-1, bytes, 0);
      Store(offsets + listed, Vector<uint16_t, 16>(_mm256_cvtepu8_epi16(first)) + base);
    } else {
      const __m256i low = _mm512_maskz_extracti64x4_epi64(-1, bytes, 0);
      const __m256i high = _mm512_maskz_extracti64x4_epi64(-1, bytes, 1);
      Store(offsets + listed, Vector<uint16_t>(_mm512_cvtepu8_epi16(low)) + base);
      Store(offsets + listed + 32, Vector<uint16_t>(_mm512_cvtepu8_epi16(high)) + base);
    }
    listed += bits;
  }
  return listed;
}

SEGOPS_INLINE int64_t ListDense(const uint64_t* words, int64_t count, uint16_t* offsets) {
  return ListByWords<false>(words, count, offsets);
}

SEGOPS_INLINE int64_t ListSparse(const uint64_t* words, int64_t count, uint16_t* offsets) {
  return ListByWords<true>(words, count, offsets);
}

#else

constexpr int kSparseBitsPerWord = 4;

struct BytePositions {
  uint16_t positions[256][8] = {};
  uint8_t counts[256] = {};

  constexpr BytePositions() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) positions[byte][counts[byte]++] = bit;
      }
    }
  }
};

alignas(kCacheLine) constexpr BytePositions kBytes;
using Positions = Vector<uint16_t, 8>;

SEGOPS_INLINE Positions PositionsIn(uint64_t byte) {
  return LoadAs<Positions>(kBytes.positions[byte]);
}

// Counts the set bits of a byte. The count decides the address of the next store, and a store whose
// address waits for a load holds up later loads. So the lookup table is used only without POPCNT.
SEGOPS_INLINE int64_t BitsIn(uint64_t byte) {
#if defined(__POPCNT__)
  return CountBits(byte);
#else
  return kBytes.counts[byte];
#endif
}

SEGOPS_INLINE int64_t ListDense(const uint64_t* words, int64_t count, uint16_t* offsets) {
  uint16_t* next = offsets;
  Positions bases = {};
  for (int64_t w = 0; w < count; ++w) {
    uint64_t word = words[w];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i, word >>= 8, bases += 8) {
      Store(next, PositionsIn(word & 255) + bases);
      next += BitsIn(word & 255);
    }
  }
  return next - offsets;
}

// First lists the bytes that are not zero, and then lists the set bits of only those bytes.
SEGOPS_INLINE int64_t ListSparse(const uint64_t* words, int64_t count, uint16_t* offsets) {
  static_assert(std::endian::native == std::endian::little, "a word's low bits come first");
  constexpr int kStep = 4;
  const uint8_t* bytes = reinterpret_cast<const uint8_t*>(words);
  uint64_t is_used[kMaxListedWords / 8] = {};
  for (int64_t i = 0; i < 8 * count; i += kVectorBytes) {
    is_used[i / 64] |= ToBits(LoadAtMost<uint8_t>(bytes + i, 8 * count - i) != 0) << i % 64;
  }
  uint16_t places[8 * kMaxListedWords + 64];
  const int64_t used = ListDense(is_used, CeilDiv(count, 8), places);
  uint8_t contents[8 * kMaxListedWords + kStep];
  for (int64_t i = 0; i < used; ++i) contents[i] = bytes[places[i]];
  Fill<uint8_t>(contents + used, kStep, 0);
  Fill<uint16_t>(places + used, kStep, 0);

  uint16_t* next = offsets;
  for (int64_t first = 0; first < used; first += kStep) {
    uint64_t byte[kStep];
    Positions positions[kStep];
    for (int i = 0; i < kStep; ++i) {
      byte[i] = contents[first + i];
      positions[i] = PositionsIn(byte[i]) + (Positions{} + places[first + i]) * 8;
    }
    for (int i = 0; i < kStep; next += BitsIn(byte[i++])) Store(next, positions[i]);
  }
  return next - offsets;
}

#endif

// The same for the bits of one mask, in order to pack those lanes of a vector together.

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
  // The merging form is used for the reason that BitPositions gives.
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
