#include "cpu/grouping/row_ids.h"
#include "cpu/simd/bit_lists.h"

namespace segops::cpu {
namespace {

const int32_t* NarrowIds(const Grouping& grouping, int64_t first, int64_t count, int32_t* buffer) {
  if (!grouping.ids.is_64bit && !grouping.clip_ids) {
    return static_cast<const int32_t*>(grouping.ids.data) + first;
  }
  // With a local copy, the compiler knows that stores to `buffer` do not change the grouping.
  const Grouping local = grouping;
  local.ids.Visit([&](const auto* ids) {
    for (int64_t i = 0; i < count; ++i) buffer[i] = local.SegmentOf(ids[first + i]);
  });
  return buffer;
}

// How many of the `count` offsets are at most `row`.
SEGOPS_INLINE int64_t CountUpTo(int64_t row, const int32_t* offsets, int64_t count) {
  int64_t passed = 0;
  for (int64_t step = int64_t{1} << (63 - __builtin_clzll(count)); step > 0; step /= 2) {
    if (passed + step <= count && offsets[passed + step - 1] <= row) passed += step;
  }
  return passed;
}

// Writes `id` from `begin` up to `end`, and returns `end`. It writes at least one whole vector, and
// the next segment overwrites the excess, so short segments need no unpredictable branch.
template <class Lanes>
SEGOPS_INLINE int64_t WriteId(Lanes id, int32_t* ids, int64_t begin, int64_t end) {
  constexpr int64_t kStep = sizeof id / sizeof *ids;
  Store(ids + begin, id);
  if (__builtin_expect(end - begin <= kStep, true)) return end;
  SEGOPS_NO_UNROLL
  for (int64_t i = begin + kStep; i < end; i += kStep) Store(ids + i, id);
  return end;
}

// Turns offsets into an id for each row. Rows before the first segment get -1, and rows after the
// last get the number of segments. `ids` must have room for one vector more than `count`.
const int32_t* ExpandOffsets(const Grouping& grouping, int64_t first, int64_t count, int32_t* ids) {
  const int32_t* offsets = static_cast<const int32_t*>(grouping.offsets.data);
  const int64_t offset_count = grouping.segments + 1;
  int64_t next = CountUpTo(first, offsets, offset_count), begin = 0;
  Vector<uint32_t> id = Splat<uint32_t>(next - 1);
  for (; next < offset_count && offsets[next] < first + count; ++next, id += 1) {
    __builtin_prefetch(offsets + next + kPrefetchBytes / sizeof(int32_t));  // For the next search.
    begin = WriteId(id, ids, begin, offsets[next] - first);
  }
  WriteId(id, ids, begin, count);
  return ids;
}

template <class Lanes, bool kAreLengths, class Number>
void WriteIdsOfLists(const Grouping& grouping, const Number* given, int32_t* ids) {
  const int64_t entries = grouping.lists_to_expand;
  const int64_t rows = grouping.rows / entries, segments = grouping.segments / entries;
  Lanes id = {};
  for (int64_t entry = 0; entry < entries; ++entry, ids += rows) {
    int64_t row = kAreLengths ? 0 : WriteId(~Lanes{}, ids, 0, Clamp(*given++, 0, rows));
    // No length adds more than the rows, so `end` cannot overflow.
    for (int64_t s = 0, end = row; s < segments; ++s, ++given, id += 1) {
      end = kAreLengths ? end + Clamp(*given, 0, rows) : Max<int64_t>(end, *given);
      row = WriteId(id, ids, row, Min(end, rows));
    }
    WriteId(~Lanes{}, ids, row, rows);
  }
}

void ExpandLists(const Grouping& grouping, int32_t* ids) {
  grouping.offsets.Visit([&](const auto* given) {
    // Wide stores that overlap are slow, so very short segments take narrow ones.
    using Narrow = Vector<uint32_t, 4>;
    if (!grouping.are_lengths)
      return WriteIdsOfLists<Vector<uint32_t>, false>(grouping, given, ids);
    if (grouping.rows < 2 * grouping.segments)
      return WriteIdsOfLists<Narrow, true>(grouping, given, ids);
    WriteIdsOfLists<Vector<uint32_t>, true>(grouping, given, ids);
  });
}

void SegmentsOfRows(const Grouping& grouping, int64_t first, int64_t count, int32_t* segments) {
  int32_t buffer[kRowBlock + kLanes<int32_t>];
  const int32_t* ids =
      (grouping.has_offsets ? ExpandOffsets : NarrowIds)(grouping, first, count, buffer);
  const uint32_t dropped = grouping.segments;
  for (int64_t i = 0; i < count; ++i) segments[i] = Min<uint32_t>(ids[i], dropped);
  if (grouping.has_take) {
    (grouping.take + first).Visit([=, rows = grouping.data_rows]<class Index>(const Index* take) {
      using Unsigned = std::make_unsigned_t<Index>;
      for (int64_t i = 0; i < count; ++i) {
        segments[i] = Unsigned(take[i]) < Unsigned(rows) ? segments[i] : dropped;
      }
    });
  }
  if (!grouping.mask_per_row) return;
  const uint8_t* mask = grouping.mask + first;
  for (int64_t i = 0; i < count; ++i) segments[i] = mask[i] ? segments[i] : dropped;
}

const int32_t* IdsOfRows(const Grouping& grouping, int64_t first, int64_t count, int32_t* buffer) {
  if (!grouping.has_offsets && !grouping.has_take && !grouping.mask_per_row) {
    return NarrowIds(grouping, first, count, buffer);
  }
  SegmentsOfRows(grouping, first, count, buffer);
  return buffer;
}

void SourcesOfRows(const Grouping& grouping, int64_t first, int64_t count, int32_t* sources) {
  (grouping.take + first).Visit([=, rows = grouping.data_rows]<class Index>(const Index* take) {
    using Unsigned = std::make_unsigned_t<Index>;
    for (int64_t i = 0; i < count; ++i)
      sources[i] = Unsigned(take[i]) < Unsigned(rows) ? take[i] : 0;
  });
}

int64_t PickRows(const int32_t* ids, int64_t first, int64_t count, Range range,
                 int32_t* picked_rows, int32_t* picked_ids) {
  constexpr int kStep = kLanes<int32_t>, kLine = kCacheLine / sizeof *ids;
  // Moving the range to the lowest int32 lets one signed comparison test both of its ends.
  const uint32_t shift = INT32_MIN - range.begin;
  const int32_t limit = INT32_MIN + (range.end - range.begin);
  Vector<uint32_t> row = Splat<uint32_t>(first);
  int64_t i = 0, picked = 0;
  while (i + kLine <= count) {
    __builtin_prefetch(ids + i + kPrefetchBytes / sizeof *ids);
#pragma GCC unroll 4
    for (int step = 0; step < kLine / kStep; ++step, i += kStep, row += kStep) {
      const Vector<uint32_t> id = Load<uint32_t>(ids + i);
      const uint64_t choice = ToBits(Vector<int32_t>(id + shift) < limit);
      const Vector<uint32_t> lanes = NumbersOfLanes(choice);
      Store(picked_rows + picked, row + lanes);
      Store(picked_ids + picked, LanesAt(id, lanes));
      picked += CountOfLanes(choice);
    }
  }
  SEGOPS_NO_UNROLL
  for (; i < count; ++i) {
    picked_rows[picked] = first + i;
    picked_ids[picked] = ids[i];
    picked += range.Contains(ids[i]);
  }
  return picked;
}

bool FindEnds(const Grouping& grouping, Range rows, Range segments, int32_t* ends) {
  constexpr int kStep = kLanes<int32_t>;
  // The first entry is the segment of the row before the block, so that every row has a neighbour.
  int32_t block[1 + kRowBlock + kStep];
  block[0] = segments.begin;
  for (int64_t first = rows.begin; first < rows.end; first += kRowBlock) {
    const int64_t count = Min(kRowBlock, rows.end - first);
    SegmentsOfRows(grouping, first, count, block + 1);
    Fill(block + 1 + count, kStep, block[count]);
    for (int64_t i = 0; i < count; i += kStep) {
      uint64_t changes = ToBits(Load<int32_t>(block + i) != Load<int32_t>(block + i + 1));
      for (; changes != 0; changes &= changes - 1) {
        const int64_t at = i + __builtin_ctzll(changes);
        if (block[at + 1] < block[at] || block[at + 1] > segments.end) return false;
        SEGOPS_NO_UNROLL
        for (int32_t ended = block[at]; ended < block[at + 1]; ++ended) ends[ended] = first + at;
      }
    }
    block[0] = block[count];
  }
  return true;
}

}  // namespace

SEGOPS_DEFINE_LOOPS(RowIdLoops, .narrow_ids = NarrowIds, .segments_of_rows = SegmentsOfRows,
                    .ids_of_rows = IdsOfRows, .sources_of_rows = SourcesOfRows,
                    .expand_lists = ExpandLists, .pick_rows = PickRows, .find_ends = FindEnds)

}  // namespace segops::cpu
