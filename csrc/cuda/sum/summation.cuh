// A thread adds up a few columns of one segment in registers, and writes their sums once. For
// narrow rows, a team of lanes takes the rows in turn and then adds up its lanes' sums.
//
// Long segments are shared between threads through levels of partial sums. The items of level 0 are
// the rows. Each level is cut into chunks without regard to segments, and each chunk gives one item
// of the next level. That item belongs to the segment of the chunk's first item, and is the sum of
// that segment's items in the chunk. A segment with more items than a chunk is called long on that
// level. It adds only those before its first cut, and finds the rest on the next level.
//
// One launch fills each level, and a last one sums the segments. The order of all additions thus
// follows from the shapes and the offsets, and no atomics are needed.
#pragma once

#include "cuda/grouping/groups.cuh"
#include "cuda/pack.cuh"
#include "ffi/call.h"

namespace segops::cuda {
namespace {

// The next numbers fix the order of a sum's additions, so changing one changes the last bits of
// results. None may depend on the GPU.

// A chunk is this many rows, or partial sums of the level below. Even 2^31 rows then need only four
// levels of partial sums, so a thread adds up at most 520 numbers for one result.
constexpr uint32_t kItemsPerChunk = Tuned(128, 4);

// Lanes share a segment's narrow rows until together they read about this many neighbouring bytes,
// which is two sectors of memory.
constexpr int64_t kBytesPerTeam = 64;

// A lane costs as much to start as several rows do to add. So a team gets no more lanes than leave
// each of them this many rows on average.
constexpr int64_t kMinItemsPerLane = 2;

// What a row adds to kColumns neighbouring columns of a sum. Each problem defines its own. Loading
// is separate from adding, so that the loads of several rows can be in flight together.
template <class Problem, class Bits, int kColumns>
class Terms;

// The number of chunks that start before `item`.
SEGOPS_INLINE uint32_t ChunksBefore(uint32_t item) {
  return (item + kItemsPerChunk - 1) / kItemsPerChunk;
}

// A segment's items on one level.
struct Items {
  int level;
  uint32_t begin, end;

  SEGOPS_INLINE bool IsLong() const { return end - begin > kItemsPerChunk; }

  // The end of those that the segment adds itself.
  SEGOPS_INLINE uint32_t OwnEnd() const {
    return IsLong() ? ChunksBefore(begin) * kItemsPerChunk : end;
  }

  // The partial sums that stand for all others.
  SEGOPS_INLINE Items Rest() const {
    return IsLong() ? Items{level + 1, ChunksBefore(begin), ChunksBefore(end)} : Items{};
  }
};

// The size of a team, which is a power of two. It must not depend on how the arrays are aligned.
int LanesFor(int64_t row_bytes, int64_t mean_items) {
  const int64_t most = Min(kBytesPerTeam / row_bytes, mean_items / kMinItemsPerLane);
  int lanes = 1;
  while (2 * lanes <= Min<int64_t>(most, kWarpSize)) lanes *= 2;
  return lanes;
}

struct Level {
  uint32_t items;  // Of each entry.
  void* sums;      // [batch, items, width]
};

struct Layout {
  template <class Problem>
  Layout(Scratch& scratch, const Batch<Problem>& batch) : offsets(scratch, GroupingsOf(batch)) {
    const int64_t row_bytes = batch.first.width * SumBytesOf(batch.first.data_type);
    const Items rows = {0, 0, static_cast<uint32_t>(batch.first.grouping.rows)};
    for (Items all = rows.Rest(); all.end > 0; all = all.Rest()) {
      levels[all.level] = {all.end, scratch.Take<char>(batch.size * all.end * row_bytes)};
      top_level = all.level;
    }
  }

  CleanOffsets offsets;
  int top_level = 0;
  Level levels[Tuned(5, 16)] = {};  // Enough for 2^31 rows. Level 0 is the data, and is not here.
};

// What one launch computes.
struct Step {
  int level;  // The level that it fills, or 0 if it sums the segments.
  Level output;
  int64_t rows_per_item;  // Of the level that it fills.
  int lanes;
};

// Each thread takes kColumns columns.
template <class Problem, class Bits, int kColumns>
struct Summation {
  using Number = NumberOf<Bits>;
  using Sums = Number[kColumns];

