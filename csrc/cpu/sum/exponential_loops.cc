// The first step of a softmax: the exponential of each element minus its segment's largest. XLA
// vectorises only along a row, so for a few heads it takes several times as long as this.
#include "cpu/simd/numbers.h"
#include "cpu/sum/row_links.h"
#include "cpu/sum/sum.h"

namespace segops::cpu {
namespace {

// For x up to 0. With x = n ln 2 + r, it is 2^n times a Taylor series in the small rest r.
SEGOPS_INLINE Vector<float> Exponential(Vector<float> x) {
  // Adding this rounds to a whole number, and leaves n + 127 in the lowest bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  // The first part of ln 2 has so few bits that its product with n is exact.
  constexpr float kLn2 = 0x1.63p-1f, kRestOfLn2 = 0.6931471805599453 - 0x1.63p-1;
  const Vector<float> rounded = x * 1.442695041f + kRounder, n = rounded - kRounder;
  const Vector<float> r = x - n * kLn2 - n * kRestOfLn2;
  // The terms are grouped in pairs, so that few steps wait for each other.
  const Vector<float> r2 = r * r, r4 = r2 * r2;
  const Vector<float> middle = r2 * (r * (1.f / 6) + 1.f / 2);
  const Vector<float> high = r2 * (r * (1.f / 5040) + 1.f / 720) + (r * (1.f / 120) + 1.f / 24);
  const Vector<float> series = (r + middle + r4 * high) + 1;
  // Below this the result would be subnormal, which XLA flushes to zero too.
  return x < -87.33f ? Vector<float>{} : series * Vector<float>(Vector<uint32_t>(rounded) << 23);
}

// Each block of results first holds what is to be subtracted. That is never -inf, which can
// therefore mark the rows that take no part.
void Exponentiate(const SumProblem& problem, Range rows) {
  constexpr float kLeftOut = -__builtin_inff();
  const int64_t width = problem.width;
  for (int64_t first = rows.begin; first < rows.end; first += kRowBlock) {
    const int64_t count = Min(kRowBlock, rows.end - first), size = count * width;
    const float* const data = static_cast<const float*>(problem.data) + first * width;
    float* const block = static_cast<float*>(problem.weights) + first * width;
    CopySegmentsToRows(problem.grouping, {first, first + count},
                       static_cast<const float*>(problem.per_segment),
                       static_cast<float*>(problem.weights), width, kLeftOut);
    const auto step = [&](int64_t i, int64_t left) __attribute__((always_inline)) {
      const Vector<float> largest = LoadNumbers(block + i, left);
      const Vector<float> power = Exponential(LoadNumbers(data + i, left) - largest);
      StoreAtMost(block + i, largest == kLeftOut ? Vector<float>{} : power, left);
    };
    int64_t i = 0;
    for (; i + kLanes<float> < size; i += kLanes<float>) step(i, kLanes<float>);
    step(i, size - i);
  }
}

}  // namespace

SEGOPS_DEFINE_LOOPS(ExponentialLoops, .exponentiate = Exponentiate)

}  // namespace segops::cpu
