// Each thread sorts a part of the rows in memory of its own, and the parts are then interleaved.
// Sorting straight into one array is no faster on two cores than on one, since they keep taking
// cache lines from each other.
#include "cpu/grouping/groups.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>
#include <utility>

#include "cpu/grouping/row_ids.h"
#include "cpu/threads.h"

namespace segops::cpu {
namespace {

constexpr int64_t kIntsPerLine = kCacheLine / sizeof(int32_t);

// The memory of sorted rows. It holds a zero, where each segment ends, and the row numbers. A cache
// line of padding follows, because short segments are copied a whole line at a time.
struct Sorted {
  static int64_t Ints(int64_t segments, int64_t rows) {
    return RoundUp(segments + 2 + rows + kIntsPerLine, kIntsPerLine);
  }

  Sorted(int32_t* memory, int64_t segments) : ends(memory + 1), rows(ends + segments + 1) {}

  // `ends` has one extra element, for the rows that take no part.
  int32_t* ends;
  int32_t* rows;
};

void SortPart(const Grouping& grouping, Range rows, Sorted part) {
  const auto& loops = LoopsAt<RowIdLoops>();
  std::fill(part.ends - 1, part.rows, 0);
  ForEachRowBlock(loops, grouping, rows, [&](int64_t, int64_t count, int32_t* block) {
    for (int64_t i = 0; i < count; ++i) ++part.ends[block[i]];
  });
  int32_t start = 0;
  for (int32_t* end = part.ends; end < part.rows; ++end) start += std::exchange(*end, start);
  ForEachRowBlock(loops, grouping, rows, [&](int64_t first, int64_t count, int32_t* block) {
    // Stores that miss the cache wait for each other, whereas prefetches run in parallel. So the
    // first loop only works out each row's position, keeps it in `block` and prefetches that
    // address. The second loop does the stores.
    for (int64_t i = 0; i < count; ++i) {
      block[i] = part.ends[block[i]]++;
      __builtin_prefetch(part.rows + block[i], 1);
    }
    for (int64_t i = 0; i < count; ++i) part.rows[block[i]] = first + i;
  });
}

// Copies the rows of `segments` from all parts into `whole`, earlier parts first.
template <class PartAt>
void Interleave(PartAt part_at, int64_t parts, Range segments, Sorted whole) {
  int64_t position = 0, stop = 0;
  for (int64_t p = 0; p < parts; ++p) {
    position += part_at(p).ends[segments.begin - 1];
    stop += part_at(p).ends[segments.end - 1];
  }
  for (int64_t segment = segments.begin; segment < segments.end; ++segment) {
    for (int64_t p = 0; p < parts; ++p) {
      const Sorted part = part_at(p);
      const int64_t first = part.ends[segment - 1], count = part.ends[segment] - first;
      if (count <= kIntsPerLine && position + kIntsPerLine <= stop) {
        std::memcpy(whole.rows + position, part.rows + first,
                    kCacheLine);  // A fixed size needs no call.
      } else {
        std::copy_n(part.rows + first, count, whole.rows + position);
      }
      position += count;
    }
    whole.ends[segment] = position;
  }
}

}  // namespace

int64_t MaxCounterTables(const Grouping& grouping) {
  const int64_t paid_for = kCountersPerRow * grouping.rows / (grouping.segments + 1);
  return TableCount(paid_for, grouping.rows);
}

int64_t GroupsBytes(const Grouping& grouping) {
  if (grouping.has_offsets) return 0;
  return Sorted::Ints(grouping.segments, grouping.rows) * sizeof(int32_t);
}

int64_t RowSortScratchBytes(const Grouping& grouping) {
  if (grouping.has_offsets) return 0;
  const int64_t whole = Sorted::Ints(grouping.segments, grouping.rows);
  const int64_t parts = MaxCounterTables(grouping);
  // However many parts there are, each holds its share of the rows, rounded up to a line.
  const int64_t in_parts = grouping.rows + parts * Sorted::Ints(grouping.segments, kIntsPerLine);
  return IntsBytes(parts == 1 ? whole : whole + in_parts);
}

int64_t RowSortScratchBytesUpTo(int64_t rows, int64_t segments) {
  // This bounds the memory of all parts together. They hold a second copy of the rows, at most
  // kCountersPerRow counters for each, and some padding each.
  const int64_t parts = rows / kElementsPerThread;
  const int64_t in_parts =
      rows + rows * kCountersPerRow + parts * Sorted::Ints(0, 2 * kIntsPerLine);
  return IntsBytes(Sorted::Ints(segments, rows) + (parts > 1 ? in_parts : 0));
}

std::optional<Groups> GroupsIfInOrder(const Grouping& grouping, char* scratch, Threads threads) {
  const auto* const offsets = static_cast<const int32_t*>(grouping.offsets.data);
  if (grouping.has_offsets) return Groups{nullptr, offsets + 1};
  const auto segment_of = [&](int64_t row) {
    int32_t segment = 0;
    if (row >= 0) LoopsAt<RowIdLoops>().segments_of_rows(grouping, row, 1, &segment);
    return segment;
  };
  if (grouping.rows < kRowBlock) return std::nullopt;
  // A look at the last row of each part rules out most unsorted ids at once. If those rows are in
  // order, the parts also have disjoint ranges of segments, so threads never write the same end.
  const int64_t parts = Clamp(grouping.rows / kElementsPerThread, kChunksPerThread,
                              threads.count() * kChunksPerThread);
  for (int64_t part = 0, previous = 0; part < parts; ++part) {
    const int64_t last = segment_of(ShareOf(grouping.rows, part, parts).end - 1);
    if (std::exchange(previous, last) > last) return std::nullopt;
  }

  int32_t* const ends = Sorted(reinterpret_cast<int32_t*>(scratch), grouping.segments).ends;
  std::atomic<bool> is_in_order = true;
  threads.AtMost(grouping.rows / (kBytesPerThread / sizeof(int32_t)))
      .ForEach(parts, [&](int64_t part, int64_t) {
        const Range rows = ShareOf(grouping.rows, part, parts);
        const Range segments = {segment_of(rows.begin - 1), segment_of(rows.end - 1)};
        if (is_in_order && !LoopsAt<RowIdLoops>().find_ends(grouping, rows, segments, ends))
          is_in_order = false;
      });
  if (!is_in_order) return std::nullopt;
  ends[-1] = 0;
  std::fill(ends + segment_of(grouping.rows - 1), ends + grouping.segments, grouping.rows);
  return Groups{nullptr, ends};
}

Groups GroupRows(const Grouping& grouping, char* memory, Threads threads) {
  if (const auto groups = GroupsIfInOrder(grouping, memory, threads)) return *groups;
  int32_t* const scratch = reinterpret_cast<int32_t*>(memory);
  const int64_t rows = grouping.rows, segments = grouping.segments;
  const Sorted whole(scratch, segments);
  threads = threads.AtMost(MaxCounterTables(grouping));
  if (threads.count() == 1) {
    SortPart(grouping, {0, rows}, whole);
    return {whole.rows, whole.ends};
  }

  whole.ends[-1] = 0;
  const int64_t step = CeilDiv(rows, threads.count());
  int32_t* const first_part = scratch + Sorted::Ints(segments, rows);
  const auto part_at = [=, ints = Sorted::Ints(segments, step)](int64_t p) {
    return Sorted(first_part + p * ints, segments);
  };
  threads.ForEachRange(rows, step, [&](int64_t begin, int64_t end, int64_t) {
    SortPart(grouping, {begin, end}, part_at(begin / step));
  });
  threads.ForEachRange(segments, threads.ChunkOf(segments),
                       [&](int64_t begin, int64_t end, int64_t) {
                         Interleave(part_at, CeilDiv(rows, step), {begin, end}, whole);
                       });
  return {whole.rows, whole.ends};
}

int64_t BySourceScratchBytes(const Grouping& grouping) {
  return IntsBytes(grouping.rows + 1) + (grouping.has_take
                                             ? RowSortScratchBytes(WithSourcesAsIds(grouping))
                                             : IntsBytes(grouping.rows + 1));
}

BySource GroupBySource(const Grouping& grouping, char* scratch, Threads threads) {
  int32_t* const segments = reinterpret_cast<int32_t*>(scratch);
  scratch += IntsBytes(grouping.rows + 1);
  threads.AtMost(grouping.rows / kBytesPerThread)
      .ForEachRange(grouping.rows, kElementsPerThread, [&](int64_t begin, int64_t end, int64_t) {
        for (int64_t first = begin; first < end; first += kRowBlock) {
          LoopsAt<RowIdLoops>().segments_of_rows(grouping, first, Min(kRowBlock, end - first),
                                                 segments + first);
        }
      });

  Grouping transposed = WithSourcesAsIds(grouping);
  if (!grouping.has_take) {  // Each row is its own source, and so a group of one.
    int32_t* const offsets = reinterpret_cast<int32_t*>(scratch);
    std::iota(offsets, offsets + grouping.rows + 1, uint32_t{0});
    transposed.offsets = {offsets, false};
    transposed.has_offsets = true;
  }
  // Grouping before `take` is set saves checking it for each row. The loops that read the groups
  // drop the rows that take no part.
  const Groups groups = GroupRows(transposed, scratch, threads);
  transposed.take = {segments, false};
  transposed.has_take = true;
  transposed.data_rows = grouping.segments;
  return {transposed, groups, segments};
}

}  // namespace segops::cpu
