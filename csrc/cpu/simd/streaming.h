// Stores that bypass the caches.
#pragma once

#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

// Like memcpy, but on x86 it writes whole cache lines with stores that bypass the caches, so the
// CPU need not read those lines first. Call FinishStreaming before another thread reads the copy.
SEGOPS_INLINE void StreamCopy(void* destination, const void* source, int64_t bytes) {
  char* to = static_cast<char*>(destination);
  const char* from = static_cast<const char*>(source);
  int64_t i = 0;
#if defined(__SSE2__)
  i = Min<int64_t>(-reinterpret_cast<uintptr_t>(to) % kCacheLine, bytes);
  std::memcpy(to, from, i);
  for (const int64_t end = bytes - (bytes - i) % kCacheLine; i < end; i += kVectorBytes) {
#if defined(__AVX512F__)
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + i), LoadAs<__m512i>(from + i));
#elif defined(__AVX2__)
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + i), LoadAs<__m256i>(from + i));
#else
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i), LoadAs<__m128i>(from + i));
#endif
  }
#endif
  std::memcpy(to + i, from + i, bytes - i);
}

SEGOPS_INLINE void FinishStreaming() {
#if defined(__SSE2__)
  _mm_sfence();
#endif
}

}  // namespace
}  // namespace segops::cpu
