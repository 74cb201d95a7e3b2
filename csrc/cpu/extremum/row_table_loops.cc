#include "cpu/extremum/strategies.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/simd/scores.h"

namespace segops::cpu {
namespace {

// A typed view of a table, which covers all segments. One more segment takes the dropped rows.
template <class Scorer>
class RowTable {
 public:
  using Bits = typename Scorer::Bits;
  using Score = typename Scorer::Score;
  using Lanes = Vector<Score>;
  static constexpr int kStep = kLanes<Score>;

  SEGOPS_INLINE RowTable(const ExtremumProblem& problem, void* memory)
      : problem_(problem),
        winners_(static_cast<Winners<Scorer>*>(memory)),
        vectors_(CeilDiv(problem.width, kStep)),
        none_(Splat<Score>(problem.grouping.rows)) {}

  SEGOPS_INLINE void Clear() const {
    Fill(winners_, (problem_.grouping.segments + 1) * vectors_, Winners<Scorer>::Empty(none_));
  }

  // Offers `count` rows from `first` on to their `segments`. With `take`, `sources` says which rows
  // of the data they are, and otherwise it is null.
  SEGOPS_INLINE void Offer(Scorer scorer, int64_t first, int64_t count, const int32_t* segments,
                           const int32_t* sources) const {
    const Bits* data = static_cast<const Bits*>(problem_.data);
    const uint8_t* mask = problem_.grouping.mask_per_element ? problem_.grouping.mask : nullptr;
    const int64_t width = problem_.width, vectors = vectors_;
    const int64_t readable = problem_.grouping.data_rows * width;
    // A row's last vector reads on into the next row, and the surplus lanes are ignored. So the
    // last rows of the data need the second loop, which checks where the data ends.
    const int64_t unchecked =
        mask || sources ? 0 : Min(count, problem_.grouping.rows - first - CeilDiv(kStep, width));
    const Lanes none = none_;
    for (int64_t v = 0; v < vectors; ++v) {
      Winners<Scorer>* const best = winners_ + v;
      Lanes row = Splat<Score>(first);
      int64_t i = 0, element = first * width + v * kStep;
      for (; i < unchecked; ++i, row += 1, element += width) {
        __builtin_prefetch(data + element + kPrefetchBytes / sizeof(Bits));
        best[segments[i] * vectors].Offer(scorer.OfLanes(Load<Score>(data + element)), row, none);
      }
      for (; i < count; ++i, row += 1, element += width) {
        const int64_t from = sources ? sources[i] * width + v * kStep : element;
        const Lanes score = scorer.OfLanes(LoadAtMost<Score>(data + from, readable - from));
        const int64_t left = problem_.Elements() - element;
        const Lanes unmasked = mask ? LoadAtMost<Score>(mask + element, left) != 0 : ~Lanes{};
        best[segments[i] * vectors].OfferWhere(unmasked, score, row, none);
      }
    }
  }

  SEGOPS_INLINE void Merge(const RowTable& other, Range segments) const {
    for (int64_t i = segments.begin * vectors_; i < segments.end * vectors_; ++i) {
      winners_[i].Merge(other.winners_[i]);
    }
  }

  SEGOPS_INLINE void WriteResults(Range segments) const {
    const int64_t width = problem_.width;
    const auto write_indices = [&]<class Index>(Index* indices) __attribute__((always_inline)) {
      const Winners<Scorer>* best = winners_ + segments.begin * vectors_;
      for (int64_t row_start = segments.begin * width; row_start < segments.end * width;
           row_start += width) {
        for (int64_t slot = row_start; slot < row_start + width; slot += kStep, ++best) {
          // A whole vector may spill into the next segment, which then overwrites it.
          if (slot + kStep <= segments.end * width) {
            Store(indices + slot, __builtin_convertvector(best->indices, Vector<Index, kStep>));
          } else {
            for (int64_t i = slot; i < row_start + width; ++i) indices[i] = best->indices[i - slot];
          }
        }
      }
    };
    if (problem_.has_indices) problem_.indices.Visit(write_indices);
    if (problem_.values == nullptr) return;
    for (int64_t segment = segments.begin; segment < segments.end; ++segment) {
      SEGOPS_NO_UNROLL
      for (int64_t column = 0; column < width; ++column) {
        const Score row = winners_[segment * vectors_ + column / kStep].indices[column % kStep];
        problem_.template SetValue<Bits>(segment * width + column, column, row);
      }
    }
  }

 private:
  const ExtremumProblem problem_;  // A copy, so the compiler knows that no store changes it.
  Winners<Scorer>* const winners_;
  const int64_t vectors_;
  const Lanes none_;
};

void Fold(const ExtremumProblem& problem, Range rows, int64_t rows_seen, Table memory) {
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    const RowTable<Scorer> table(problem, memory.memory);
    if (rows_seen == 0) table.Clear();
    const RowIdLoops& ids = OwnLoops<RowIdLoops>();
    const Grouping& grouping = problem.grouping;
    ForEachRowBlock(ids, grouping, rows, [&](int64_t first, int64_t count, int32_t* segments) {
      int32_t sources[kRowBlock];
      if (grouping.has_take) ids.sources_of_rows(grouping, first, count, sources);
      table.Offer(scorer, first, count, segments, grouping.has_take ? sources : nullptr);
    });
  });
}

// Merging and writing use only the sizes of values and scores, so integers stand in for floats.
void Merge(const ExtremumProblem& problem, Range segments, Table first, Table later) {
  VisitBits(problem.ValueBytes(), [&]<class Bits>(Bits) {
    RowTable<Scorer<Bits, false>>(problem, first.memory).Merge({problem, later.memory}, segments);
  });
}

void Write(const ExtremumProblem& problem, Range segments, Table first) {
  VisitBits(problem.ValueBytes(), [&]<class Bits>(Bits) {
    RowTable<Scorer<Bits, false>>(problem, first.memory).WriteResults(segments);
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(RowTableLoops, {Fold, Merge, Write})

}  // namespace segops::cpu