  Batch<Problem> batch;
  Layout layout;
  Step step;

  SEGOPS_INLINE int64_t Threads() const {
    return batch.size * step.output.items * (batch.first.width / kColumns) * step.lanes;
  }

  // A block holds whole teams, so this is the same in every round of a thread.
  SEGOPS_DEVICE uint32_t LaneInTeam() const { return threadIdx.x & (step.lanes - 1); }

  SEGOPS_DEVICE void AddRows(Sums& sums, const Problem& problem, Items items,
                             uint32_t column) const {
    using RowTerms = Terms<Problem, Bits, kColumns>;
    constexpr int kRows = RowTerms::kRowsAtOnce;
    const RowTerms terms(problem, column);
    const Grouping& grouping = problem.grouping;
    const uint32_t width = problem.width, begin = items.begin, end = items.OwnEnd();
    SEGOPS_NO_UNROLL
    for (uint32_t first = begin + LaneInTeam(); first < end; first += kRows * step.lanes) {
      // A branch for each row would make each load of `take` wait for the one before. So places
      // past the end look up the last row again, and are dropped afterwards.
      uint32_t rows[kRows];
      int32_t sources[kRows];
      for (int r = 0; r < kRows; ++r) sources[r] = rows[r] = Min(first + r * step.lanes, end - 1);
      if (grouping.has_take) {
        // Inside Visit the compiler knows the type of `take`, and so starts all loads together.
        grouping.take.Visit([&](auto*) {
          for (int r = 0; r < kRows; ++r) sources[r] = grouping.SourceOf(rows[r]);
        });
      }
      if (grouping.mask != nullptr) {
        for (int r = 0; r < kRows; ++r) sources[r] = grouping.mask[rows[r]] ? sources[r] : -1;
      }
      typename RowTerms::Row loaded[kRows];
      for (int r = 0; r < kRows; ++r) {
        const uint32_t row = first + r * step.lanes;
        if (row >= end) sources[r] = -1;
        if (sources[r] < 0) continue;
        loaded[r] = terms.Load(row, uint64_t{width} * static_cast<uint32_t>(sources[r]) + column);
      }
      for (int r = 0; r < kRows; ++r) {
        if (sources[r] >= 0) terms.Add(loaded[r], sums);
      }
    }
  }

  SEGOPS_DEVICE void AddPartials(Sums& sums, int64_t entry, Items items, uint32_t column) const {
    const Level& level = layout.levels[items.level];
    const Number* const own =
        static_cast<Number*>(level.sums) + (entry * level.items * batch.first.width + column);
    const uint32_t width = batch.first.width, begin = items.begin, end = items.OwnEnd();
    SEGOPS_NO_UNROLL
    for (uint32_t first = begin + LaneInTeam(); first < end; first += kRowsInFlight * step.lanes) {
      Pack<Number, kColumns> partials[kRowsInFlight] = {};
      for (int r = 0; r < kRowsInFlight; ++r) {
        const uint32_t item = first + r * step.lanes;
        if (item < end) partials[r] = LoadPack<kColumns>(own + uint64_t{width} * item);
      }
      for (int r = 0; r < kRowsInFlight; ++r) {
        for (int c = 0; c < kColumns; ++c) sums[c] += partials[r].items[c];
      }
    }
  }

