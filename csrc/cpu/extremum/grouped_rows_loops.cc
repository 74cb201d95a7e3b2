// Reduces grouped rows one segment at a time. Each lane of a vector holds one column.
#include "cpu/extremum/column_winners.h"
#include "cpu/extremum/thresholds.h"
#include "cpu/grouping/row_window.h"
#include "cpu/simd/numbers.h"

namespace segops::cpu {
namespace {

// A reduction with weights can multiply a few rows at a time into a small buffer, and reduce that
// in place of the data. This works for any float type and any number of heads.

// Column c of the i-th of some rows is array[starts[i] + c]. A vector may be loaded from it as
// long as it ends within `size` elements.
struct RowValues {
  const void* array;
  int64_t size;
  const int64_t* starts;
};

class WeightedRows {
 public:
  // How many rows fit.
  SEGOPS_INLINE static int64_t Capacity(const ExtremumProblem& problem, Range columns) {
    return Min(kRowBatch, kBytes / ((columns.end - columns.begin) * problem.ValueBytes()));
  }

  // Multiplies `columns` of the window's `rows`, and rounds the products to the type of the data.
  __attribute__((noinline)) RowValues Multiply(const ExtremumProblem& problem,
                                               const RowWindow& window, Range rows, Range columns) {
    VisitNumber(problem.ordering.type, [&]<class Value>(Value) __attribute__((always_inline)) {
      MultiplyAs<Value>(problem, window, rows, columns);
    });
    return {products_, kMaxInt32, starts_};  // The padding makes every whole vector readable.
  }

 private:
  static constexpr int64_t kBytes = 4 * kColumnTile * sizeof(double);

  template <class Value>
  SEGOPS_INLINE void MultiplyAs(const ExtremumProblem& problem, const RowWindow& window, Range rows,
                                Range columns) {
    using Sum = SumOf<Value>;
    constexpr int kStep = kLanes<Sum>;
    const auto* const data = static_cast<const Value*>(problem.data);
    const auto* const weights = static_cast<const Sum*>(problem.weights);
    const int64_t width = problem.width, heads = problem.heads, elements = problem.Elements();
    const int64_t data_size = problem.grouping.data_rows * width,
                  count = columns.end - columns.begin;
    const bool is_per_element = heads == width;
    const int64_t head_width = width / heads, first_head = columns.begin / head_width;
    Value* const products = reinterpret_cast<Value*>(products_);

    // A store may spill over into the next head or row, which then overwrites it.
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const int64_t to = starts_[i - rows.begin] = (i - rows.begin) * count - columns.begin;
      const int64_t from = window.starts[i], row = window.rows[i] * heads;
      if (from < 0) continue;
      __builtin_prefetch(weights + window.rows[window.Ahead(i)] * heads + first_head);
      const auto multiply = [&](int64_t c, Vector<Sum> weight,
                                int64_t readable) __attribute__((always_inline)) {
        StoreRounded(products + (to + c), weight * LoadNumbers(data + from + c, readable));
      };
      if (is_per_element) {
        for (int64_t c = columns.begin; c < columns.end; c += kStep) {
          multiply(c, LoadNumbers(weights + row + c, elements - row - c), data_size - from - c);
        }
        continue;
      }
      for (int64_t head = first_head, c = columns.begin; c < columns.end; ++head) {
        const int64_t end = Min((head + 1) * head_width, columns.end);
        const Vector<Sum> weight = SplatNumber(weights[row + head]);
        for (; c + 4 * kStep <= end; c += 4 * kStep) {
#pragma GCC unroll 4
          for (int v = 0; v < 4; ++v) multiply(c + v * kStep, weight, kStep);
        }
        for (; c < end; c += kStep) multiply(c, weight, data_size - from - c);
        c = end;
      }
    }
  }

  alignas(kCacheLine) char products_[kBytes + kWidestVectorBytes];
  int64_t starts_[kRowBatch];
};

// The columns of one tile, in some segments.
struct Tile {
  Groups groups;
  GroupSpan span;
  Range columns;
  SpanResults results;
};

// Without kMayWeigh, the loops leave out all that concerns weights.
template <class Winners, bool kMayWeigh>
class TileReducer {
 public:
  using Lane = typename Winners::Lane;
  using Lanes = Vector<Lane>;
  static constexpr int kStep = kLanes<Lane>;
  static constexpr bool kComparesFloats = Winners::kComparesFloats;

  // Reduces the segments from `first` up to `end`. Winners that compare floats stop at a segment
  // with a NaN. Returns that segment, or `end` if there was none.
  __attribute__((noinline)) static int64_t Reduce(const ExtremumProblem& problem, const Tile& tile,
                                                  int64_t first, int64_t end, RowWindow& window) {
    WeightedRows products;
    TileReducer reducer(problem, tile, window, products);
    while (first < end && reducer.ReduceSegment(first)) ++first;
    return first;
  }

