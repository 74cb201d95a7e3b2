#include <cmath>

#include "cpu/grouping/ranges.h"
#include "cpu/simd/floats.h"
#include "cpu/simd/numbers.h"
#include "cpu/sum/row_links.h"
#include "cpu/sum/sum.h"

namespace segops::cpu {
namespace {

enum class Terms { kOneHead, kHeads, kWeightPerColumn, kDeviations };

// If two NaNs meet, the CPU keeps the one that the compiler happened to put first. That can differ
// between the copies of a loop, and the number of threads decides which copy gets a row.
template <class Sum>
SEGOPS_INLINE void MakeNansAlike(Sum* values, int64_t count) {
  if constexpr (std::is_floating_point_v<Sum>) {
    UnsignedOfSize<sizeof(Sum)> nans = 0;
    for (int64_t i = 0; i < count; ++i) nans |= values[i] != values[i];
    for (int64_t i = 0; nans != 0 && i < count; ++i) {
      if (values[i] != values[i]) values[i] = NAN;
    }
  }
}

template <class Sum>
class TableFiller {
 public:
  SEGOPS_INLINE TableFiller(const Flow& flow, SumTable table)
      : flow_(flow), table_(table), values_(static_cast<Sum*>(table.values)) {}

  SEGOPS_INLINE void Run(Part part) {
    const auto [begin, end] = table_.targets;
    const int64_t width = flow_.TargetWidth();
    double* const totals = table_.spills.totals;
    AddsToTotals() ? Fill<double>(totals + begin, end - begin, 0)
                   : Fill<Sum>(values_ + begin * width, (end - begin) * width, 0);
    if (table_.spills.when == Spills::kByCounts) {
      uint8_t* const counts = table_.spills.counts;
      const int shift = table_.spills.shift;
      Fill<uint8_t>(counts + (begin >> shift), ((end - 1 - begin) >> shift) + 1, 0);
    }
    for (int64_t i = 0; i < part.Stripes(); ++i) AddStripe(part.Stripe(i));
    if (has_spilled_) AddTotals();
    if (AddsToTotals()) {
      for (int64_t target = begin; target < end; ++target) values_[target] = totals[target];
    }
    // Several tables leave this to their merge, which has the sums in the cache.
    if (part.parts == 1) MakeNansAlike(values_ + begin * width, (end - begin) * width);
  }

  SEGOPS_INLINE void WriteRows(Range rows) {
    const int64_t width = flow_.TargetWidth();
    const bool copies = flow_.problem.heads == 0 && flow_.problem.IsPlain();
    for (int64_t first = rows.begin; first < rows.end; first += kRowBlock) {
      const int64_t count = Min(kRowBlock, rows.end - first);
      if (copies) {
        CopySegmentsToRows<Sum>(flow_.problem.grouping, {first, first + count},
                                static_cast<const Sum*>(flow_.problem.per_segment), values_, width,
                                0);
        continue;
      }
      links_.MoveTo(flow_.problem.grouping, {first, first + count});
      Fill<Sum>(values_ + first * width, count * width, 0);
      AddBlock();
      MakeNansAlike(values_ + first * width, count * width);
    }
  }

 private:
  SEGOPS_INLINE bool AddsToTotals() const {
    return std::is_same_v<Sum, float> && table_.spills.when == Spills::kEachTerm;
  }

  SEGOPS_INLINE bool IsShared() const {
    return table_.targets.end - table_.targets.begin < flow_.Targets();
  }

  SEGOPS_INLINE void AddStripe(Range unread) {
    const Grouping& grouping = flow_.problem.grouping;
    if (!flow_.is_spread) unread = RowsThatMayBelongTo(table_.targets, unread, grouping);
    while (unread.begin < unread.end) {
      if (flow_.IsUnweighted()) {
        AddUnweightedBlock(unread);
        continue;
      }
      if (IsShared()) {
        links_.MoveToRange(grouping, unread, table_.targets, flow_.is_spread);
      } else {
        links_.MoveTo(grouping, {unread.begin, Min(unread.begin + kRowBlock, unread.end)});
        unread.begin += kRowBlock;
      }
      AddBlock();
    }
  }

