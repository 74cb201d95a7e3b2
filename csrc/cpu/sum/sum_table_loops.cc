#include "cpu/simd/floats.h"
#include "cpu/simd/numbers.h"
#include "cpu/sum/row_links.h"
#include "cpu/sum/sum_table.h"

namespace segops::cpu {
namespace {

// kConsecutive is the drop-in sum: a block of rows that follow each other, and have no weights.
enum class Terms { kConsecutive, kOneHead, kHeads, kWeightPerColumn, kDeviations };

template <class Sum>
class TableFiller {
 public:
  SEGOPS_INLINE TableFiller(const Flow& flow, SumTable table)
      : flow_(flow), table_(table), values_(static_cast<Sum*>(table.values)) {}

  SEGOPS_INLINE void Run(Range rows) {
    const int64_t width = flow_.TargetWidth();
    if (!flow_.KeepsRows()) Fill<Sum>(values_, flow_.Targets() * width, 0);
    const int64_t step = flow_.RowsPerBlock();
    for (int64_t first = rows.begin; first < rows.end; first += step) {
      const Range block = {first, Min(first + step, rows.end)};
      links_.MoveTo(flow_.problem.grouping, block);
      const bool has_all_rows = links_.count == block.end - first;
      const bool copies = flow_.KeepsRows() && flow_.problem.heads == 0 && flow_.problem.IsPlain();
      if (flow_.KeepsRows() && !(copies && has_all_rows)) {
        Fill<Sum>(values_ + first * width, (block.end - first) * width, 0);
      }
      copies ? CopySegmentsToRows(links_, static_cast<const Sum*>(flow_.problem.per_segment),
                                  values_, width)
             : AddBlock(has_all_rows);
      if (table_.spilled_values == nullptr) continue;
      SpillSome(flow_.SpillsFor(links_.count), flow_.is_spread ? links_.sources : links_.segments,
                links_.count);
    }
    for (int64_t first = 0, count; (count = Min(kRowBlock, spills_ - first)) > 0; first += count) {
      for (int64_t i = first; i < first + count; ++i) {
        const Sum* const from = static_cast<const Sum*>(table_.spilled_values) + i * width;
        Sum* const to = values_ + table_.spilled_targets[i] * width;
        for (int64_t c = 0; c < width; ++c) to[c] += from[c];
      }
      SpillSome(count / kTermsPerSpill, table_.spilled_targets + first, count);
    }
  }

