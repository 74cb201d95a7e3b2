// Vectors of the widest kind this file is compiled for, and the few operations on them that the
// compilers' vector extensions lack.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "common/base.h"
#include "cpu/tuning.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace segops::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

// A comparison of two vectors gives a vector of 0 and -1, called a mask here.
template <class T, int kCount = kLanes<T>>
using Vector = typename VectorOf<T, kCount>::Type;

template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;

template <class T>
SEGOPS_INLINE Vector<T> Splat(T value) {
  return Vector<T>{} + value;
}

// Returns the vector whose lane i is lane_at(i).
template <class Lane, class LaneAt>
SEGOPS_INLINE Vector<Lane> FromLanes(LaneAt lane_at) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
    return Vector<Lane>{lane_at(kLane)...};
  }(std::make_integer_sequence<int, kLanes<Lane>>());
}

template <class T>
SEGOPS_INLINE Vector<T> Iota() {
  return FromLanes<T>([](T lane) { return lane; });
}

template <class T, class V>
SEGOPS_INLINE void Store(T* to, const V& vector) {
  std::memcpy(to, &vector, sizeof vector);
}

template <class T>
SEGOPS_INLINE void Fill(T* to, int64_t count, T value) {
  for (int64_t i = 0; i < count; ++i) to[i] = value;
}