  // The drop-in sum. A narrow row takes so few instructions that it pays to read the call's own
  // ids, if all rows of the block belong to the table.
  __attribute__((noinline)) void AddUnweightedBlock(Range& unread) {
    const Grouping& grouping = flow_.problem.grouping;
    const int64_t first = unread.begin;
    int64_t count = Min(kRowBlock, unread.end - first);
    const int32_t* targets = links_.segments;
    bool is_consecutive = !IsShared();
    if (is_consecutive) {
      targets = OwnLoops<RowIdLoops>().ids_of_rows(grouping, first, count, links_.segments);
      uint32_t highest = 0;
      for (int64_t i = 0; i < count; ++i) highest = Max<uint32_t>(highest, targets[i]);
      is_consecutive = highest < grouping.segments;
    }
    if (is_consecutive) {
      unread.begin += count;
    } else {
      targets = links_.segments;
      count = ListRowsOfRange(grouping, unread, table_.targets, links_.rows, links_.segments);
    }
    VisitShortLength(parts_.length, [&](auto length) __attribute__((always_inline)) {
      is_consecutive ? AddUnweightedRows<length, true>(targets, count, first)
                     : AddUnweightedRows<length, false>(targets, count, first);
    });
  }

  template <int kLength, bool kIsConsecutive>
  __attribute__((noinline)) void AddUnweightedRows(const int32_t* targets, int64_t count,
                                                   int64_t first) {
    const int64_t length = kLength > 0 ? kLength : parts_.length;
    const Sum* const data = static_cast<const Sum*>(flow_.problem.data);
    Sum* const values = values_;
    uint8_t* const counts = table_.spills.counts;
    const int shift = table_.spills.shift;
    const auto row_at = [&](int64_t i) {
      return data + (kIsConsecutive ? first + i : links_.rows[i]) * length;
    };
    // The CPU looks far enough ahead by itself if a row takes only a few instructions. The rows of
    // the data come as a stream, unless they are wide and the list leaves gaps between them.
    constexpr bool kIsNarrow = kLength > 0 && kLength <= (kIsConsecutive ? 8 : 4);
    constexpr bool kStreams = kIsNarrow || kIsConsecutive;
    constexpr int kStep = !kIsNarrow ? 1 : kLength <= 4 ? 4 : 2;
    const int64_t own_bytes = (table_.targets.end - table_.targets.begin) * length * sizeof(Sum);
    const bool prefetches =
        !kIsNarrow && own_bytes > (kStreams ? kMinPrefetchedBytes : kMinPrefetchedRangeBytes);
    const auto for_each_row = [&](auto add) __attribute__((always_inline)) {
      for (int64_t i = 0; !kStreams && i < Min(kRowsAhead, count); ++i)
        PrefetchRow(row_at(i), length);
      int64_t i = 0;
      for (; i + kStep <= count; i += kStep) {
        const int64_t ahead = Min(i + kRowsAhead, count - 1);
        if (kIsConsecutive) __builtin_prefetch(targets + i + 2 * kRowBlock);
        if (kStreams) __builtin_prefetch(row_at(i) + kPrefetchBytes / 2 / sizeof(Sum));
        if (prefetches) PrefetchRow(values + targets[ahead] * length, length);
        if (prefetches || !kStreams) PrefetchRow(row_at(ahead), length);
#pragma GCC unroll 4
        for (int j = 0; j < kStep; ++j) add(targets[i + j], row_at(i + j));
      }
      SEGOPS_NO_UNROLL
      for (; i < count; ++i) add(targets[i], row_at(i));
    };
    const auto add = [&](int64_t target, const Sum* from) __attribute__((always_inline)) {
      Sum* const to = values + target * length;
      WritePieces(to, length, [&](auto piece, int64_t c) __attribute__((always_inline)) {
        return PieceAt(piece, to + c) + PieceAt(piece, from + c);
      });
    };
    if (kLength == 1 && AddsToTotals()) {
      for_each_row([totals = table_.spills.totals](int64_t target, const Sum* from) {
        totals[target] += *from;
      });
    } else if (std::is_same_v<Sum, float> && table_.spills.when == Spills::kByCounts) {
      for_each_row([&](int64_t target, const Sum* from) __attribute__((always_inline)) {
        add(target, from);
        if (__builtin_expect(++counts[target >> shift] == 0, false)) Spill(target);
      });
    } else {
      for_each_row(add);
    }
  }

