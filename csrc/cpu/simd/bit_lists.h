// Lists the positions of set bits, with few branches that depend on the data.
#pragma once

#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

// Each Append writes `base` plus the position of each set bit, and may write junk after them.
// The sparse one is quicker for up to kSparseStep bits, as long as more are rare.

#if defined(__AVX512VBMI2__)

constexpr int kSparseStep = 16;

// On AMD Zen, compressing to memory is slow, and the zeroing form waits for the previous result.
SEGOPS_INLINE __m512i BitPositions(uint64_t word) {
  const __m512i positions = __m512i(Iota<uint8_t>());
  return _mm512_mask_compress_epi8(positions, word, positions);
}

SEGOPS_INLINE void AppendDense(uint64_t word, uint16_t base, uint16_t* offsets) {
  const __m512i bytes = BitPositions(word);
  const __m256i low = _mm512_maskz_extracti64x4_epi64(-1, bytes, 0);
  const __m256i high = _mm512_maskz_extracti64x4_epi64(-1, bytes, 1);
  Store(offsets, Vector<uint16_t>(_mm512_cvtepu8_epi16(low)) + base);
  Store(offsets + 32, Vector<uint16_t>(_mm512_cvtepu8_epi16(high)) + base);
}

SEGOPS_INLINE void AppendSparse(uint64_t word, uint16_t base, uint16_t* offsets) {
  if (__builtin_expect(CountBits(word) > kSparseStep, false))
    return AppendDense(word, base, offsets);
  const __m128i bytes = _mm512_maskz_extracti32x4_epi32(-1, BitPositions(word), 0);
  Store(offsets, Vector<uint16_t, 16>(_mm256_cvtepu8_epi16(bytes)) + base);
}

#else

constexpr int kSparseStep = 4;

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

SEGOPS_INLINE void AppendDense(uint64_t word, uint16_t base, uint16_t* offsets) {
  alignas(kCacheLine) static constexpr BytePositions kTable;
  using Positions = Vector<uint16_t, 8>;
  Positions bases = Positions{} + base;
  for (int i = 0; i < 8; ++i, word >>= 8, bases += 8) {
    Store(offsets, LoadAs<Positions>(kTable.positions[word & 255]) + bases);
    offsets += kTable.counts[word & 255];
  }
}

SEGOPS_INLINE void AppendSparse(uint64_t word, uint16_t base, uint16_t* offsets) {
  do {
    for (int i = 0; i < kSparseStep; ++i, word &= word - 1) {
#if defined(__BMI__)
      *offsets++ = base + _tzcnt_u64(word);
#else
      *offsets++ = base + __builtin_ctzll(word | uint64_t{1} << 63);
#endif
    }
  } while (word != 0);
}

#endif

// Returns how many it listed. `offsets` needs room for 64 more.
template <auto kAppend>
SEGOPS_INLINE int64_t ListOffsets(const uint64_t* words, int64_t count, uint16_t* offsets) {
  int64_t listed = 0;
  for (int64_t w = 0; w < count; ++w) {
    kAppend(words[w], 64 * w, offsets + listed);
    listed += CountBits(words[w]);
  }
  return listed;
}

}  // namespace
}  // namespace segops::cpu
