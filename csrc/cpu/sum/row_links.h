// What the loops that visit the rows in their order share.
#pragma once

#include "cpu/grouping/ranges.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/simd/vector.h"
#include "sum/problem.h"

namespace segops::cpu {
namespace {

// A block of rows that take part. Row rows[i] links row sources[i] of the data with segments[i].
struct RowLinks {
  int64_t count;
  // The padding repeats the last link, so that loops can prefetch without a check.
  alignas(kCacheLine) int32_t rows[kRowBlock + kRowsAhead];
  alignas(kCacheLine) int32_t sources[kRowBlock + kRowsAhead];
  alignas(kCacheLine) int32_t segments[kRowBlock + kRowsAhead];

  __attribute__((noinline)) void MoveTo(const Grouping& grouping, Range block) {
    const int32_t length = block.end - block.begin, first = block.begin,
                  dropped = grouping.segments;
    OwnLoops<RowIdLoops>().segments_of_rows(grouping, first, length, segments);
    const int64_t ids_per_line = kCacheLine / (grouping.ids.is_64bit ? 8 : 4);
    // The next block's ids load while this block's rows are added.
    for (int64_t i = 0; !grouping.has_offsets && i < length; i += ids_per_line) {
      __builtin_prefetch((grouping.ids + (block.end + i)).data);
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < length; ++i) {
      rows[i] = sources[i] = first + i;
      kept += segments[i] != dropped;
    }
    if (kept < length) {
      OwnLoops<RowIdLoops>().pick_rows(segments, first, length, {0, dropped}, rows, segments);
      return EndWithSourcesAt(grouping, kept);
    }
    if (grouping.has_take) OwnLoops<RowIdLoops>().sources_of_rows(grouping, first, length, sources);
    EndAt(kept);
  }

  // Moves to the next of the `unread` rows whose segment lies in `range`, or with `by_source` whose
  // source does.
  __attribute__((noinline)) void MoveToRange(const Grouping& grouping, Range& unread, Range range,
                                             bool by_source) {
    if (by_source) {
      alignas(kCacheLine) int32_t ids[kRowBlock], taken[kRowBlock];
      const auto sources_of = [&](int64_t first, int32_t length) {
        OwnLoops<RowIdLoops>().segments_of_rows(grouping, first, length, ids);
        OwnLoops<RowIdLoops>().sources_of_rows(grouping, first, length, taken);
        const int32_t dropped = grouping.segments;
        for (int32_t i = 0; i < length; ++i) taken[i] = ids[i] == dropped ? -1 : taken[i];
        return taken;
      };
      const auto keep_segments = [&](int64_t first, Range places) {
        for (int64_t i = places.begin; i < places.end; ++i) segments[i] = ids[rows[i] - first];
      };
      return EndAt(ListRowsOfRange(unread, range, rows, sources, sources_of, keep_segments));
    }
    EndWithSourcesAt(grouping, ListRowsOfRange(grouping, unread, range, rows, segments));
  }

 private:
  SEGOPS_INLINE void EndWithSourcesAt(const Grouping& grouping, int64_t listed) {
    if (grouping.has_take) {
      grouping.take.Visit([&](const auto* take) {
        for (int64_t i = 0; i < listed; ++i) sources[i] = take[rows[i]];
      });
    } else {
      for (int64_t i = 0; i < listed; ++i) sources[i] = rows[i];
    }
    EndAt(listed);
  }

  SEGOPS_INLINE void EndAt(int64_t kept) {
    count = kept;
    if (kept == 0) return;
    Fill(sources + kept, kRowsAhead, sources[kept - 1]);
    Fill(segments + kept, kRowsAhead, segments[kept - 1]);
  }
};

// A row is `repeats` times a few heads, each of `length` columns. This says how far each array
// moves from one repeat to the next. If each column has its own weight, a repeat is one long head.
struct RowParts {
  SEGOPS_INLINE explicit RowParts(const SumProblem& problem)
      : repeats(problem.Repeats()),
        sums_step(problem.width / repeats),
        data_step(problem.data_repeats > 1 ? 0 : sums_step),
        weights_step(problem.weight_repeats > 1 ? 0 : problem.heads / repeats),
        has_weight_per_column(problem.HeadWidth() == 1 && sums_step > 1),
        length(has_weight_per_column ? sums_step : problem.HeadWidth()),
        heads(sums_step / length) {}