  __attribute__((noinline)) void AddBlock() {
    const SumProblem& problem = flow_.problem;
    if (links_.count == 0) return;
    if (parts_.has_weight_per_column) return AddRows<Terms::kWeightPerColumn, 0>();
    VisitShortLength(parts_.length, [&](auto length) __attribute__((always_inline)) {
      if (problem.HasCentres()) return AddRows<Terms::kDeviations, length>();
      const bool is_one_head = parts_.repeats * parts_.heads == 1;
      is_one_head ? AddRows<Terms::kOneHead, length>() : AddRows<Terms::kHeads, length>();
    });
  }

  template <Terms kTerms, int kLength>
  __attribute__((noinline)) void AddRows() {
    // With local copies, the compiler knows that storing a sum changes none of these.
    const SumProblem& problem = flow_.problem;
    const RowParts parts = parts_;
    constexpr bool kIsWhole = kTerms != Terms::kHeads && kTerms != Terms::kWeightPerColumn;
    const bool is_spread = flow_.is_spread;
    const int64_t length = kLength > 0 ? kLength : parts.length, count = links_.count;
    const int64_t to_width = kIsWhole ? length : flow_.TargetWidth();
    const int64_t from_width = kIsWhole ? length : is_spread ? problem.width : problem.DataWidth();
    const int64_t to_step = is_spread ? parts.data_step : parts.sums_step;
    const int64_t from_step = is_spread ? parts.sums_step : parts.data_step;
    const int32_t* const targets = is_spread ? links_.sources : links_.segments;
    const int32_t* const origins = is_spread ? links_.segments : links_.sources;
    const Sum* const inputs =
        static_cast<const Sum*>(is_spread ? problem.per_segment : problem.data);
    const DeviationTerms<Sum> deviations(problem);
    // Without weights there are no heads, so every row reads this one weight.
    static constexpr Sum kOne = 1;
    const int64_t num_heads = problem.heads;
    const Sum* const weights = num_heads == 0 ? &kOne : static_cast<const Sum*>(problem.weights);
    Sum* const values = values_;
    const bool is_counted = std::is_same_v<Sum, float> && table_.spills.when == Spills::kByCounts;
    uint8_t* const counts = table_.spills.counts;
    const int shift = table_.spills.shift;
    const uint8_t count_per_row = kIsWhole ? 1 : flow_.CountPerRow();
    const int64_t row_bytes = to_width * sizeof(Sum);
    const bool prefetches =
        Max(problem.grouping.segments, problem.grouping.has_take * problem.grouping.data_rows) *
            row_bytes >
        kMinPrefetchedBytes;

#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) {
      const int64_t target = targets[i], origin = origins[i];
      // The CPU looks far enough ahead by itself if a row takes only a few instructions.
      if ((!kIsWhole || kLength == 0 || kLength > 4) && prefetches) {
        PrefetchRow(values + targets[i + kRowsAhead] * to_width, to_width);
        PrefetchRow(inputs + origins[i + kRowsAhead] * from_width, from_width);
        if (kTerms == Terms::kDeviations) {
          deviations.PrefetchCentres(links_.segments[i + kRowsAhead] * length, length);
          deviations.PrefetchPoints(links_.sources[i + kRowsAhead] * length, length);
        }
      }
      const int64_t point = links_.sources[i] * length, centre = links_.segments[i] * length;
      for (int64_t repeat = 0; repeat < (kIsWhole ? 1 : parts.repeats); ++repeat) {
        Sum* to = values + target * to_width + repeat * to_step;
        const Sum* from = inputs + origin * from_width + repeat * from_step;
        const Sum* const own = weights + links_.rows[i] * num_heads + repeat * parts.weights_step;
        for (int64_t head = 0; head < (kTerms == Terms::kHeads ? parts.heads : 1); ++head) {
          const Sum weight = own[head];
          const auto term = [&](auto piece, int64_t c) __attribute__((always_inline)) {
            piece = PieceAt(piece, from + c);
            if (kTerms == Terms::kWeightPerColumn) return piece * PieceAt(piece, own + c);
            if (kTerms != Terms::kDeviations) return piece * weight;
            return deviations.At(point + c, centre + c, piece);
          };
          WritePieces(to, length, [&](auto piece, int64_t c) __attribute__((always_inline)) {
            return PieceAt(piece, to + c) + term(piece, c);
          });
          to += length;
          from += length;
        }
      }
      if (is_counted && __builtin_expect((counts[target >> shift] += count_per_row) == 0, false))
        Spill(target);
    }
  }

