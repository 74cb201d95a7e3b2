// Nonzero in three steps: elements to bits, bits to offsets, offsets to coordinates.
#pragma once

#include "cpu/loops.h"
#include "cpu/thresholds.h"
#include "cpu/vector/simd.h"

namespace segops::cpu {
namespace {

template <class Bits>
SEGOPS_INLINE uint64_t MarkWord(const Bits* data, Bits nonzero_bits) {
  uint64_t zeros = 0;
  for (int i = 0; i < 64; i += kLanes<Bits>) {
    if (i * sizeof(Bits) % kCacheLine == 0) {
      __builtin_prefetch(data + i + kPrefetchBytes / kNonzeroStreams / sizeof(Bits));
    }
    zeros |= ToBits((Load<Bits>(data + i) & nonzero_bits) == 0) << i;
  }
  return ~zeros;
}

int64_t MarkNonzeros(const NonzeroProblem& problem, int64_t entry, int64_t first, int64_t count,
                     uint64_t* words) {
  return VisitBits(problem.type.bytes, [=, &problem]<class Bits>(Bits) {
    const Bits* data = static_cast<const Bits*>(problem.data) + entry * problem.elements + first;
    const Bits nonzero_bits = problem.type.NonzeroBits();
    const int64_t part = count / (64 * kNonzeroStreams);
    int64_t hits = 0, i = 64 * kNonzeroStreams * part;
    for (int64_t first_word = 0; first_word < part; ++first_word) {
      for (int64_t w = first_word; w < kNonzeroStreams * part; w += part) {
        hits += CountBits(words[w] = MarkWord(data + 64 * w, nonzero_bits));
      }
    }
    for (; i + 64 <= count; i += 64) {
      hits += CountBits(words[i / 64] = MarkWord(data + i, nonzero_bits));
    }
    if (i == count) return hits;
    // The last word reads on into the next entry, if there is one.
    const int64_t available = (problem.batch - entry) * problem.elements - first - i;
    uint64_t zeros = 0;
    for (int lane = 0; lane < count - i; lane += kLanes<Bits>) {
      const auto bits = LoadAtMost<Bits>(data + i + lane, available - lane);
      zeros |= ToBits((bits & nonzero_bits) == 0) << lane;
    }
    return hits + CountBits(words[i / 64] = ~zeros & ~(~uint64_t{0} << (count - i)));
  });
}

// Each Append writes `base` plus the position of each set bit, and may write junk after them.
// The sparse one is quicker for up to kSparseStep bits, as long as more are rare.

#if defined(__AVX512VBMI2__)

constexpr int kSparseStep = 16;

// Compresses in a register: compressing to memory is slow on Zen 4.
SEGOPS_INLINE __m512i BitPositions(uint64_t word) {
  return _mm512_maskz_compress_epi8(word, __m512i(Iota<uint8_t>()));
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
      *offsets++ = base + __builtin_ctzll(word | uint64_t{1} << 63);
    }
  } while (word != 0);
}

#endif

template <auto kAppend>
SEGOPS_INLINE int64_t ListOffsets(const uint64_t* words, int64_t count, uint16_t* offsets) {
  int64_t listed = 0;
  for (int64_t w = 0; w < count; ++w) {
    kAppend(words[w], 64 * w, offsets + listed);
    listed += CountBits(words[w]);
  }
  return listed;
}

// Unravels first + offsets[i], from the last axis on. `offsets` ends up holding the carries.
template <class Index>
SEGOPS_INLINE void WriteCoordinates(const NonzeroProblem& problem, int64_t position, int64_t first,
                                    uint16_t* offsets, int64_t count, bool stream) {
  static_assert(kNonzeroBlock <= OffsetDivider::kMaxOffset);
  alignas(kCacheLine) Index staged[kNonzeroBlock];
  for (int axis = problem.num_axes - 1; axis >= 0; --axis) {
    Index* destination = static_cast<Index*>(problem.coordinates[axis]) + position;
    Index* coordinates = stream ? staged : destination;
    if (axis == 0) {
      for (int64_t i = 0; i < count; ++i) coordinates[i] = static_cast<Index>(first) + offsets[i];
    } else {
      const int64_t dim = problem.dims[axis], start = first % dim;
      const OffsetDivider divider(start, dim);
      for (int64_t i = 0; i < count; ++i) {
        const Index carry = divider.Quotient(offsets[i]);
        coordinates[i] = static_cast<Index>(start) + offsets[i] - carry * static_cast<Index>(dim);
        offsets[i] = carry;
      }
      first /= dim;
    }
    if (stream) StreamCopy(destination, staged, count * sizeof(Index));
  }
}

void WriteNonzeros(const NonzeroProblem& problem, int64_t entry, int64_t first, int64_t count,
                   const uint64_t* words, int64_t hits, int64_t position) {
  alignas(kCacheLine) uint16_t offsets[kNonzeroBlock + 64];
  const bool sparse = hits * 64 * kSparseMargin <= kSparseStep * count;
  const bool stream = hits >= kMinHitsToStream &&
                      problem.batch * problem.size * problem.num_axes >= kMinIndicesToStream;
  const int64_t stop = Min(position + hits, problem.size);
  for (int64_t i = 0; position < stop; i += kNonzeroBlock) {
    const int64_t block_words = CeilDiv(Min(kNonzeroBlock, count - i), 64);
    const int64_t listed = sparse ? ListOffsets<AppendSparse>(words + i / 64, block_words, offsets)
                                  : ListOffsets<AppendDense>(words + i / 64, block_words, offsets);
    const int64_t kept = Min(listed, stop - position), at = entry * problem.size + position;
    // Unsigned, so that a sum on the way to a coordinate may wrap.
    if (problem.counts.is_64bit) {
      WriteCoordinates<uint64_t>(problem, at, first + i, offsets, kept, stream);
    } else {
      WriteCoordinates<uint32_t>(problem, at, first + i, offsets, kept, stream);
    }
    position += kept;
  }
  if (stream) FinishStreaming();
}

}  // namespace
}  // namespace segops::cpu