  // Adds this lane's share of one item of the step. Returns false for a partial sum that no segment
  // needs.
  SEGOPS_DEVICE bool AddItem(Sums& sums, int64_t entry, uint32_t item, uint32_t column) const {
    const int32_t segment =
        step.level == 0 ? item : layout.offsets.SegmentOf(entry, item * step.rows_per_item);
    if (segment < 0) return false;
    const int32_t* const borders = layout.offsets.Of(entry) + segment;
    Items items = {0, static_cast<uint32_t>(borders[0]), static_cast<uint32_t>(borders[1])};
    if (step.level > 0) {
      SEGOPS_NO_UNROLL
      for (int level = 1; level < step.level; ++level) items = items.Rest();
      if (!items.IsLong()) return false;
      items.begin = item * kItemsPerChunk;
      items.end = Min(items.end, items.begin + kItemsPerChunk);
    }

    if (items.level == 0) {
      AddRows(sums, batch[entry], items, column);
      items = items.Rest();
    }
    SEGOPS_NO_UNROLL
    for (; items.end > 0; items = items.Rest()) AddPartials(sums, entry, items, column);
    return true;
  }
};

// Four blocks per multiprocessor leave a thread 64 registers, and three leave it 80. Narrower
// values have more sums per pack than float32 has, and float64 has wider weights.
template <class Problem, class Bits, int kColumns>
__global__ void __launch_bounds__(kBlockThreads, sizeof(Bits) == 4 ? 4 : 3)
    SumItems(const __grid_constant__ Summation<Problem, Bits, kColumns> call) {
  using Number = NumberOf<Bits>;
  const int lanes = call.step.lanes;
  for (int64_t thread = GridThread(); thread - Lane() < call.Threads(); thread += GridThreads()) {
    Number sums[kColumns] = {};
    const int64_t team = thread >> (__ffs(lanes) - 1);
    bool is_needed = false;
    if (thread < call.Threads()) {
      const auto [batch_item, pack] = Divide(team, call.batch.first.width / kColumns);
      const auto [entry, item] = Divide(batch_item, call.step.output.items);
      is_needed = call.AddItem(sums, entry, item, pack * kColumns);
    }
    SEGOPS_NO_UNROLL
    for (int distance = 1; distance < lanes; distance *= 2) {
      for (Number& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, distance);
    }
    if (is_needed && call.LaneInTeam() == 0) {
      StorePack(static_cast<Number*>(call.step.output.sums) + team * kColumns, sums);
    }
  }
}

template <class Problem, class Bits, int kColumns>
void LaunchSteps(const Batch<Problem>& batch, const Layout& layout, void* sums,
                 cudaStream_t stream) {
  const Grouping& grouping = batch.first.grouping;
  const auto launch = [&](int level, Level output, int64_t rows_per_item, int64_t mean_items) {
    const int lanes = LanesFor(batch.first.width * sizeof(Bits), mean_items);
    const Summation<Problem, Bits, kColumns> call = {
        batch, layout, {level, output, rows_per_item, lanes}};
    Launch<SumItems<Problem, Bits, kColumns>>(stream, GridOf(call.Threads()), call);
  };
  int64_t rows_per_item = 1;
  for (int level = 1; level <= layout.top_level; ++level) {
    rows_per_item *= kItemsPerChunk;
    launch(level, layout.levels[level], rows_per_item, kItemsPerChunk);
  }
  const Level results = {static_cast<uint32_t>(grouping.segments), sums};
  launch(0, results, 0, grouping.rows / grouping.segments);
}

template <class Bits, class Problem>
void SumAs(const Batch<Problem>& batch, void* sums, void* memory, cudaStream_t stream) {
  const Problem& first = batch.first;
  if (batch.size * first.grouping.segments * first.width == 0) return;
  Scratch scratch(memory);
  const Layout layout(scratch, batch);
  layout.offsets.Fill(GroupingsOf(batch), stream);
  constexpr int kColumns = kWidestLoadBytes / sizeof(Bits);
  const bool has_packs = Terms<Problem, Bits, kColumns>::CanLoad(first) &&
                         IsPackAligned<kColumns>(static_cast<const NumberOf<Bits>*>(sums));
  has_packs ? LaunchSteps<Problem, Bits, kColumns>(batch, layout, sums, stream)
            : LaunchSteps<Problem, Bits, 1>(batch, layout, sums, stream);
}

// The kernels count columns in 32 bits.
template <class Problem>
int64_t BytesOrDeclined(const Batch<Problem>& batch) {
  const Problem& first = batch.first;
  const bool can_run = first.grouping.has_offsets && first.data_type.kind == Kind::kFloat &&
                       first.width <= kMaxInt32;
  return can_run ? BytesOf<Layout>(batch) : kDeclined;
}

}  // namespace
}  // namespace segops::cuda