  // Spills all targets that share the count of `counted`.
  __attribute__((noinline)) void Spill(int64_t counted) {
    const auto [when, counts, shift, numbers, totals, totals_in_use] = table_.spills;
    const auto [begin, end] = table_.targets;
    const int64_t width = flow_.TargetWidth(), first = counted >> shift << shift;
    // Most tables of many segments never spill, and so never pay for clearing these.
    if (!has_spilled_) Fill(numbers + begin, end - begin, -1);
    has_spilled_ = true;
    for (int64_t target = first; target < Min(first + (1 << shift), end); ++target) {
      if (numbers[target] < 0) {
        numbers[target] = __atomic_fetch_add(totals_in_use, 1, __ATOMIC_RELAXED);
        Fill<double>(totals + numbers[target] * width, width, 0);
      }
      double* const total = totals + numbers[target] * width;
      Sum* const row = values_ + target * width;
      for (int64_t c = 0; c < width; ++c) total[c] += row[c], row[c] = 0;
    }
  }

  SEGOPS_INLINE void AddTotals() {
    const int64_t width = flow_.TargetWidth();
    for (int64_t target = table_.targets.begin; target < table_.targets.end; ++target) {
      const int64_t number = table_.spills.total_numbers[target];
      for (int64_t c = 0; number >= 0 && c < width; ++c) {
        values_[target * width + c] += table_.spills.totals[number * width + c];
      }
    }
  }

  const Flow& flow_;
  const SumTable table_;
  Sum* const values_;
  const RowParts parts_{flow_.problem};
  bool has_spilled_ = false;
  RowLinks links_;
};

void FillTable(const Flow& flow, Part part, SumTable table) {
  const KeepSubnormals keep_subnormals;
  VisitNumber(flow.problem.per_segment_type,
              [&]<class Value>(Value) { TableFiller<SumOf<Value>>(flow, table).Run(part); });
}

void Write(const Flow& flow, Range rows) {
  const KeepSubnormals keep_subnormals;
  VisitNumber(flow.problem.per_segment_type, [&]<class Value>(Value) {
    TableFiller<SumOf<Value>>(flow, {flow.problem.data, rows, {}}).WriteRows(rows);
  });
}

void Merge(const Flow& flow, Range elements, void* first, const void* later) {
  const KeepSubnormals keep_subnormals;
  VisitNumber(flow.problem.per_segment_type, [&]<class Value>(Value) {
    using Sum = SumOf<Value>;
    for (int64_t i = elements.begin; i < elements.end; ++i) {
      static_cast<Sum*>(first)[i] += static_cast<const Sum*>(later)[i];
    }
    MakeNansAlike(static_cast<Sum*>(first) + elements.begin, elements.end - elements.begin);
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(SumTableLoops, .fill = FillTable, .write = Write, .merge = Merge)

}  // namespace segops::cpu
