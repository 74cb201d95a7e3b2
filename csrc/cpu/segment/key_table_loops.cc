// Folds elements into a table of keys, a block at a time. A block takes the cheapest route that
// its data allows:
//
//   skipped    With few slots, none of its values beats the worst slot's best.
//   by runs    Its ids come in long runs, which are reduced in registers.
//   filtered   Few values beat their slot's best. Vectors find those, and only they are folded.
//   whole      Otherwise every element updates the table.

#include "cpu/segment/id_blocks.h"
#include "cpu/segment/key_table_block.h"
#include "cpu/simd/offset_divider.h"

namespace segops::cpu {
namespace {

struct SlotBuffer {
  // Rows are written as whole vectors, which may start before a block and end after it.
  static constexpr int64_t kMargin = RoundUp(kMaxKeyTableWidth, kLanes<int32_t>);
  alignas(kCacheLine) int32_t slots[kMargin + kTableBlock + kMargin];
  alignas(kCacheLine) int32_t segments[kTableBlock];
};

// The table slot, segment * width + column, of each of `count` elements.
const int32_t* SlotsOfElements(const SegmentProblem& problem, int64_t first, int64_t count,
                               SlotBuffer& buffer) {
  const uint32_t width = problem.shape.width, segments = problem.shape.segments;
  const IdLoops& id_loops = OwnLoops<IdLoops>();
  if (width == 1 && (problem.shape.has_offsets || problem.shape.has_take)) {
    id_loops.segments_of_rows(problem, first, count, buffer.segments);
    return buffer.segments;
  }
  if (width == 1) return id_loops.narrow_ids(problem, first, count, buffer.segments);

  int32_t* slots = buffer.slots + SlotBuffer::kMargin;
  const uint32_t first_column = first % width;
  if (problem.shape.ids_per_element) {
    const int32_t* ids = id_loops.narrow_ids(problem, first, count, buffer.segments);
    const OffsetDivider rows(first_column, width);
    for (int32_t i = 0; i < static_cast<int32_t>(count); ++i) {
      const uint32_t column = first_column + i - rows.Quotient(i) * width;
      slots[i] = Min<uint32_t>(ids[i], segments) * width + column;
    }
    return slots;
  }
  const int64_t rows = CeilDiv(first_column + count, width);
  id_loops.segments_of_rows(problem, first / width, rows, buffer.segments);
  int32_t* row_slots = slots - first_column;
  for (int64_t row = 0; row < rows; ++row, row_slots += width) {
    const uint32_t slot = buffer.segments[row] * width;
    for (uint32_t column = 0; column < SlotBuffer::kMargin; column += kLanes<uint32_t>) {
      Store(row_slots + column, Iota<uint32_t>() + (slot + column));
    }
  }
  return slots;
}

// `count` elements from `first` on, where they are or else in `buffer`. With `take` the width is 1.
template <class Bits>
__attribute__((noinline)) const Bits* ValuesOfElements(const SegmentProblem& problem, int64_t first,
                                                       int64_t count, Bits* buffer) {
  const Bits* data = static_cast<const Bits*>(problem.data);
  if (!problem.shape.has_take) return data + first;
  int32_t sources[kTableBlock];
  OwnLoops<IdLoops>().sources_of_rows(problem, first, count, sources);
  for (int64_t i = 0; i < count; ++i) buffer[i] = data[sources[i]];
  return buffer;
}

// The worst of all slots' best scores. Nothing up to it can win anywhere.
template <class Scorer>
SEGOPS_INLINE auto ScoreToBeat(const KeyTable& table) {
  const auto* keys = static_cast<const KeyFor<Scorer>*>(table.keys);
  auto worst = Scorer::kHighest;
  for (int64_t i = 0; i < table.slots; ++i)
    worst = Min(worst, UpperHalf(keys[i]) ^ Scorer::kLowest);
  return worst;
}

// Whether any of a whole block's values is better than `score`.
template <class Scorer, class Score = typename Scorer::Score>
SEGOPS_INLINE bool AnyBeats(Scorer scorer, const typename Scorer::Bits* data, Score score) {
  Vector<Score> best = Splat(score);
  for (int64_t i = 0; i < kTableBlock; i += kLanes<Score>) {
    __builtin_prefetch(data + i + kPrefetchBytes / sizeof *data);
    const Vector<Score> scores = scorer.OfLanes(Load<Score>(data + i));
    best = scores > best ? scores : best;
  }
  return ToBits(best > score) != 0;
}

// Judges by how many of a block's first ids repeat their predecessor.
SEGOPS_INLINE bool StartsWithRuns(const int32_t* slots, int64_t count) {
  if (count <= kRunProbe) return false;
  int32_t changes = 0;
  for (int64_t i = 0; i < kRunProbe; ++i) changes += slots[i] != slots[i + 1];
  return changes * kMinRunLength <= kRunProbe;
}

template <class Scorer>
__attribute__((noinline)) void FoldBlocks(const SegmentProblem& problem, Scorer scorer,
                                          int64_t begin, int64_t end, KeyTable& table) {
  alignas(kCacheLine) typename Scorer::Bits taken[kTableBlock];
  auto to_beat = Scorer::kLowest;
  SlotBuffer buffer;
  for (int64_t first = begin; first < end; first += kTableBlock) {
    const int64_t count = Min(kTableBlock, end - first);
    const auto* data = ValuesOfElements(problem, first, count, taken);
    // Once a few segments all hold high values, most blocks end here, their ids unread.
    if (to_beat != Scorer::kLowest && count == kTableBlock && !AnyBeats(scorer, data, to_beat)) {
      continue;
    }
    const int32_t* slots = SlotsOfElements(problem, first, count, buffer);
    const TableBlock<Scorer> block(problem, scorer, table, first, data, slots);
    const int64_t runs_end = StartsWithRuns(slots, count) ? block.FoldRuns(count) : 0;
    // What is left after the last whole vector goes one element at a time.
    const int64_t vectors_end = count - (count - runs_end) % block.kStep;
    if (table.unfiltered_blocks > 0) {
      --table.unfiltered_blocks;
      block.FoldAll(runs_end, vectors_end);
    } else {
      const int64_t winners = block.FoldFiltered(runs_end, vectors_end);
      // On rising values the filter is wasted work, so it rests for a while.
      if (winners * kFilterSelectivity > count) {
        table.unfiltered_blocks = kBlocksBetweenFilterTrials;
      } else if (table.slots <= kMaxSlotsForSkipping && (winners > 0 || first == begin)) {
        to_beat = ScoreToBeat<Scorer>(table);
      }
    }
    for (int64_t i = vectors_end; i < count; ++i) block.FoldOne(i);
  }
}

void FoldIntoTable(const SegmentProblem& problem, int64_t begin, int64_t end, KeyTable& table) {
  VisitScorer(problem.ordering,
              [&](auto scorer) { FoldBlocks(problem, scorer, begin, end, table); });
}

void WriteTables(const SegmentProblem& problem, const KeyTable& first, int64_t count,
                 int64_t stride, int64_t begin, int64_t end) {
  VisitBits(problem.shape.value_bytes, [&]<class Bits>(Bits) {
    using Key = std::conditional_t<sizeof(Bits) == 8, WideKey, uint64_t>;
    Key* keys = static_cast<Key*>(first.keys);
    for (int64_t table = 1; table < count; ++table) {
      const Key* others = keys + table * stride / sizeof(Key);
      for (int64_t i = begin; i < end; ++i) Raise(keys[i], others[i]);
    }

    // A key holds an element's number. Dividing it in doubles is exact here, and vectorises.
    const int64_t width = problem.shape.width;
    const uint32_t none = problem.shape.Elements();
    const double reciprocal = 1.0 / static_cast<double>(width);
    const auto write_indices = [=](auto* indices) {
      for (int64_t i = begin; i < end; ++i) {
        const int32_t element = IndexOfKey(keys[i], none);
        indices[i] = width == 1 ? element : static_cast<int32_t>((element + 0.5) * reciprocal);
      }
    };
    if (problem.shape.has_indices) (problem.indices + first.first_slot).Visit(write_indices);
    if (problem.values == nullptr) return;
    if (problem.shape.has_take) {
      for (int64_t i = begin; i < end; ++i)
        problem.SetValue<Bits>(first.first_slot + i, 0, IndexOfKey(keys[i], none));
      return;
    }
    const Bits* data = static_cast<const Bits*>(problem.data);
    Bits* values = static_cast<Bits*>(problem.values) + first.first_slot;
    const Bits empty = problem.empty_value;
    for (int64_t i = begin; i < end; ++i) {
      const uint32_t element = IndexOfKey(keys[i], none);
      values[i] = *(element < none ? data + element : &empty);
    }
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(KeyTableLoops, .fold = FoldIntoTable, .write = WriteTables)

}  // namespace segops::cpu