 private:
  // Up to kRowBatch rows of one segment, given as indices into the window.
  struct Batch {
    Range rows;
    int64_t row_slot;  // Where the segment's results start.
    bool is_first, is_last;
    RowValues values;
  };

  SEGOPS_INLINE TileReducer(const ExtremumProblem& problem, const Tile& tile, RowWindow& window,
                            WeightedRows& products)
      : shared_(problem),
        problem_(problem),
        scorer_(problem.ordering),
        tile_(tile),
        window_(window),
        batch_rows_(NeedsProducts() ? WeightedRows::Capacity(problem, tile.columns) : kRowBatch),
        products_(products) {}

  // Winners that compare floats apply a row's only weight as they load it, which keeps the memory
  // busy all the time. All other weights are applied beforehand, to a batch of rows.
  SEGOPS_INLINE bool ScalesRows() const {
    return kMayWeigh && kComparesFloats && problem_.heads == 1;
  }
  SEGOPS_INLINE bool NeedsProducts() const {
    return kMayWeigh && problem_.heads > 0 && !ScalesRows();
  }

  // Multiplies `bits` by the weight of the window's row `i`.
  SEGOPS_INLINE Lanes Scaled(Lanes bits, int64_t i) const {
    if constexpr (kComparesFloats) {
      using Floats = typename Winners::Floats;
      const auto* const weights = static_cast<const LaneOf<Floats>*>(problem_.weights);
      __builtin_prefetch(weights + window_.rows[window_.Ahead(i)]);
      bits = Lanes(Floats(bits) * weights[window_.rows[i]]);
    }
    return bits;
  }

  SEGOPS_INLINE bool ReduceSegment(int64_t segment) {
    Range left = tile_.span.PositionsOf(tile_.groups, segment);
    Batch batch = {{}, (segment - tile_.span.segments.begin) * problem_.width, true, false, {}};
    while (!batch.is_last) {
      if (left.begin < left.end && !window_.positions.Contains(left.begin)) {
        window_.MoveTo(left.begin, tile_.span.positions.end, shared_.grouping, shared_.width,
                       tile_.groups);
      }
      const int64_t count =
          Clamp(Min(left.end, window_.positions.end) - left.begin, 0, batch_rows_);
      // An empty segment may lie outside the window.
      const int64_t first = count == 0 ? 0 : left.begin - window_.positions.begin;
      batch.rows = {first, first + count};
      left.begin += count;
      batch.is_last = left.begin >= left.end;
      // A first batch starts with a row that takes part, unless the segment has none.
      while (batch.is_first && batch.rows.begin < batch.rows.end &&
             window_.starts[batch.rows.begin] < 0)
        ++batch.rows.begin;
      if (batch.is_first && batch.rows.begin == batch.rows.end && !batch.is_last) continue;
      batch.values = NeedsProducts()
                         ? products_.Multiply(shared_, window_, batch.rows, tile_.columns)
                         : RowValues{problem_.data, problem_.grouping.data_rows * problem_.width,
                                     window_.starts + batch.rows.begin};

      constexpr int kVectors = Winners::kVectors;
      Lanes nans = {};
      int64_t c = tile_.columns.begin;
      for (; c + kVectors * kStep <= tile_.columns.end; c += kVectors * kStep)
        Offer<kVectors>(batch, c, nans);
      for (; c < tile_.columns.end; c += kStep) Offer<1>(batch, c, nans);
      if (kComparesFloats && ToBits(nans) != 0) return false;
      batch.is_first = false;
    }
    return true;
  }

  SEGOPS_INLINE Winners Start(const Batch& batch) const {
    if constexpr (kComparesFloats) {
      if (batch.rows.begin < batch.rows.end)
        return Winners::Before(problem_, window_.rows[batch.rows.begin]);
    }
    return Winners::Empty(problem_);
  }

