// Folds elements into a table of keys, a block at a time. A block takes the cheapest route that
// its data allows:
//
//   skipped    With few slots, none of its values beats the worst slot's best.
//   by runs    Its ids come in long runs, which are reduced in registers.
//   filtered   Few values beat their slot's best. Vectors find those, and only they are folded.
//   whole      Otherwise every element updates the table.

#include "cpu/extremum/key_table_block.h"
#include "cpu/grouping/ranges.h"
#include "cpu/grouping/row_ids.h"
#include "cpu/simd/offset_divider.h"
#include "cpu/simd/scores.h"

namespace segops::cpu {
namespace {

struct SlotBuffer {
  // Rows are written as whole vectors, which may start before a block and end after it.
  static constexpr int64_t kMargin = RoundUp(kMinGroupedWidth, kLanes<int32_t>);
  alignas(kCacheLine) int32_t slots[kMargin + kRowBlock + kMargin];
  alignas(kCacheLine) int32_t segments[kRowBlock];
};

// The table slot, segment * width + column, of each of `count` elements.
const int32_t* SlotsOfElements(const ExtremumProblem& problem, int64_t first, int64_t count,
                               SlotBuffer& buffer) {
  const uint32_t width = problem.width, segments = problem.grouping.segments;
  const RowIdLoops& id_loops = OwnLoops<RowIdLoops>();
  if (width == 1 && (problem.grouping.has_offsets || problem.grouping.has_take)) {
    // The block applies the mask itself. Dropping masked rows here would break up runs of equal
    // ids.
    Grouping unmasked = problem.grouping;
    unmasked.mask_per_row = false;
    id_loops.segments_of_rows(unmasked, first, count, buffer.segments);
    return buffer.segments;
  }
  if (width == 1) return id_loops.narrow_ids(problem.grouping, first, count, buffer.segments);

  int32_t* slots = buffer.slots + SlotBuffer::kMargin;
  const uint32_t first_column = first % width;
  if (problem.grouping.ids_per_element) {
    const int32_t* ids = id_loops.narrow_ids(problem.grouping, first, count, buffer.segments);
    const OffsetDivider rows(first_column, width);
    for (int32_t i = 0; i < static_cast<int32_t>(count); ++i) {
      const uint32_t column = first_column + i - rows.Quotient(i) * width;
      slots[i] = Min<uint32_t>(ids[i], segments) * width + column;
    }
    return slots;
  }
  const int64_t rows = CeilDiv(first_column + count, width);
  id_loops.segments_of_rows(problem.grouping, first / width, rows, buffer.segments);
  int32_t* row_slots = slots - first_column;
  for (int64_t row = 0; row < rows; ++row, row_slots += width) {
    const uint32_t slot = buffer.segments[row] * width;
    for (uint32_t column = 0; column < SlotBuffer::kMargin; column += kLanes<uint32_t>) {
      Store(row_slots + column, Iota<uint32_t>() + (slot + column));
    }
  }
  return slots;
}

// Returns `count` elements from `first` on. With `take` they are gathered into `buffer`, and the
// width is 1.
template <class Bits>
__attribute__((noinline)) const Bits* ValuesOfElements(const ExtremumProblem& problem,
                                                       int64_t first, int64_t count, Bits* buffer) {
  const Bits* data = static_cast<const Bits*>(problem.data);
  if (!problem.grouping.has_take) return data + first;
  int32_t sources[kRowBlock];
  OwnLoops<RowIdLoops>().sources_of_rows(problem.grouping, first, count, sources);
  for (int64_t i = 0; i < count; ++i) buffer[i] = data[sources[i]];
  return buffer;
}

template <class Bits>
struct ElementList {
  alignas(kCacheLine) Bits values[kRowBlock];
  alignas(kCacheLine) int32_t slots[kRowBlock], numbers[kRowBlock];
};

// Lists the next of the `unread` elements that belong to a table for only some of the segments.
template <class Bits>
__attribute__((noinline)) Elements<Bits> ListElements(const ExtremumProblem& problem, Range& unread,
                                                      const KeyTable& table,
                                                      ElementList<Bits>& list) {
  const Grouping& grouping = problem.grouping;
  const Bits* const data = static_cast<const Bits*>(problem.data);
  SlotBuffer buffer;
  const auto slots_of = [&](int64_t first, int64_t length) {
    return SlotsOfElements(problem, first, length, buffer);
  };
  // Reading the values after each step lets them arrive from memory together with the ids.
  const auto keep_values = [&](int64_t, Range places) {
    const auto copy = [&](auto source_of) {
      for (int64_t i = places.begin; i < places.end; ++i)
        list.values[i] = *source_of(list.numbers[i]);
    };
    if (grouping.has_take) return copy([&](int64_t row) { return data + grouping.take.Get(row); });
    copy([&](int64_t number) {
      __builtin_prefetch(data + number + kPrefetchBytes / sizeof(Bits));
      return data + number;
    });
  };
  const Range own = {table.first_slot, table.first_slot + table.slots};
  const int64_t count =
      ListRowsOfRange(unread, own, list.numbers, list.slots, slots_of, keep_values);
  for (int64_t i = 0; grouping.mask_per_element && i < count; ++i) {
    list.slots[i] = grouping.mask[list.numbers[i]] ? list.slots[i] : -1;
  }
  return {count, list.values, list.slots, nullptr, list.numbers, 0};
}

// The lowest of all slots' best scores. An element that does not beat it cannot win any slot.
template <class Scorer>
SEGOPS_INLINE auto ScoreToBeat(const KeyTable& table) {
  const auto* keys = static_cast<const KeyFor<Scorer>*>(table.keys);
  auto worst = Scorer::kHighest;
  for (int64_t i = 0; i < table.slots; ++i) worst = Min(worst, ScoreOf(keys[i]));
  return worst;
}

SEGOPS_INLINE bool StartsWithRuns(const int32_t* slots, int64_t count) {
  constexpr int64_t kLength = kRunsToJudgeBy * kMinRunLength;
  if (count <= kLength) return false;
  int32_t changes = 0;
  for (int64_t i = 0; i < kLength; ++i) changes += slots[i] != slots[i + 1];
  return changes <= kRunsToJudgeBy;
}

template <class Scorer>
__attribute__((noinline)) void FoldBlocks(const ExtremumProblem& problem, Scorer scorer,
                                          int64_t begin, int64_t end, int64_t seen,
                                          const KeyTable& table) {
  if (seen == 0) {
    auto* keys = static_cast<KeyFor<Scorer>*>(table.keys);
    std::memset(keys, 0, table.slots * sizeof *keys);
    keys[table.slots] = ~KeyFor<Scorer>{0};
  }
  // Offsets have already narrowed the rows down to those of the table's segments.
  const bool lists = table.slots < problem.Slots() && !problem.grouping.has_offsets;
  // Against an empty table the filter would let every element through, so it starts only once the
  // table has seen enough elements.
  const int64_t warm_up = table.slots * kFilterSelectivity;
  int64_t unfiltered = warm_up - (lists ? seen * table.slots / problem.Slots() : seen);
  if (!KeyTableFilters(problem)) unfiltered = INT64_MAX;
  bool has_bounds = false;

  ElementList<typename Scorer::Bits> list;
  auto to_beat = Scorer::kLowest;
  SlotBuffer buffer;
  for (Range unread = {begin, end}; unread.begin < end;) {
    const int64_t first = unread.begin;
    Elements<typename Scorer::Bits> elements;
    if (lists) {
      elements = ListElements(problem, unread, table, list);
    } else {
      const int64_t length = Min(kRowBlock, end - first);
      unread.begin += length;
      const auto* data = ValuesOfElements(problem, first, length, list.values);
      // If there are few slots and all hold high values, most blocks are skipped here without
      // reading their ids.
      if (to_beat != Scorer::kLowest && length == kRowBlock && !AnyBeats(scorer, data, to_beat)) {
        continue;
      }
      const uint8_t* mask =
          problem.grouping.mask_per_element ? problem.grouping.mask + first : nullptr;
      elements = {length, data,    SlotsOfElements(problem, first, length, buffer),
                  mask,   nullptr, first};
    }
    const int64_t count = elements.count;
    const TableBlock<Scorer> block(scorer, table, elements);
    const int64_t runs_end = StartsWithRuns(elements.slots, count) ? block.FoldRuns(count) : 0;
    // The filter takes whole words of 64 elements, and FoldAll takes whole vectors.
    const int64_t filter_end = unfiltered > 0 ? runs_end : count - (count - runs_end) % 64;
    const int64_t vectors_end = count - (count - runs_end) % block.kStep;
    if (unfiltered > 0) {
      unfiltered -= count;
    } else {
      if (!has_bounds && runs_end < filter_end) {
        block.RefreshBounds();
        has_bounds = true;
      }
      const int64_t winners = block.FoldFiltered(runs_end, filter_end);
      // If the filter lets too much through, as it does on rising values, it is wasted work. It is
      // then switched off for some blocks.
      if (winners * kMinFilterSelectivity > count) {
        unfiltered = Max(warm_up, kBlocksBetweenFilterTrials * kRowBlock);
        has_bounds = false;
      } else if (table.slots <= kMaxSlotsForSkipping && (winners > 0 || first == begin)) {
        to_beat = ScoreToBeat<Scorer>(table);
      }
    }
    block.FoldAll(filter_end, vectors_end);
    for (int64_t i = vectors_end; i < count; ++i) block.FoldOne(i);
  }
}

void Fold(const ExtremumProblem& problem, Range rows, int64_t rows_seen, Table table) {
  const int64_t width = problem.width;
  VisitScorer(problem.ordering, [&](auto scorer) {
    FoldBlocks(problem, scorer, rows.begin * width, rows.end * width, rows_seen * width,
               {table, width});
  });
}

// Returns the keys of `table`, from those of `segment` on.
template <class Bits>
SEGOPS_INLINE auto* KeysFrom(int64_t segment, Table table, int64_t width) {
  return reinterpret_cast<KeyFor<Scorer<Bits, false>>*>(table.memory) +
         (segment - table.segments.begin) * width;
}

void Merge(const ExtremumProblem& problem, Range segments, Table first, Table later) {
  const int64_t width = problem.width, count = (segments.end - segments.begin) * width;
  VisitBits(problem.ValueBytes(), [&]<class Bits>(Bits) {
    auto* keys = KeysFrom<Bits>(segments.begin, first, width);
    const auto* others = KeysFrom<Bits>(segments.begin, later, width);
    for (int64_t i = 0; i < count; ++i) Raise(keys[i], others[i]);
  });
}

void Write(const ExtremumProblem& problem, Range segments, Table table) {
  const int64_t width = problem.width, count = (segments.end - segments.begin) * width;
  const int64_t first_slot = segments.begin * width;
  const uint32_t none = problem.Elements();
  VisitBits(problem.ValueBytes(), [&]<class Bits>(Bits) {
    const auto* keys = KeysFrom<Bits>(segments.begin, table, width);
    // A key holds an element's number, which must be divided by the width to give a row. Doing that
    // in doubles is exact for 31-bit numbers, and unlike an integer division it vectorises.
    const double reciprocal = 1.0 / static_cast<double>(width);
    const auto write_indices = [=](auto* indices) {
      for (int64_t i = 0; i < count; ++i) {
        const int32_t element = IndexOfKey(keys[i], none);
        indices[i] = width == 1 ? element : static_cast<int32_t>((element + 0.5) * reciprocal);
      }
    };
    if (problem.has_indices) (problem.indices + first_slot).Visit(write_indices);
    if (problem.values == nullptr) return;
    if (problem.grouping.has_take) {
      for (int64_t i = 0; i < count; ++i)
        problem.SetValue<Bits>(first_slot + i, 0, IndexOfKey(keys[i], none));
      return;
    }
    const Bits* data = static_cast<const Bits*>(problem.data);
    Bits* values = static_cast<Bits*>(problem.values) + first_slot;
    const Bits empty = problem.empty_value;
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t element = IndexOfKey(keys[i], none);
      // A branch would often be mispredicted where many segments are empty.
      const Bits value = data[Min(element, none - 1)], is_empty = -Bits{element >= none};
      values[i] = value ^ ((value ^ empty) & is_empty);
    }
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(KeyTableLoops, {Fold, Merge, Write})

}  // namespace segops::cpu
