// Adds up grouped rows one segment at a time. Each lane of a vector holds one column, and adds its
// rows in their order.
#include "cpu/grouping/row_window.h"
#include "cpu/levels.h"
#include "cpu/simd/floats.h"
#include "cpu/simd/numbers.h"
#include "cpu/sum/sum.h"

namespace segops::cpu {
namespace {

// Up to a vector of neighbouring columns that share a weight.
struct Piece {
  int64_t column, count, head;
};

// With kPerElement, each column has a weight of its own, and a row is cut into pieces as one head.
template <class Value, bool kPerElement>
class SpanAdder {
 public:
  using Sum = SumOf<Value>;
  using Sums = Vector<Sum>;
  static constexpr int kStep = kLanes<Sum>;

  SEGOPS_INLINE SpanAdder(const SegmentProblem& problem, Groups groups, const GroupSpan& span,
                          void* sums)
      : problem_(problem),
        groups_(groups),
        span_(span),
        sums_(static_cast<Sum*>(sums)),
        head_width_(kPerElement ? problem.shape.width : problem.shape.HeadWidth()) {}

  SEGOPS_INLINE void Run() {
    const int64_t pieces = problem_.shape.width / head_width_ * CeilDiv(head_width_, kStep);
    const int64_t end = span_.PositionsOf(groups_, span_.segments.end - 1).end;
    int64_t position = span_.PositionsOf(groups_, span_.segments.begin).begin;
    for (int64_t segment = span_.segments.begin; segment < span_.segments.end;) {
      window_.MoveTo(position, end, problem_, groups_);
      position = window_.positions.end;
      next_column_ = next_head_ = 0;
      int64_t left = pieces, unfinished = segment;
      for (; left >= 8; left -= 8) unfinished = AddWindow<8>(segment);
      if (left & 4) unfinished = AddWindow<4>(segment);
      if (left & 2) unfinished = AddWindow<2>(segment);
      if (left & 1) unfinished = AddWindow<1>(segment);
      segment = unfinished;
    }
  }

 private:
  SEGOPS_INLINE Piece NextPiece() {
    const int64_t head_end = (next_head_ + 1) * head_width_;
    const Piece piece = {next_column_, Min<int64_t>(kStep, head_end - next_column_), next_head_};
    next_column_ += piece.count;
    next_head_ += next_column_ == head_end;
    return piece;
  }

  // Adds the next kCount pieces of the window's rows to the sums of their segments, from `segment`
  // on. Returns the first segment that has rows beyond the window.
  template <int kCount>
  __attribute__((noinline)) int64_t AddWindow(int64_t segment) {
    Piece pieces[kCount];
    for (Piece& piece : pieces) piece = NextPiece();
    // With local copies, the compiler knows that storing a sum changes none of these.
    const SegmentShape shape = problem_.shape;
    const GroupSpan span = span_;
    const Groups groups = groups_;
    const Range window = window_.positions;
    const auto* const data = static_cast<const Value*>(problem_.data);
    const int64_t data_size = shape.data_rows * shape.width;
    // Without weights there are no heads, so every row reads this one weight.
    static constexpr Sum kOne = 1;
    const Sum* const weights = shape.heads == 0 ? &kOne : static_cast<const Sum*>(problem_.weights);

    for (; segment < span.segments.end; ++segment) {
      const Range positions = span.PositionsOf(groups, segment);
      Sum* const to = sums_ + (segment - span.segments.begin) * shape.width;
      Sums sums[kCount] = {};
      if (positions.begin < window.begin) {
#pragma GCC unroll 8
        for (int p = 0; p < kCount; ++p) {
          sums[p] = LoadAtMost<Sum>(to + pieces[p].column, pieces[p].count);
        }
      }
      const int64_t end = Min(positions.end, window.end) - window.begin;
      for (int64_t i = Max<int64_t>(positions.begin - window.begin, 0); i < end; ++i) {
        const int64_t start = window_.starts[i], row = window_.rows[i] * shape.heads;
        const Value* const ahead = data + Max<int64_t>(window_.starts[i + kRowsAhead], 0);
        const Sum* const weights_ahead = weights + window_.rows[i + kRowsAhead] * shape.heads;
        // A row need not start on a cache line.
        PrefetchToL2(ahead + pieces[kCount - 1].column + pieces[kCount - 1].count - 1);
        if (!kPerElement) __builtin_prefetch(weights_ahead + pieces[0].head);
        if (start < 0) continue;
        // A piece's vector may read on into other columns, whose sums are then not stored.
#pragma GCC unroll 8
        for (int p = 0; p < kCount; ++p) {
          const int64_t column = pieces[p].column;
          if (p * kStep * sizeof(Value) % kCacheLine == 0) PrefetchToL2(ahead + column);
          if (kPerElement && p * kVectorBytes % kCacheLine == 0)
            PrefetchToL2(weights_ahead + column);
          const Sums weight =
              kPerElement ? LoadNumbers(weights + row + column, shape.Elements() - row - column)
                          : SplatNumber(weights[row + pieces[p].head]);
          sums[p] += weight * LoadNumbers(data + start + column, data_size - start - column);
        }
      }
#pragma GCC unroll 8
      for (int p = 0; p < kCount; ++p) StoreAtMost(to + pieces[p].column, sums[p], pieces[p].count);
      if (positions.end > window.end) break;
    }
    return segment;
  }

  const SegmentProblem& problem_;
  const Groups groups_;
  const GroupSpan span_;
  Sum* const sums_;
  const int64_t head_width_;
  int64_t next_column_, next_head_;
  RowWindow window_;
};

void AddUp(const SegmentProblem& problem, Groups groups, const GroupSpan& span, void* sums) {
  if (span.segments.begin == span.segments.end) return;
  const KeepSubnormals keep_subnormals;
  VisitNumber(problem.ordering.type, [&]<class Value>(Value) {
    if (problem.shape.heads > 1 && problem.shape.HeadWidth() == 1) {
      SpanAdder<Value, true>(problem, groups, span, sums).Run();
    } else {
      SpanAdder<Value, false>(problem, groups, span, sums).Run();
    }
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(SumLoops, .add_up = AddUp)

}  // namespace segops::cpu