template <class V>
SEGOPS_INLINE V LoadAs(const void* from) {
  V vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

// The CPU can have more prefetches to the L2 cache in flight than prefetches to L1.
SEGOPS_INLINE void PrefetchToL2(const void* address) { __builtin_prefetch(address, 0, 2); }

// Loads one element into each lane, and zero-extends elements that are narrower than a lane. It
// uses intrinsics because GCC compiles the portable conversion into several instructions.
template <class Lane, class T>
SEGOPS_INLINE Vector<Lane> Load(const T* from) {
  using V = Vector<Lane>;
  if constexpr (sizeof(T) == sizeof(Lane)) {
    return LoadAs<V>(from);
#if defined(__AVX512F__)
  } else if constexpr (sizeof(Lane) == 2) {
    return V(_mm512_cvtepu8_epi16(LoadAs<__m256i>(from)));
  } else if constexpr (sizeof(Lane) == 4 && sizeof(T) == 1) {
    return V(_mm512_maskz_cvtepu8_epi32(-1, LoadAs<__m128i>(from)));
  } else if constexpr (sizeof(Lane) == 4) {
    return V(_mm512_maskz_cvtepu16_epi32(-1, LoadAs<__m256i>(from)));
  } else if constexpr (sizeof(T) == 1) {
    return V(_mm512_maskz_cvtepu8_epi64(-1, _mm_loadu_si64(from)));
  } else {
    return V(_mm512_maskz_cvtepu32_epi64(-1, LoadAs<__m256i>(from)));
#elif defined(__AVX2__)
  } else if constexpr (sizeof(Lane) == 2) {
    return V(_mm256_cvtepu8_epi16(LoadAs<__m128i>(from)));
  } else if constexpr (sizeof(Lane) == 4 && sizeof(T) == 1) {
    return V(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  } else if constexpr (sizeof(Lane) == 4) {
    return V(_mm256_cvtepu16_epi32(LoadAs<__m128i>(from)));
  } else if constexpr (sizeof(T) == 1) {
    return V(_mm256_cvtepu8_epi64(_mm_cvtsi32_si128(LoadAs<int32_t>(from))));
  } else {
    return V(_mm256_cvtepu32_epi64(LoadAs<__m128i>(from)));
#else
#if defined(__SSE2__)
  } else if constexpr (sizeof(Lane) == 4 && sizeof(T) == 1) {
    const __m128i bytes = _mm_cvtsi32_si128(LoadAs<int32_t>(from));
    return V(_mm_unpacklo_epi16(_mm_unpacklo_epi8(bytes, __m128i{}), __m128i{}));
  } else if constexpr (sizeof(Lane) == 4) {
    return V(_mm_unpacklo_epi16(_mm_loadu_si64(from), __m128i{}));
#elif defined(__aarch64__)
  } else if constexpr (sizeof(Lane) == 4 && sizeof(T) == 2) {
    return V(vmovl_u16(LoadAs<uint16x4_t>(from)));
#endif
  } else {
    return __builtin_convertvector(LoadAs<Vector<std::make_unsigned_t<T>, kLanes<Lane>>>(from), V);
#endif
  }
}

// As Load, where only `available` elements may be read. The other lanes are zero.
template <class Lane, class T>
SEGOPS_INLINE Vector<Lane> LoadAtMost(const T* from, int64_t available) {
  if (__builtin_expect(available >= kLanes<Lane>, true)) return Load<Lane>(from);
  T padded[kLanes<Lane>] = {};
  std::memcpy(padded, from, available * sizeof(T));
  return Load<Lane>(padded);
}

// Stores the first `count` lanes, or the whole vector if `count` is at least the number of lanes.
template <class T, class V>
SEGOPS_INLINE void StoreAtMost(T* to, const V& vector, int64_t count) {
  if (count * sizeof(T) >= sizeof vector) return Store(to, vector);
  const V copy = vector;
  const char* from = reinterpret_cast<const char*>(&copy);
  char* bytes = reinterpret_cast<char*>(to);
  // Copies of a constant size are inlined, so copying in such pieces avoids a call to memcpy.
#pragma GCC unroll 8
  for (size_t size = sizeof vector / 2; size >= sizeof(T); size /= 2) {
    if ((count * sizeof(T) & size) == 0) continue;
    std::memcpy(bytes, from, size);
    bytes += size;
    from += size;
  }
}

template <int kBytes>
using UnsignedOfSize = std::conditional_t<
    kBytes == 1, uint8_t,
    std::conditional_t<kBytes == 2, uint16_t, std::conditional_t<kBytes == 4, uint32_t, uint64_t>>>;

// Loads kBytes into the start of a vector, and zeroes the rest. kBytes must either be the size of
// the vector, or be at most 8 with a vector of 16 bytes.
template <class V, int kBytes>
SEGOPS_INLINE V LoadBytes(const void* from) {
  if constexpr (kBytes == sizeof(V)) {
    return LoadAs<V>(from);
  } else {
    using Word = UnsignedOfSize<Max(kBytes, 4)>;
    return V(Vector<Word, 16 / sizeof(Word)>{LoadAs<UnsignedOfSize<kBytes>>(from)});
  }
}

template <int kBytes, class V>
SEGOPS_INLINE void StoreBytes(void* to, V vector) {
  if constexpr (kBytes == sizeof(V)) {
    Store(static_cast<char*>(to), vector);
  } else {
    const UnsignedOfSize<kBytes> word = Vector<UnsignedOfSize<kBytes>, 16 / kBytes>(vector)[0];
    Store(static_cast<char*>(to), word);
  }
}

// Returns an integer whose bit i is set if lane i of `mask` is set.
template <class V>
SEGOPS_INLINE uint64_t ToBits(V mask) {
  constexpr int kSize = sizeof(LaneOf<V>);
#if defined(__AVX512F__)
  if constexpr (kSize == 1) return _mm512_movepi8_mask(__m512i(mask));
  if constexpr (kSize == 2) return _mm512_movepi16_mask(__m512i(mask));
  if constexpr (kSize == 4) return _mm512_movepi32_mask(__m512i(mask));
  return _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
  if constexpr (kSize == 1) return static_cast<uint32_t>(_mm256_movemask_epi8(__m256i(mask)));
  if constexpr (kSize == 2) {
    return _mm_movemask_epi8(_mm_packs_epi16(_mm256_castsi256_si128(__m256i(mask)),
                                             _mm256_extracti128_si256(__m256i(mask), 1)));
  }
  if constexpr (kSize == 4) return _mm256_movemask_ps(__m256(mask));
  return _mm256_movemask_pd(__m256d(mask));
#elif defined(__SSE2__)
  if constexpr (kSize == 1) return _mm_movemask_epi8(__m128i(mask));
  if constexpr (kSize == 2) return _mm_movemask_epi8(_mm_packs_epi16(__m128i(mask), __m128i{}));
  if constexpr (kSize == 4) return _mm_movemask_ps(__m128(mask));
  return _mm_movemask_pd(__m128d(mask));
#elif defined(__aarch64__)
  if constexpr (kSize == 1) {
    const uint8x16_t bits = uint8x16_t(mask) & uint8x16_t(vdupq_n_u64(0x8040201008040201));
    return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
  }
  if constexpr (kSize == 2)
    return vaddvq_u16(uint16x8_t(mask) & uint16x8_t{1, 2, 4, 8, 16, 32, 64, 128});
  if constexpr (kSize == 4) return vaddvq_u32(uint32x4_t(mask) & uint32x4_t{1, 2, 4, 8});
  return vaddvq_u64(uint64x2_t(mask) & uint64x2_t{1, 2});
#else
  uint64_t bits = 0;
  for (int lane = 0; lane < kVectorBytes / kSize; ++lane) bits |= (mask[lane] & 1u) << lane;
  return bits;
#endif
}

#if defined(__aarch64__)
// The masks of the elements from `first` on, narrowed to kBytes each.
template <class Lane, int kBytes, class MaskAt>
SEGOPS_INLINE uint8x16_t NarrowedMasks(MaskAt mask_at, int first) {
  if constexpr (kBytes == sizeof(Lane)) {
    return uint8x16_t(mask_at(first));
  } else {
    return vuzp1q_u8(NarrowedMasks<Lane, 2 * kBytes>(mask_at, first),
                     NarrowedMasks<Lane, 2 * kBytes>(mask_at, first + 8 / kBytes));
  }
}
#endif

// Like ToBits, for 64 elements. mask_at(i) is the mask of those from element i on.
template <class Lane, class MaskAt>
SEGOPS_INLINE uint64_t ToWord(MaskAt mask_at) {
#if defined(__aarch64__)
  // Moving a vector into a scalar register is slow, so the bits are added up in vectors first.
  const auto bits = [&](int first) __attribute__((always_inline)) {
    return NarrowedMasks<Lane, 1>(mask_at, first) & uint8x16_t(vdupq_n_u64(0x8040201008040201));
  };
  const uint8x16_t sums = vpaddq_u8(vpaddq_u8(bits(0), bits(16)), vpaddq_u8(bits(32), bits(48)));
  return uint64x2_t(vpaddq_u8(sums, sums))[0];
#else
  uint64_t word = 0;
#pragma GCC unroll 8
  for (int i = 0; i < 64; i += kLanes<Lane>) word |= ToBits(mask_at(i)) << i;
  return word;
#endif
}

// Whether any lane is set in a mask of any size.
template <class V>
SEGOPS_INLINE bool Any(V mask) {
  if constexpr (sizeof(V) == kVectorBytes) {
    return ToBits(mask) != 0;
#if defined(__AVX2__)
  } else if constexpr (sizeof(V) == 32) {
    return _mm256_movemask_epi8(__m256i(mask)) != 0;
  } else {
    return _mm_movemask_epi8(__m128i(mask)) != 0;
#endif
  }
}

// Hides where a value came from, so that the compiler keeps it in a scalar register as it is.
template <class T>
SEGOPS_INLINE T KeepScalar(T value) {
  asm("" : "+r"(value));
  return value;
}

// Lane i of the result is lane Source()(i) of `first` and `second`, counted end to end.
template <class V, class Source>
SEGOPS_INLINE V Shuffle(V first, V second, Source) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
#if defined(__clang__)
    return __builtin_shufflevector(first, second, Source()(kLane)...);
#else
    return __builtin_shuffle(first, second, V{Source()(kLane)...});
#endif
  }(std::make_integer_sequence<int, sizeof(V) / sizeof(LaneOf<V>)>());
}

