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
      __builtin_prefetch(data + i + kPrefetchBytes / sizeof(Bits));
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
    int64_t hits = 0, i = 0;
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

#if defined(__AVX512VBMI2__)

// Compresses in a register: compressing to memory is slow on Zen 4.
SEGOPS_INLINE void AppendDense(uint64_t word, uint16_t base, uint16_t* offsets) {
  const __m512i bytes = _mm512_maskz_compress_epi8(word, __m512i(Iota<uint8_t>()));
  const auto half = [&](int which) {
    const __m256i part = LoadAs<__m256i>(reinterpret_cast<const __m256i*>(&bytes) + which);
    return Vector<uint16_t>(_mm512_cvtepu8_epi16(part)) + base;
  };
  Store(offsets, half(0));
  Store(offsets + 32, half(1));
}

#else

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

#endif

// Writes a fixed number at a time, so that the loop's exit is predictable.
SEGOPS_INLINE void AppendSparse(uint64_t word, uint16_t base, uint16_t* offsets) {
  do {
    for (int i = 0; i <= kMaxSparseHitsPerWord; ++i, word &= word - 1) {
      *offsets++ = base + __builtin_ctzll(word | uint64_t{1} << 63);
    }
  } while (word != 0);
}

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
                                    uint16_t* offsets, int64_t count) {
  static_assert(kNonzeroBlock <= OffsetDivider::kMaxOffset);
  for (int axis = problem.num_axes - 1; axis > 0; --axis) {
    Index* coordinates = static_cast<Index*>(problem.coordinates[axis]) + position;
    const int64_t dim = problem.dims[axis], start = first % dim;
    const OffsetDivider divider(start, dim);
    for (int64_t i = 0; i < count; ++i) {
      const Index carry = divider.Quotient(offsets[i]);
      coordinates[i] = static_cast<Index>(start) + offsets[i] - carry * static_cast<Index>(dim);
      offsets[i] = carry;
    }
    first /= dim;
  }
  Index* coordinates = static_cast<Index*>(problem.coordinates[0]) + position;
  for (int64_t i = 0; i < count; ++i) coordinates[i] = static_cast<Index>(first) + offsets[i];
}

void WriteNonzeros(const NonzeroProblem& problem, int64_t entry, int64_t first, int64_t count,
                   const uint64_t* words, int64_t hits, int64_t position) {
  alignas(kCacheLine) uint16_t offsets[kNonzeroBlock + 64];
  const bool sparse = kVectorBytes < 64 && hits * 64 <= kMaxSparseHitsPerWord * count;
  const int64_t stop = Min(position + hits, problem.size);
  for (int64_t i = 0; position < stop; i += kNonzeroBlock) {
    const int64_t block_words = CeilDiv(Min(kNonzeroBlock, count - i), 64);
    const int64_t listed = sparse ? ListOffsets<AppendSparse>(words + i / 64, block_words, offsets)
                                  : ListOffsets<AppendDense>(words + i / 64, block_words, offsets);
    const int64_t kept = Min(listed, stop - position), at = entry * problem.size + position;
    // Unsigned, so that a sum on the way to a coordinate may wrap.
    if (problem.counts.is_64bit) {
      WriteCoordinates<uint64_t>(problem, at, first + i, offsets, kept);
    } else {
      WriteCoordinates<uint32_t>(problem, at, first + i, offsets, kept);
    }
    position += kept;
  }
}

}  // namespace
}  // namespace segops::cpu
