// Multiplies each row's source by its segment's row, and adds up each head.
#include "cpu/simd/floats.h"
#include "cpu/simd/numbers.h"
#include "cpu/sum/row_links.h"
#include "cpu/sum/sum.h"
#include "cpu/sum/thresholds.h"

namespace segops::cpu {
namespace {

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

}  // namespace

SEGOPS_DEFINE_LOOPS(DotLoops, .dot = Dot)

}  // namespace segops::cpu
