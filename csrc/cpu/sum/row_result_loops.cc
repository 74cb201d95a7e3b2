// The loops that give each row a result from its segment: dot products and exponentials.
#include "cpu/simd/floats.h"
#include "cpu/simd/numbers.h"
#include "cpu/sum/row_links.h"
#include "cpu/sum/sum.h"

namespace segops::cpu {
namespace {

// Multiplies each row's source by its segment's row, and adds up each head.

// Some columns of a matrix, of which `readable` come before the matrix ends.
template <class Value>
struct Columns {
  const Value* first;
  int64_t readable;

  SEGOPS_INLINE Columns operator+(int64_t count) const { return {first + count, readable - count}; }
  SEGOPS_INLINE auto Load() const { return LoadNumbers(first, readable); }
};

template <class Value, class Sum>
Sum DotOfHalves(Columns<Value> data, Columns<Sum> per_segment, int64_t length);

template <class Value, class Sum>
SEGOPS_INLINE Sum DotOf(Columns<Value> data, Columns<Sum> per_segment, int64_t length) {
  constexpr int kStep = kLanes<Sum>;
  if (__builtin_expect(length > kTermsPerLane * kStep, false))
    return DotOfHalves(data, per_segment, length);
  Vector<Sum> total = {};
  int64_t c = 0;
  for (; c + kStep <= length; c += kStep) {
    total += LoadNumbers(data.first + c, kStep) * LoadNumbers(per_segment.first + c, kStep);
  }
  if (c < length) {
    const auto is_in_head = Iota<Sum>() < SplatNumber<Sum>(length - c);
    total += is_in_head ? (data + c).Load() * (per_segment + c).Load() : Vector<Sum>{};
  }
  return FoldLanes<1, Sum>(total)[0];
}

// Halving a long head keeps its sum accurate.
template <class Value, class Sum>
__attribute__((noinline)) Sum DotOfHalves(Columns<Value> data, Columns<Sum> per_segment,
                                          int64_t length) {
  const int64_t half = length / 2;
  return DotOf(data, per_segment, half) + DotOf(data + half, per_segment + half, length - half);
}

template <class Value, int kLength>
__attribute__((noinline)) void DotRows(const SumProblem& problem, const RowLinks& links) {
  using Sum = SumOf<Value>;
  // With local copies, the compiler knows that storing a dot product changes none of these.
  const RowParts parts(problem);
  const int64_t width = problem.width, data_width = problem.DataWidth(), heads = problem.heads;
  const int64_t length = kLength > 0 ? kLength : problem.HeadWidth();
  const int64_t heads_per_repeat = parts.sums_step / length, count = links.count;
  const Columns<Value> data = {static_cast<const Value*>(problem.data),
                               problem.grouping.data_rows * data_width};
  const Columns<Sum> per_segment = {static_cast<const Sum*>(problem.per_segment),
                                    problem.grouping.segments * width};
  Sum* const dots = static_cast<Sum*>(problem.weights);

  for (int64_t i = 0; i < count; ++i) {
    PrefetchRow(data.first + links.sources[i + kRowsAhead] * data_width, data_width);
    PrefetchRow(per_segment.first + links.segments[i + kRowsAhead] * width, width);
    for (int64_t repeat = 0; repeat < parts.repeats; ++repeat) {
      const auto x = data + (links.sources[i] * data_width + repeat * parts.data_step);
      const auto y = per_segment + (links.segments[i] * width + repeat * parts.sums_step);
      Sum* __restrict const to = dots + links.rows[i] * heads + repeat * parts.weights_step;
      for (int64_t head = 0; head < heads_per_repeat; ++head) {
        if constexpr (kLength > 0 && kLength <= 4) {
          Sum total = 0;
          for (int c = 0; c < kLength; ++c)
            total += x.first[head * kLength + c] * y.first[head * kLength + c];
          to[head] += total;
        } else {
          to[head] += DotOf(x + head * length, y + head * length, length);
        }
      }
    }
  }
}

void Dot(const SumProblem& problem, Range rows) {
  const KeepSubnormals keep_subnormals;
  VisitNumber(problem.data_type, [&]<class Value>(Value) {
    using Sum = SumOf<Value>;
    RowLinks links;
    for (int64_t first = rows.begin; first < rows.end; first += kRowBlock) {
      const Range block = {first, Min(first + kRowBlock, rows.end)};
      Fill<Sum>(static_cast<Sum*>(problem.weights) + first * problem.heads,
                (block.end - first) * problem.heads, 0);
      links.MoveTo(problem.grouping, block);
      // 16-bit floats are converted a vector at a time, so they have no loops for short heads.
      VisitShortLength(problem.HeadWidth(), [&](auto length) {
        DotRows<Value, std::is_same_v<Value, Sum> ? length() : 0>(problem, links);
      });
    }
  });
}

// The first step of a softmax: the exponential of each element minus its segment's largest. XLA
// vectorises only along a row, so for a few heads it takes several times as long as this.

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

SEGOPS_DEFINE_LOOPS(RowResultLoops, .dot = Dot, .exponentiate = Exponentiate)

}  // namespace segops::cpu