  // Offers the batch's rows to kCount vectors of columns, whose winners stay in registers
  // meanwhile. If kCount is 1, the vector may reach past the last column. It then reads on into the
  // next row, but writes only the real columns.
  template <int kCount>
  SEGOPS_INLINE void Offer(const Batch& batch, int64_t column, Lanes& nans) {
    Winners* const saved = saved_ + (column - tile_.columns.begin) / kStep;
    Winners best[kCount];
#pragma GCC unroll 4
    for (int v = 0; v < kCount; ++v) best[v] = batch.is_first ? Start(batch) : saved[v];

    const Lane* data = static_cast<const Lane*>(problem_.data) + column;
    const Lane* values = static_cast<const Lane*>(batch.values.array);
    for (int64_t i = batch.rows.begin; i < batch.rows.end; ++i) {
      if (window_.starts[i] < 0) continue;
      const int64_t start = batch.values.starts[i - batch.rows.begin] + column;
      const auto row = RowNumbers<Lane>::All(window_.rows[i]);
      const int64_t readable = kCount > 1 ? kStep : batch.values.size - start;
      const Lane* ahead = data + window_.starts[window_.Ahead(i)];
      PrefetchToL2(ahead + kCount * kStep - 1);  // A row need not start on a cache line.
#pragma GCC unroll 4
      for (int v = 0; v < kCount; ++v) {
        if (v * kVectorBytes % kCacheLine == 0) PrefetchToL2(ahead + v * kStep);
        Lanes bits = LoadAtMost<Lane>(values + start + v * kStep, readable);
        if (ScalesRows()) bits = Scaled(bits, i);
        Lanes unmasked = ~Lanes{};
        if constexpr (Winners::kMasked) {
          const int64_t first = window_.rows[i] * problem_.width + column + v * kStep;
          unmasked = LoadAtMost<Lane>(problem_.grouping.mask + first,
                                      kCount > 1 ? kStep : problem_.Elements() - first) != 0;
        }
        if constexpr (kComparesFloats)
          nans |= Lanes(typename Winners::Floats(bits) != typename Winners::Floats(bits));
        best[v].Offer(scorer_, bits, row, unmasked);
      }
    }

#pragma GCC unroll 4
    for (int v = 0; v < kCount; ++v) {
      if (batch.is_last) {
        const int64_t count = kCount > 1 ? kStep : Min<int64_t>(tile_.columns.end - column, kStep);
        Write(best[v], batch.row_slot + column + v * kStep, count);
      } else {
        saved[v] = best[v];
      }
    }
  }

  SEGOPS_INLINE void Write(const Winners& best, int64_t slot, int64_t count) const {
    const SpanResults& to = tile_.results;
    if (Winners::kKeep.values && to.values)
      StoreAtMost(static_cast<Lane*>(to.values) + slot, best.Bits(), count);
    if (Winners::kKeep.indices && to.indices.data) best.rows.Write(to.indices + slot, count);
  }

  const ExtremumProblem& shared_;
  const ExtremumProblem problem_;  // A copy, so the compiler knows that no store changes it.
  const typename Winners::Scorer scorer_;
  const Tile tile_;
  RowWindow& window_;
  const int64_t batch_rows_;
  WeightedRows& products_;
  Winners saved_[kColumnTile / kStep];  // Holds a long segment's winners between batches.
};

template <class Winners, bool kMayWeigh = Winners::Scorer::kIsFloat>
constexpr auto kReduce = TileReducer<Winners, kMayWeigh>::Reduce;

// These loops are so short that even checking for weights would slow down small segments.
template <class Scorer, bool kIndices, bool kSmallest>
auto ReduceFloatsFor(const ExtremumProblem& problem) {
  using Winners = FloatWinners<Scorer, kIndices, kSmallest>;
  return problem.heads == 0 ? kReduce<Winners, false> : kReduce<Winners, true>;
}

template <class Scorer>
void ReduceTile(const ExtremumProblem& problem, const Tile& tile) {
  // `exact` handles any call. `quick` tracks only the results that are wanted, and compares floats
  // directly where it can. If it stops at a NaN, `exact` takes over for a few segments.
  const bool has_indices = tile.results.indices.data != nullptr;
  auto exact = problem.grouping.mask_per_element
                   ? kReduce<ScoredWinners<Scorer, Keep{true, true}, true>>
                   : kReduce<ScoredWinners<Scorer, Keep{true, true}>>;
  auto quick = exact;
  if constexpr (kComparesAsFloats<Scorer>) {
    if (problem.ordering.smallest) {
      quick = has_indices ? ReduceFloatsFor<Scorer, true, true>(problem)
                          : ReduceFloatsFor<Scorer, false, true>(problem);
    } else {
      quick = has_indices ? ReduceFloatsFor<Scorer, true, false>(problem)
                          : ReduceFloatsFor<Scorer, false, false>(problem);
    }
  } else if (!has_indices) {
    quick = kReduce<ScoredWinners<Scorer, Keep{false, true}>>;
  } else if constexpr (Scorer::kIsFloat) {
    if (tile.results.values == nullptr) quick = kReduce<ScoredWinners<Scorer, Keep{true, false}>>;
  }
  if (problem.grouping.mask_per_element) quick = exact;

  RowWindow window;
  const int64_t end = tile.span.segments.end;
  for (int64_t next = tile.span.segments.begin; next < end;) {
    next = quick(problem, tile, next, end, window);
    next = exact(problem, tile, next, Min(next + kSegmentsAfterNan, end), window);
  }
}

void ReduceGroups(const ExtremumProblem& problem, Groups groups, const GroupSpan& span,
                  int64_t first_column, SpanResults results) {
  const KeepSubnormals keep_subnormals;
  const Range columns = {first_column, Min(first_column + kColumnTile, problem.width)};
  VisitScorer(problem.ordering, [&]<class Wide>(Wide) {
    ReduceTile<typename Wide::Narrow>(problem, {groups, span, columns, results});
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(GroupedRowsLoops, .reduce = ReduceGroups)

}  // namespace segops::cpu
