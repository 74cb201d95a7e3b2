// The CPU's own float comparisons take a third of the steps of a Scorer. They give the same order,
// as long as they meet no NaN and subnormals are not flushed.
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

// A tie keeps the earlier one, and so does a NaN on either side.
template <bool kSmallest, class Floats>
SEGOPS_INLINE Floats BetterFloats(Floats earlier, Floats later) {
  return (kSmallest ? later < earlier : later > earlier) ? later : earlier;
}

// While it lives, this thread keeps subnormals. XLA has its threads flush them. The functions of
// <cfenv> would take longer than a small problem.
class KeepSubnormals {
 public:
  SEGOPS_INLINE KeepSubnormals() : saved_(Mode()) { SetMode(saved_ & ~kFlushes); }
  KeepSubnormals(const KeepSubnormals&) = delete;
  SEGOPS_INLINE ~KeepSubnormals() { SetMode(saved_); }

 private:
#if defined(__SSE2__)
  static constexpr uint64_t kFlushes = 0x8040;  // Of results, and of operands.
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
