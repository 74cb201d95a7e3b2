// Multiplies each row's source by the sums of its segment, and adds up each head.
#include "cpu/grouping/row_ids.h"
#include "cpu/simd/floats.h"
#include "cpu/simd/numbers.h"
#include "cpu/sum/sum.h"

namespace segops::cpu {
namespace {

template <class Sum, int kCount>
SEGOPS_INLINE Sum SumOfLanes(Vector<Sum, kCount> lanes) {
  if constexpr (kCount == 2) {
    return lanes[0] + lanes[1];
  } else {
    using Half = Vector<Sum, kCount / 2>;
    const char* const bytes = reinterpret_cast<const char*>(&lanes);
    return SumOfLanes<Sum, kCount / 2>(LoadAs<Half>(bytes) + LoadAs<Half>(bytes + sizeof(Half)));
  }
}

template <class T>
SEGOPS_INLINE void PrefetchRow(const T* row, int64_t width) {
  const int64_t prefetched = Min<int64_t>(width, kMaxPrefetchedRowBytes / sizeof(T));
  for (int64_t c = 0; c < prefetched; c += kCacheLine / sizeof(T)) PrefetchToL2(row + c);
  PrefetchToL2(row + prefetched - 1);  // A row need not start on a cache line.
}

template <class Value>
void DotRows(const SumProblem& problem, Range rows) {
  using Sum = SumOf<Value>;
  using Sums = Vector<Sum>;
  constexpr int kStep = kLanes<Sum>;
  const Grouping& grouping = problem.grouping;
  const auto* const data = static_cast<const Value*>(problem.data);
  const auto* const sums = static_cast<const Sum*>(problem.sums);
  auto* const dots = static_cast<Sum*>(problem.weights);
  // With local copies, the compiler knows that storing a dot product changes none of these.
  const int64_t width = problem.width, heads = problem.heads, head_width = problem.HeadWidth();
  const int64_t whole = head_width / kStep * kStep, dropped = grouping.segments;
  const int64_t data_size = grouping.data_rows * width, sums_size = grouping.segments * width;
  const auto is_in_head = Iota<Sum>() < SplatNumber<Sum>(head_width - whole);
  const auto& id_loops = OwnLoops<RowIdLoops>();

  ForEachRowBlock(id_loops, grouping, rows, [&](int64_t first, int64_t count, int32_t* segments) {
    int32_t sources[kRowBlock];
    if (grouping.has_take) id_loops.sources_of_rows(grouping, first, count, sources);
    for (int64_t i = 0; !grouping.has_take && i < count; ++i) sources[i] = first + i;

    for (int64_t i = 0; i < count; ++i) {
      const int64_t ahead = Min(i + kRowsAhead, count - 1);
      PrefetchRow(data + sources[ahead] * width, width);
      PrefetchRow(sums + segments[ahead] * width, width);
      Sum* const to = dots + (first + i) * heads;
      if (segments[i] == dropped) {
        Fill<Sum>(to, heads, 0);
        continue;
      }
      int64_t from = sources[i] * width, slot = segments[i] * width;
      for (int64_t head = 0; head < heads; ++head, from += head_width, slot += head_width) {
        Sums total = {};
        for (int64_t c = 0; c < whole; c += kStep) {
          total += LoadNumbers(data + from + c, kStep) * LoadNumbers(sums + slot + c, kStep);
        }
        if (whole < head_width) {
          const Sums rest = LoadNumbers(data + from + whole, data_size - from - whole) *
                            LoadNumbers(sums + slot + whole, sums_size - slot - whole);
          total += is_in_head ? rest : Sums{};
        }
        to[head] = SumOfLanes<Sum, kStep>(total);
      }
    }
  });
}

void Dot(const SumProblem& problem, Range rows) {
  const KeepSubnormals keep_subnormals;
  VisitNumber(problem.data_type, [&]<class Value>(Value) { DotRows<Value>(problem, rows); });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(DotLoops, .dot = Dot)

}  // namespace segops::cpu
