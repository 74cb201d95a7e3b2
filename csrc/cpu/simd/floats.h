// Comparing floats with the CPU's own instructions takes a third of the steps that a Scorer needs.
// Both give the same order, provided that no value is a NaN and subnormals are not flushed to zero.
#pragma once

#include <type_traits>

#include "common/key.h"
#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

template <class Scorer>
constexpr bool kComparesAsFloats = Scorer::kIsFloat && sizeof(typename Scorer::Bits) >= 4;

template <class Scorer>
using FloatOf = std::conditional_t<sizeof(typename Scorer::Bits) == 8, double, float>;

// Returns the better value in each lane. That is `earlier` if the two tie, or if either is a NaN.
template <bool kSmallest, class Floats>
SEGOPS_INLINE Floats BetterFloats(Floats earlier, Floats later) {
  return (kSmallest ? later < earlier : later > earlier) ? later : earlier;
}

// XLA sets its threads to flush subnormals to zero. This object turns that off for the current
// thread until it is destroyed. It sets the control register directly, because the functions of
// <cfenv> would take longer than a whole small problem.
class KeepSubnormals {
 public:
  SEGOPS_INLINE KeepSubnormals() : saved_(Mode()) { SetMode(saved_ & ~kFlushes); }
  KeepSubnormals(const KeepSubnormals&) = delete;
  SEGOPS_INLINE ~KeepSubnormals() { SetMode(saved_); }

 private:
#if defined(__SSE2__)
  // One bit flushes subnormal results, and the other treats subnormal operands as zero.
  static constexpr uint64_t kFlushes = 0x8040;
  SEGOPS_INLINE static uint64_t Mode() { return _mm_getcsr(); }
  SEGOPS_INLINE static void SetMode(uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushes = 1 << 24;
  SEGOPS_INLINE static uint64_t Mode() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  SEGOPS_INLINE static void SetMode(uint64_t mode) {
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  }
#else
  static constexpr uint64_t kFlushes = 0;  // XLA flushes nothing on other CPUs.
  SEGOPS_INLINE static uint64_t Mode() { return 0; }
  SEGOPS_INLINE static void SetMode(uint64_t) {}
#endif

  uint64_t saved_;
};

}  // namespace
}  // namespace segops::cpu
