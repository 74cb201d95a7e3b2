// The running winners of a vector of columns, in lanes as narrow as the values. Rows are offered
// in ascending order, so a tie changes nothing.
#pragma once

#include "cpu/extremum/strategies.h"
#include "cpu/simd/floats.h"
#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

// Whether a loop keeps track of each winner's row number, its value, or both.
struct Keep {
  bool indices, values;
};

// A row number for each lane. A row number has 32 bits, so with 8-bit or 16-bit lanes it is spread
// over several vectors, of which the first holds the lowest bits.
template <class Lane>
struct RowNumbers {
  static constexpr int kPieces = CeilDiv(sizeof(int32_t), sizeof(Lane)), kBits = 8 * sizeof(Lane);

  Vector<Lane> pieces[kPieces];

  SEGOPS_INLINE static RowNumbers All(int64_t row) {
    RowNumbers rows;
    for (int i = 0; i < kPieces; ++i) rows.pieces[i] = Splat<Lane>(row >> (kBits * i));
    return rows;
  }

  SEGOPS_INLINE void Replace(Vector<Lane> where, const RowNumbers& other) {
    for (int i = 0; i < kPieces; ++i) pieces[i] = where ? other.pieces[i] : pieces[i];
  }

  // Writes the row numbers of the first `count` lanes.
  SEGOPS_INLINE void Write(IntArray to, int64_t count) const {
    if constexpr (kPieces == 1) {
      WriteWhole(to, pieces[0], count);
    } else {
      const RowNumbers copy = *this;  // Indexing the original would force it into memory.
#pragma GCC unroll 4
      for (int first = 0; first < kLanes<Lane>; first += kLanes<int32_t>) {
        Vector<int32_t> rows = {};
        for (int i = 0; i < kPieces; ++i) {
          rows |= Load<int32_t>(reinterpret_cast<const Lane*>(&copy.pieces[i]) + first)
                  << (kBits * i);
        }
        if (first < count) WriteWhole(to + first, rows, count - first);
      }
    }
  }

  template <class V>
  SEGOPS_INLINE static void WriteWhole(IntArray to, V rows, int64_t count) {
    to.Visit([&]<class Index>(Index* indices) __attribute__((always_inline)) {
      StoreAtMost(indices, __builtin_convertvector(rows, Vector<Index, kLanes<LaneOf<V>>>), count);
    });
  }
};

// Winners that compare scores, which works for any values.
template <class ScorerType, Keep kKeepWhat, bool kIsMasked = false>
struct ScoredWinners {
  using Scorer = ScorerType;
  using Lane = typename Scorer::Score;
  using Lanes = Vector<Lane>;
  static constexpr Keep kKeep = kKeepWhat;
  static constexpr bool kMasked = kIsMasked, kComparesFloats = false;
  // How many vectors of such winners fit the registers at once.
  static constexpr int kVectors = kKeep.indices && (kKeep.values || sizeof(Lane) < 4) ? 2 : 4;

  Lanes scores, bits, is_empty;
  RowNumbers<Lane> rows;

  SEGOPS_INLINE static ScoredWinners Empty(const ExtremumProblem& problem) {
    return {Splat(Scorer::kLowest), Splat<Lane>(problem.empty_value), ~Lanes{},
            RowNumbers<Lane>::All(problem.grouping.rows)};
  }

  SEGOPS_INLINE void Offer(Scorer scorer, Lanes new_bits, const RowNumbers<Lane>& row,
                           Lanes unmasked) {
    const Lanes score = unmasked ? scorer.OfLanes(new_bits) : Splat(Scorer::kLowest);
    Lanes wins = score > scores;
    if constexpr (Scorer::kLowestIsAValue) {
      wins |= is_empty & unmasked;
      is_empty &= ~unmasked;
    }
    scores = score > scores ? score : scores;
    if constexpr (kKeep.values) bits = wins ? new_bits : bits;
    if constexpr (kKeep.indices) rows.Replace(wins, row);
  }

  SEGOPS_INLINE Lanes Bits() const { return bits; }
};

// Winners that compare float32 or float64 directly, which is faster. They are wrong if they meet a
// NaN, so the caller must watch for one. They cannot tell an empty lane from one that holds the
// worst value, so they start with the number of the segment's first row.
template <class ScorerType, bool kIndices, bool kSmallest>
struct FloatWinners {
  using Scorer = ScorerType;
  using Lane = typename Scorer::Score;
  using Lanes = Vector<Lane>;
  using Floats = Vector<FloatOf<Scorer>>;
  static constexpr Keep kKeep = {kIndices, true};
  static constexpr bool kMasked = false, kComparesFloats = true;
  static constexpr int kVectors = 4;

  Floats best;
  RowNumbers<Lane> rows;

  SEGOPS_INLINE static FloatWinners Empty(const ExtremumProblem& problem) {
    return {Floats(Splat<Lane>(problem.empty_value)), RowNumbers<Lane>::All(problem.grouping.rows)};
  }

  SEGOPS_INLINE static FloatWinners Before(const ExtremumProblem& problem, int64_t first_row) {
    return {Floats(Splat<Lane>(problem.ordering.WorstBits())), RowNumbers<Lane>::All(first_row)};
  }

  SEGOPS_INLINE void Offer(Scorer, Lanes new_bits, const RowNumbers<Lane>& row, Lanes) {
    const Floats before = best;
    best = BetterFloats<kSmallest>(best, Floats(new_bits));
    if constexpr (kIndices) rows.Replace(Lanes(best != before), row);
  }

  SEGOPS_INLINE Lanes Bits() const { return Lanes(best); }
};

}  // namespace
}  // namespace segops::cpu