 private:
  SEGOPS_INLINE void AddBlock(bool has_all_rows) {
    const SumProblem& problem = flow_.problem;
    if (links_.count == 0) return;
    if (problem.has_centres) return AddRows<Terms::kDeviations, 0>();
    if (parts_.has_weight_per_column) return AddRows<Terms::kWeightPerColumn, 0>();
    VisitShortLength(parts_.length, [&](auto length) __attribute__((always_inline)) {
      if (has_all_rows && problem.heads == 0 && !problem.grouping.has_take && !flow_.is_spread) {
        return AddRows<Terms::kConsecutive, length>();
      }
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
    constexpr bool kIsConsecutive = kTerms == Terms::kConsecutive;
    const bool is_spread = flow_.is_spread;
    const int64_t power = problem.power;
    const int64_t length = kLength > 0 ? kLength : parts.length, count = links_.count;
    const int64_t to_width = kIsWhole ? length : flow_.TargetWidth();
    const int64_t from_width = kIsWhole ? length : is_spread ? problem.width : problem.DataWidth();
    const int64_t to_step = is_spread ? parts.data_step : parts.sums_step;
    const int64_t from_step = is_spread ? parts.sums_step : parts.data_step;
    const int32_t* const targets = is_spread ? links_.sources : links_.segments;
    const int32_t* const origins = is_spread ? links_.segments : links_.sources;
    const Sum* const inputs =
        static_cast<const Sum*>(is_spread ? problem.per_segment : problem.data);
    const Sum* const points = static_cast<const Sum*>(problem.points);
    const Sum* const centres = static_cast<const Sum*>(problem.centres);
    // Without weights there are no heads, so every row reads this one weight.
    static constexpr Sum kOne = 1;
    const int64_t num_heads = problem.heads;
    const Sum* const weights = num_heads == 0 ? &kOne : static_cast<const Sum*>(problem.weights);
    Sum* const values = values_;
    const int64_t first = origins[0], row_bytes = to_width * sizeof(Sum);
    const bool prefetches =
        Max(problem.grouping.segments, problem.grouping.has_take * problem.grouping.data_rows) *
            row_bytes >
        kMinPrefetchedBytes;

#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) {
      const int64_t target = targets[i], origin = kIsConsecutive ? first + i : origins[i];
      if (kIsConsecutive)
        __builtin_prefetch(inputs + origin * length + kPrefetchBytes / 2 / sizeof(Sum));
      // The CPU looks far enough ahead by itself if a row takes only a few instructions.
      if ((!kIsWhole || kLength == 0 || kLength > 8 || (kLength > 4 && !kIsConsecutive)) &&
          prefetches) {
        PrefetchRow(values + targets[i + kRowsAhead] * to_width, to_width);
        PrefetchRow(inputs + origins[i + kRowsAhead] * from_width, from_width);
        if (kTerms == Terms::kDeviations) {
          PrefetchRow(centres + links_.segments[i + kRowsAhead] * length, length);
          if (power == 0) PrefetchRow(points + links_.sources[i + kRowsAhead] * length, length);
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
            if (kIsConsecutive) return piece;
            if (kTerms == Terms::kWeightPerColumn) return piece * PieceAt(piece, own + c);
            if (kTerms != Terms::kDeviations) return piece * weight;
            const auto deviation =
                PieceAt(piece, points + point + c) - PieceAt(piece, centres + centre + c);
            return power == 1 ? deviation : deviation * (power == 2 ? deviation : piece);
          };
          WritePieces(to, length, [&](auto piece, int64_t c) __attribute__((always_inline)) {
            return PieceAt(piece, to + c) + term(piece, c);
          });
          to += length;
          from += length;
        }
      }
    }
  }

  // Spills the rows that `spills` random ones of the `count` targets name.
  __attribute__((noinline)) void SpillSome(int64_t spills, const int32_t* targets, int64_t count) {
    const int64_t width = flow_.TargetWidth();
    for (; spills > 0; --spills, ++spills_) {
      random_ = random_ * 6364136223846793005 + 1;  // The upper bits of this generator are good.
      const int64_t target = table_.spilled_targets[spills_] =
          targets[(random_ >> 32) * count >> 32];
      Sum* const to = static_cast<Sum*>(table_.spilled_values) + spills_ * width;
      for (int64_t c = 0; c < width; ++c) {
        to[c] = values_[target * width + c];
        values_[target * width + c] = 0;
      }
    }
  }

  const Flow& flow_;
  const SumTable table_;
  Sum* const values_;
  const RowParts parts_{flow_.problem};
  int64_t spills_ = 0;
  uint64_t random_ = 0;
  RowLinks links_;
};

void FillTable(const Flow& flow, Range rows, SumTable table) {
  const KeepSubnormals keep_subnormals;
  VisitNumber(flow.problem.per_segment_type,
              [&]<class Value>(Value) { TableFiller<SumOf<Value>>(flow, table).Run(rows); });
}

void Merge(const Flow& flow, Range elements, void* first, const void* later) {
  const KeepSubnormals keep_subnormals;
  VisitNumber(flow.problem.per_segment_type, [&]<class Value>(Value) {
    using Sum = SumOf<Value>;
    for (int64_t i = elements.begin; i < elements.end; ++i) {
      static_cast<Sum*>(first)[i] += static_cast<const Sum*>(later)[i];
    }
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(SumTableLoops, .fill = FillTable, .merge = Merge)

}  // namespace segops::cpu