// Stores two vectors with their lanes in turns: first[0], second[0], first[1] and so on.
template <class V>
SEGOPS_INLINE void StoreInterleaved(void* to, V first, V second) {
  static constexpr int kCount = kLanes<LaneOf<V>>;
  const V low = Shuffle(first, second, [](int i) { return i / 2 + i % 2 * kCount; });
  const V high = Shuffle(first, second, [](int i) { return (i + kCount) / 2 + i % 2 * kCount; });
  Store(static_cast<char*>(to), low);
  Store(static_cast<char*>(to) + sizeof low, high);
}

// Moves each lane of `vector` up by one, and fills lane 0 with the last lane of `before`.
template <class V>
SEGOPS_INLINE V ShiftIn(V before, V vector) {
  return Shuffle(before, vector, [](int i) { return i + int{sizeof(V) / sizeof(LaneOf<V>)} - 1; });
}

// Returns a vector in which every lane holds the maximum of all lanes of `vector`.
template <class V, int kStep = kLanes<LaneOf<V>> / 2>
SEGOPS_INLINE V MaxOfLanes(V vector) {
  if constexpr (kStep == 0) {
    return vector;
  } else {
    const V other = Shuffle(vector, vector, [](int i) { return i ^ kStep; });
    return MaxOfLanes<V, kStep / 2>(vector > other ? vector : other);
  }
}

SEGOPS_INLINE int CountBits(uint64_t word) {
#if defined(__x86_64__) && !defined(__POPCNT__)
  // Without the POPCNT instruction, the builtin would compile to a library call.
  word -= word >> 1 & 0x5555555555555555;
  word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
  return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
#else
  return __builtin_popcountll(word);
#endif
}

}  // namespace
}  // namespace segops::cpu
