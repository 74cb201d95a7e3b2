// Adds up grouped rows one segment at a time. Each lane of a vector holds one column, and adds its
// rows in their order.
#include "cpu/grouping/row_window.h"
#include "cpu/levels.h"
#include "cpu/simd/floats.h"
#include "cpu/simd/numbers.h"
#include "cpu/sum/row_links.h"
#include "cpu/sum/sum.h"

namespace segops::cpu {
namespace {

// With kPerElement, each column has a weight of its own. Otherwise a vector must lie within a head.
template <class Value, bool kPerElement>
class SpanAdder {
 public:
  using Sum = SumOf<Value>;
  using Sums = Vector<Sum>;
  static constexpr int kStep = kLanes<Sum>;

  SEGOPS_INLINE SpanAdder(const SumProblem& problem, Groups groups, const GroupSpan& span,
                          void* sums)
      : problem_(problem),
        groups_(groups),
        span_(span),
        sums_(static_cast<Sum*>(sums)),
        head_width_(kPerElement ? problem.width : problem.HeadWidth()) {}

  SEGOPS_INLINE void Run() {
    const int64_t width = problem_.width;
    const int64_t end = span_.PositionsOf(groups_, span_.segments.end - 1).end;
    int64_t position = span_.PositionsOf(groups_, span_.segments.begin).begin;
    // Whole vectors follow each other to the end of a head, or of the row if they fill each head.
    const int64_t run = head_width_ % kStep == 0 ? width : head_width_;
    for (int64_t segment = span_.segments.begin; segment < span_.segments.end;) {
      window_.MoveTo(position, end, problem_.grouping, width, groups_);
      position = window_.positions.end;
      int64_t unfinished = segment;
      for (int64_t c = 0, stop = run; c < width; c = stop, stop += run) {
        for (; c + 8 * kStep <= stop; c += 8 * kStep) unfinished = AddWindow<8>(segment, c);
        for (; c + 4 * kStep <= stop; c += 4 * kStep) unfinished = AddWindow<4>(segment, c);
        for (; c + 2 * kStep <= stop; c += 2 * kStep) unfinished = AddWindow<2>(segment, c);
        for (; c < stop; c += kStep) unfinished = AddWindow<1>(segment, c, stop - c);
      }
      segment = unfinished;
    }
  }

 private:
  // Adds kCount vectors of the window's rows, from `column` on, to the sums of their segments, from
  // `segment` on. Returns the first segment that has rows beyond the window. A single vector may
  // have fewer `columns` than lanes. It then reads on into other columns, but does not store them.
  template <int kCount>
  __attribute__((noinline)) int64_t AddWindow(int64_t segment, int64_t column,
                                              int64_t columns = kStep) {
    // With local copies, the compiler knows that storing a sum changes none of these.
    const int64_t width = problem_.width, num_heads = problem_.heads;
    const int64_t data_size = problem_.grouping.data_rows * width;
    const int64_t weights_size = problem_.grouping.rows * width;  // Only with kPerElement.
    const GroupSpan span = span_;
    const Groups groups = groups_;
    const Range window = window_.positions;
    const auto* const data = static_cast<const Value*>(problem_.data) + column;
    const auto lanes = [](int64_t available) { return kCount > 1 ? kStep : available; };
    // Without weights there are no heads, so every row reads this one weight.
    static constexpr Sum kOne = 1;
    const Sum* const weights = num_heads == 0 ? &kOne : static_cast<const Sum*>(problem_.weights);
    int64_t heads[kCount];
    for (int v = 0; v < kCount; ++v) {
      heads[v] = kPerElement ? column + v * kStep : (column + v * kStep) / head_width_;
    }

    for (; segment < span.segments.end; ++segment) {
      const Range positions = span.PositionsOf(groups, segment);
      Sum* const to = sums_ + (segment - span.segments.begin) * width + column;
      Sums sums[kCount] = {};
      if (positions.begin < window.begin) {
#pragma GCC unroll 8
        for (int v = 0; v < kCount; ++v) sums[v] = LoadAtMost<Sum>(to + v * kStep, lanes(columns));
      }
      const int64_t end = Min(positions.end, window.end) - window.begin;
      for (int64_t i = Max<int64_t>(positions.begin - window.begin, 0); i < end; ++i) {
        const int64_t start = window_.starts[i], row = window_.rows[i] * num_heads;
        const Value* const ahead = data + Max<int64_t>(window_.starts[window_.Ahead(i)], 0);
        const Sum* const weights_ahead = weights + window_.rows[window_.Ahead(i)] * num_heads;
        PrefetchToL2(ahead + kCount * kStep - 1);  // A row need not start on a cache line.
        if (!kPerElement) __builtin_prefetch(weights_ahead + heads[0]);
        if (start < 0) continue;
        const int64_t readable = lanes(data_size - start - column);
#pragma GCC unroll 8
        for (int v = 0; v < kCount; ++v) {
          if (v * kStep * sizeof(Value) % kCacheLine == 0) PrefetchToL2(ahead + v * kStep);
          if (kPerElement && v * kVectorBytes % kCacheLine == 0)
            PrefetchToL2(weights_ahead + heads[v]);
          const Sum* const own = weights + row + heads[v];
          const Sums weight = kPerElement ? LoadNumbers(own, lanes(weights_size - row - column))
                                          : SplatNumber(*own);
          sums[v] += weight * LoadNumbers(data + start + v * kStep, readable);
        }
      }
#pragma GCC unroll 8
      for (int v = 0; v < kCount; ++v) StoreAtMost(to + v * kStep, sums[v], lanes(columns));
      if (positions.end > window.end) break;
    }
    return segment;
  }