  int64_t repeats, sums_step, data_step, weights_step;
  bool has_weight_per_column;
  int64_t length, heads;
};

// Calls body(std::integral_constant<int, length>) for a common short length, so that a loop can be
// compiled without any branch on it. For all others the constant is 0.
template <class Body>
SEGOPS_INLINE void VisitShortLength(int64_t length, Body body) {
  if (length == 1) return body(std::integral_constant<int, 1>());
  if (length == 2) return body(std::integral_constant<int, 2>());
  if (length == 3) return body(std::integral_constant<int, 3>());
  if (length == 4) return body(std::integral_constant<int, 4>());
  if (length == 8) return body(std::integral_constant<int, 8>());
  if (length == 16) return body(std::integral_constant<int, 16>());
  body(std::integral_constant<int, 0>());
}

// Loads a piece of a row. A piece of one lane is a plain number.
template <class Piece, class Sum>
SEGOPS_INLINE Piece PieceAt(Piece, const Sum* from) {
  return LoadAs<Piece>(from);
}

// Writes value(a zero piece, its column) to `length` columns. The pieces fit the row exactly, since
// a load that partly overlaps a recent store is slow.
template <class Sum, class Value, int kCount = kLanes<Sum>>
SEGOPS_INLINE void WritePieces(Sum* to, int64_t length, const Value& value, int64_t column = 0) {
  using Piece = std::conditional_t<kCount == 1, Sum, Vector<Sum, kCount>>;
  const auto write = [&]() __attribute__((always_inline)) {
    Store(to + column, Piece(value(Piece{}, column)));
    column += kCount;
  };
  if constexpr (kCount == kLanes<Sum>) {
    SEGOPS_NO_UNROLL
    while (column + kCount <= length) write();
    if (column == length) return;
  } else if (length & kCount) {
    write();
  }
  if constexpr (kCount > 1) WritePieces<Sum, Value, kCount / 2>(to, length, value, column);
}

template <class T>
SEGOPS_INLINE void PrefetchRow(const T* row, int64_t width) {
  const int64_t prefetched = Min<int64_t>(width, kMaxPrefetchedRowBytes / sizeof(T));
  for (int64_t c = 0; c < prefetched; c += kCacheLine / sizeof(T)) PrefetchToL2(row + c);
  PrefetchToL2(row + prefetched - 1);  // A row need not start on a cache line.
}

// Gives each row of `to` in the `block` its segment's row of `from`, or `left_out` if it takes no
// part.
template <class Sum>
__attribute__((noinline)) void CopySegmentsToRows(const Grouping& grouping, Range block,
                                                  const Sum* from, Sum* __restrict to,
                                                  int64_t any_width, Sum left_out) {
  RowLinks links;
  const int32_t rows = block.end - block.begin, dropped = grouping.segments;
  if (any_width == 1) {  // Listing the rows that take part would take longer than copying them.
    OwnLoops<RowIdLoops>().segments_of_rows(grouping, block.begin, rows, links.segments);
    to += block.begin;
    for (int32_t i = 0; i < rows; ++i) to[i] = from[Min(links.segments[i], dropped - 1)];
    for (int32_t i = 0; i < rows; ++i) to[i] = links.segments[i] == dropped ? left_out : to[i];
    return;
  }
  links.MoveTo(grouping, block);
  if (links.count < rows) Fill(to + block.begin * any_width, rows * any_width, left_out);
  VisitShortLength(any_width, [&](auto length) __attribute__((always_inline)) {
    const int64_t width = length > 0 ? length : any_width, count = links.count;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      if (length == 0) PrefetchRow(from + links.segments[i + kRowsAhead] * width, width);
      const Sum* const row = from + links.segments[i] * width;
      WritePieces(to + links.rows[i] * width, width,
                  [&](auto piece, int64_t c)
                      __attribute__((always_inline)) { return PieceAt(piece, row + c); });
    }
  });
}

// What a row adds to a sum or a spread that has centres.

// `point` and `centre` are the places of an element in the points and in the centres.
template <class Sum>
class DeviationTerms {
 public:
  SEGOPS_INLINE explicit DeviationTerms(const SumProblem& problem)
      : points_(static_cast<const Sum*>(problem.points)),
        centres_(static_cast<const Sum*>(problem.centres)),
        rests_(static_cast<const Sum*>(problem.rests)),
        summand_(problem.summand) {}

  template <class Piece>
  SEGOPS_INLINE Piece At(int64_t point, int64_t centre, Piece factor) const {
    const Piece gap = PieceAt(factor, points_ + point) - PieceAt(factor, centres_ + centre);
    if (summand_ == Summand::kGaps) return gap;
    const Piece deviation = gap - PieceAt(factor, rests_ + centre);
    return deviation * (summand_ == Summand::kSquaredDeviations ? deviation : factor);
  }

  // For the other summands, the loops prefetch the points in place of the data.
  SEGOPS_INLINE void PrefetchPoints(int64_t point, int64_t width) const {
    if (summand_ == Summand::kTimesDeviations) PrefetchRow(points_ + point, width);
  }

  SEGOPS_INLINE void PrefetchCentres(int64_t centre, int64_t width) const {
    PrefetchRow(centres_ + centre, width);
    if (summand_ != Summand::kGaps) PrefetchRow(rests_ + centre, width);
  }

 private:
  const Sum *points_, *centres_, *rests_;
  Summand summand_;
};

}  // namespace
}  // namespace segops::cpu
