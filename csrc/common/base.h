// Arithmetic and annotations shared by host code, vector loops and CUDA kernels.
#pragma once

#include <cstdint>

// Besides saving calls, forced inlining leaves no shared copy of a function for the linker to pick.
// It could otherwise pick a copy compiled for AVX, and use it in code that must run on any CPU.
#ifdef __CUDACC__
#define SEGOPS_INLINE __host__ __device__ __forceinline__
#else
#define SEGOPS_INLINE inline __attribute__((always_inline))
#endif

// Stops the next loop from being unrolled, to keep its code small. It has an effect only in CUDA
// files and in the *_loops.cc files, where code size matters.
#if defined(__CUDACC__)
#define SEGOPS_NO_UNROLL _Pragma("unroll 1")
#elif defined(SEGOPS_LEVEL)
#define SEGOPS_NO_UNROLL _Pragma("GCC unroll 1")
#else
#define SEGOPS_NO_UNROLL
#endif

namespace segops {

inline constexpr int64_t kMaxInt32 = INT32_MAX;

template <class T>
SEGOPS_INLINE constexpr T Min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
SEGOPS_INLINE constexpr T Max(T a, T b) {
  return a < b ? b : a;
}

SEGOPS_INLINE constexpr int64_t Clamp(int64_t value, int64_t low, int64_t high) {
  return Max(low, Min(value, high));
}

SEGOPS_INLINE constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

SEGOPS_INLINE constexpr int64_t RoundUp(int64_t a, int64_t step) { return CeilDiv(a, step) * step; }

struct Range {
  int64_t begin, end;

  SEGOPS_INLINE bool Contains(int64_t i) const {
    return static_cast<uint64_t>(i - begin) < static_cast<uint64_t>(end - begin);
  }
};

// Splits [0, total) into `parts` nearly equal ranges, and returns the one with index `number`.
SEGOPS_INLINE Range ShareOf(int64_t total, int64_t number, int64_t parts) {
  return {total * number / parts, total * (number + 1) / parts};
}

// An array of int32 or int64, as JAX's x64 setting decides.
struct IntArray {
  void* data;
  bool is_64bit;

  // Calls `body` with the typed pointer, so that a loop tests the width only once.
  template <class Body>
  SEGOPS_INLINE void Visit(Body body) const {
    is_64bit ? body(static_cast<int64_t*>(data)) : body(static_cast<int32_t*>(data));
  }

  SEGOPS_INLINE int64_t Get(int64_t i) const {
    return is_64bit ? static_cast<int64_t*>(data)[i] : static_cast<int32_t*>(data)[i];
  }

  SEGOPS_INLINE void Set(int64_t i, int64_t value) const {
    if (is_64bit) {
      static_cast<int64_t*>(data)[i] = value;
    } else {
      static_cast<int32_t*>(data)[i] = static_cast<int32_t>(value);
    }
  }

  SEGOPS_INLINE IntArray operator+(int64_t i) const {
    return {static_cast<char*>(data) + i * (is_64bit ? 8 : 4), is_64bit};
  }
};

}  // namespace segops
