// Keeps vectors of winners for every segment, and offers each row to those of its own.
#pragma once

#include "cpu/segment/id_blocks.h"
#include "cpu/segment/row_table.h"
#include "cpu/segment/winners.h"

namespace segops::cpu {
namespace {

// A view of RowTableBytes of memory. A spare segment after the last takes the dropped rows.
template <class Scorer>
class RowTable {
 public:
  using Bits = typename Scorer::Bits;
  using Score = typename Scorer::Score;
  using Lanes = Vector<Score>;
  static constexpr int kStep = kLanes<Score>;

  SEGOPS_INLINE RowTable(const SegmentProblem& problem, void* memory)
      : problem_(problem),
        winners_(static_cast<Winners<Scorer>*>(memory)),
        vectors_(CeilDiv(problem.shape.width, kStep)),
        none_(Splat<Score>(problem.shape.rows)) {}

  SEGOPS_INLINE void Clear() const {
    Fill(winners_, (problem_.shape.segments + 1) * vectors_, Winners<Scorer>::Empty(none_));
  }

  // Offers `rows`, which follow all earlier ones, to their `segments`. They lie in the rows
  // `sources` of the data, or in order if that is null. A row's last vector reads on into the next
  // row, as long as that is among the `readable` elements.
  SEGOPS_INLINE void Offer(Scorer scorer, Range rows, const int32_t* segments,
                           const int32_t* sources, int64_t readable) const {
    const Bits* data = static_cast<const Bits*>(problem_.data);
    const uint8_t* mask = problem_.shape.mask_per_element ? problem_.mask : nullptr;
    const int64_t width = problem_.shape.width, count = rows.end - rows.begin, vectors = vectors_;
    const Lanes none = none_;
    for (int64_t v = 0; v < vectors; ++v) {
      Winners<Scorer>* const best = winners_ + v;
      Lanes row = Splat<Score>(rows.begin);
      int64_t element = rows.begin * width + v * kStep;
      if (!mask && !sources && element + (count - 1) * width + kStep <= readable) {
        for (int64_t i = 0; i < count; ++i, row += 1, element += width) {
          __builtin_prefetch(data + element + kPrefetchBytes / sizeof(Bits));
          best[segments[i] * vectors].Offer(scorer.OfLanes(Load<Score>(data + element)), row, none);
        }
        continue;
      }
      for (int64_t i = 0; i < count; ++i, row += 1, element += width) {
        const int64_t from = sources ? sources[i] * width + v * kStep : element;
        const Lanes score = scorer.OfLanes(LoadAtMost<Score>(data + from, readable - from));
        const int64_t left = problem_.shape.Elements() - element;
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
    const int64_t width = problem_.shape.width;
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
    if (problem_.shape.has_indices) problem_.indices.Visit(write_indices);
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
  const SegmentProblem problem_;  // A copy, which stores to the table cannot alias.
  Winners<Scorer>* const winners_;
  const int64_t vectors_;
  const Lanes none_;
};

}  // namespace
}  // namespace segops::cpu