  const SumProblem& problem_;
  const Groups groups_;
  const GroupSpan span_;
  Sum* const sums_;
  const int64_t head_width_;
  RowWindow window_;
};

// The lanes take the rows of a stretch in turn, and are added up at its end. `data` holds the rows
// at the positions `stored`.
template <class Value, int kWidth>
void AddStretches(const Value* data, Range stored, Groups groups, GroupSpan span, void* sums) {
  using Sum = SumOf<Value>;
  constexpr int kStep = kLanes<Sum>;
  const int64_t size = (stored.end - stored.begin) * kWidth;
  Sum* to = static_cast<Sum*>(sums);
  for (int64_t segment = span.segments.begin; segment < span.segments.end; ++segment) {
    const Range rows = span.PositionsOf(groups, segment);
    int64_t i = (rows.begin - stored.begin) * kWidth,
            left = Max<int64_t>(rows.end - rows.begin, 0) * kWidth;
    // Taking two vectors at a time spares most short segments a branch that is hard to predict.
    Vector<Sum> total = {};
    SEGOPS_NO_UNROLL
    for (; left > 2 * kStep; i += 2 * kStep, left -= 2 * kStep) {
      total += LoadNumbers(data + i, kStep) + LoadNumbers(data + i + kStep, kStep);
    }
    using Lane = std::make_signed_t<UnsignedOfSize<sizeof(Sum)>>;
    const auto inside = [&](int offset, int64_t readable) __attribute__((always_inline)) {
      const auto is_inside = Iota<Lane>() + offset < static_cast<Lane>(left);
      return is_inside ? LoadNumbers(data + i + offset, readable) : Vector<Sum>{};
    };
    if (__builtin_expect(i + 2 * kStep <= size, true)) {
      total += inside(0, kStep) + inside(kStep, kStep);
    } else {
      total += inside(0, size - i) + (left > kStep ? inside(kStep, left - kStep) : Vector<Sum>{});
    }
    Store(to, FoldLanes<kWidth, Sum>(total));
    to += kWidth;
  }
}

// Working out all terms of the span first takes no branch for each segment.
template <class Sum>
void MultiplyByVector(const SumProblem& problem, Groups groups, GroupSpan span, void* sums) {
  const int64_t first = span.PositionsOf(groups, span.segments.begin).begin;
  const int64_t count = span.PositionsOf(groups, span.segments.end - 1).end - first;
  const Sum* const vector = static_cast<const Sum*>(problem.data);
  // A negative int32 in `take` counts as a number from 2^31 on.
  const uint64_t length = problem.grouping.data_rows;
  const Sum* const weights =
      problem.heads > 0 ? static_cast<const Sum*>(problem.weights) + first : nullptr;
  constexpr int kStep = kLanes<Sum>, kPadding = 2 * kStep;
  alignas(kCacheLine) Sum terms[kRowsPerChunkOfSums + kPadding];
  (problem.grouping.take + first).Visit([&]<class Index>(const Index* take) {
    using Unsigned = std::make_unsigned_t<Index>;
    Unsigned highest = 0;
    for (int64_t i = 0; i < count; ++i) highest = Max<Unsigned>(highest, take[i]);
    int64_t i = 0;
    for (; highest < length && i + kStep <= count; i += kStep) {
      __builtin_prefetch(take + i + kRowsPerChunkOfSums);
      Vector<Sum> term = [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
        return Vector<Sum>{vector[Unsigned(take[i + kLane])]...};
      }(std::make_integer_sequence<int, kStep>());
      if (weights) {
        __builtin_prefetch(weights + i + kRowsPerChunkOfSums);
        term *= Load<Sum>(weights + i);
      }
      Store(terms + i, term);
    }
    SEGOPS_NO_UNROLL
    for (; i < count; ++i) {
      const Unsigned source = take[i];
      terms[i] = source >= length ? 0 : weights ? weights[i] * vector[source] : vector[source];
    }
  });
  Fill<Sum>(terms + count, kPadding, 0);
  AddStretches<Sum, 1>(terms, {first, first + count + kPadding}, groups, span, sums);
}

void AddUp(const SumProblem& problem, Groups groups, const GroupSpan& span, void* sums) {
  if (span.segments.begin == span.segments.end) return;
  const KeepSubnormals keep_subnormals;
  VisitNumber(problem.data_type, [&]<class Value>(Value) {
    if (HasNarrowStretches(problem) && problem.width <= kLanes<SumOf<Value>>) {
      constexpr int kFour = Min<int>(4, kLanes<SumOf<Value>>);
      (problem.width == 1   ? AddStretches<Value, 1>
       : problem.width == 2 ? AddStretches<Value, 2>
                            : AddStretches<Value, kFour>)(static_cast<const Value*>(problem.data),
                                                          {0, problem.grouping.rows}, groups, span,
                                                          sums);
    } else if (IsMatrixTimesVector(problem)) {
      MultiplyByVector<SumOf<Value>>(problem, groups, span, sums);
    } else if (problem.heads > 1 && problem.HeadWidth() == 1) {
      SpanAdder<Value, true>(problem, groups, span, sums).Run();
    } else {
      SpanAdder<Value, false>(problem, groups, span, sums).Run();
    }
  });
}

// Adds up the deviations of grouped rows. A group's own centre, or its own point in a spread, then
// stays in the cache, and so does its sum.

template <class Sum>
void AddUpDeviationsAs(const SumProblem& problem, bool is_spread, Groups groups, GroupSpan span,
                       Sum* sums) {
  const int64_t width = problem.width, end = span.PositionsOf(groups, span.segments.end - 1).end;
  const Sum* const data = static_cast<const Sum*>(problem.data);
  const DeviationTerms<Sum> terms(problem);
  RowWindow window;
  for (int64_t group = span.segments.begin; group < span.segments.end; ++group, sums += width) {
    Fill<Sum>(sums, width, 0);
    const Range positions = span.PositionsOf(groups, group);
    for (int64_t position = positions.begin; position < positions.end; ++position) {
      if (position >= window.positions.end)
        window.MoveTo(position, end, problem.grouping, width, groups);
      const int64_t i = position - window.positions.begin, start = window.starts[i];
      const int64_t ahead = Max<int64_t>(window.starts[window.Ahead(i)], 0);
      PrefetchRow(data + ahead, width);
      is_spread ? terms.PrefetchCentres(ahead, width) : terms.PrefetchPoints(ahead, width);
      if (start < 0) continue;
      const int64_t point = is_spread ? group * width : start;
      const int64_t centre = is_spread ? start : group * width;
      WritePieces(sums, width, [&](auto piece, int64_t c) __attribute__((always_inline)) {
        return PieceAt(piece, sums + c) +
               terms.At(point + c, centre + c, PieceAt(piece, data + start + c));
      });
    }
  }
}

void AddUpDeviations(const SumProblem& problem, bool is_spread, Groups groups,
                     const GroupSpan& span, void* sums) {
  if (span.segments.begin == span.segments.end) return;
  const KeepSubnormals keep_subnormals;
  problem.data_type == kFloat64
      ? AddUpDeviationsAs(problem, is_spread, groups, span, static_cast<double*>(sums))
      : AddUpDeviationsAs(problem, is_spread, groups, span, static_cast<float*>(sums));
}

}  // namespace

SEGOPS_DEFINE_LOOPS(GroupedSumLoops, .add_up = AddUp, .add_up_deviations = AddUpDeviations)

}  // namespace segops::cpu
