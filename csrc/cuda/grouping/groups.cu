// Cleans offsets, and groups rows by their ids.
#include "cuda/grouping/groups.cuh"
#include "ffi/call.h"

namespace segops::cuda {
namespace {

// A block processes this many offsets in about the time that a second launch would take, so shorter
// spans do not pay.
constexpr int64_t kMinOffsetsPerSpan = Tuned(1024, 70);

SEGOPS_DEVICE int32_t ClampedOffset(const Grouping& grouping, int64_t i) {
  return static_cast<int32_t>(Clamp(grouping.offsets.Get(i), 0, grouping.rows));
}

SEGOPS_KERNEL FindSpanMaxima(const __grid_constant__ Batch<Grouping> batch, CleanOffsets clean) {
  for (int64_t block = blockIdx.x; block < clean.lists * clean.spans.count; block += gridDim.x) {
    const auto [list, span] = Divide(block, clean.spans.count);
    const Grouping grouping = batch[list];
    const auto [begin, end] = clean.spans[span];
    int32_t highest = 0;
    for (int64_t i = begin + threadIdx.x; i < end; i += kBlockThreads) {
      highest = Max(highest, ClampedOffset(grouping, i));
    }
    highest = ScanBlock<Maximum>(highest).total;
    if (threadIdx.x == 0) clean.span_maxima[block] = highest;
  }
}

SEGOPS_KERNEL WriteRunningMaxima(const __grid_constant__ Batch<Grouping> batch,
                                 CleanOffsets clean) {
  for (int64_t block = blockIdx.x; block < clean.lists * clean.spans.count; block += gridDim.x) {
    const auto [list, span] = Divide(block, clean.spans.count);
    const Grouping grouping = batch[list];
    int32_t* const maxima = clean.offsets + list * (clean.segments + 1);
    int32_t highest = CombineTotals<Maximum>(clean.span_maxima + list * clean.spans.count, span);
    const auto [begin, end] = clean.spans[span];
    for (int64_t i = begin + threadIdx.x; i - threadIdx.x < end; i += kBlockThreads) {
      const int32_t own = i < end ? ClampedOffset(grouping, i) : 0;
      const Scan<int32_t> scan = ScanBlock<Maximum>(own);
      if (i < end) maxima[i] = Max(highest, Max(scan.before, own));
      highest = Max(highest, scan.total);
    }
  }
}

int64_t CountOffsetLists(const Batch<Grouping>& batch) {
  Require(!batch.first.are_lengths && batch.first.lists_to_expand == 0,
          "the CUDA kernels take neither lengths nor joined entries");
  if (!batch.first.has_offsets) return 0;
  return batch.IsShared(Grouping::kOffsets) ? Min<int64_t>(batch.size, 1) : batch.size;
}

}  // namespace

CleanOffsets::CleanOffsets(Scratch& scratch, const Batch<Grouping>& batch)
    : segments(batch.first.segments),
      lists(CountOffsetLists(batch)),
      spans(segments + 1, kMinOffsetsPerSpan),
      span_maxima(scratch.Take<int32_t>(lists * spans.count)),
      offsets(scratch.Take<int32_t>(lists * (segments + 1))) {}

void CleanOffsets::Fill(const Batch<Grouping>& batch, cudaStream_t stream) const {
  const Grid grid = {lists * spans.count};
  if (spans.count > 1) Launch<FindSpanMaxima>(stream, grid, batch, *this);
  Launch<WriteRunningMaxima>(stream, grid, batch, *this);
}

namespace {

// Groups rows by their ids in three launches: count each segment's rows, allot each segment a range
// of the list, and fill the ranges.

SEGOPS_DEVICE Member MemberOf(const Grouping& grouping, int64_t row) {
  const bool is_kept = grouping.mask == nullptr || grouping.mask[row];
  return {static_cast<int32_t>(row), is_kept ? static_cast<int32_t>(grouping.SourceOf(row)) : -1};
}

struct ListedRow {
  int64_t list;
  int32_t segment;  // -1 for a row that takes no part.
  Member member;
};

// `i` counts through the rows of all lists.
SEGOPS_DEVICE ListedRow RowAt(const Batch<Grouping>& batch, int64_t i) {
  const auto [list, row] = Divide(i, batch.first.rows);
  const Grouping grouping = batch[list];
  const int32_t segment = grouping.SegmentOf(grouping.ids.Get(row));
  const Member member = MemberOf(grouping, row);
  return {list, member.source < 0 ? -1 : segment, member};
}

// Lanes with the same segment share one atomic add. Otherwise many lanes would queue on one address
// if the ids were sorted, or if one segment had many of the rows.
SEGOPS_KERNEL CountRows(const __grid_constant__ Batch<Grouping> batch, Groups groups) {
  const int64_t rows = groups.lists * groups.rows;
  for (int64_t i = GridThread(); i - Lane() < rows; i += GridThreads()) {
    const ListedRow row = i < rows ? RowAt(batch, i) : ListedRow{0, -1, {}};
    const int64_t counter = row.segment < 0 ? -1 : row.list * groups.segments + row.segment;
    const unsigned peers = __match_any_sync(kAllLanes, counter);
    const int leader = __ffs(peers) - 1;
    int32_t first = 0;
    if (counter >= 0 && Lane() == leader) first = atomicAdd(groups.counts + counter, __popc(peers));
    first = __shfl_sync(kAllLanes, first, leader);
    if (counter >= 0) groups.places[i] = first + __popc(peers & ((1u << Lane()) - 1));
  }
}

// The segments' ranges may lie in any order in the list. So each block reserves room for its
// segments with one atomic add, and no scan over all counts is needed.
SEGOPS_KERNEL AllotRanges(Groups groups) {
  __shared__ int32_t block_start;
  const int64_t tiles = CeilDiv(groups.segments, kBlockThreads);
  for (int64_t block = blockIdx.x; block < groups.lists * tiles; block += gridDim.x) {
    const auto [list, tile] = Divide(block, tiles);
    const int64_t segment = tile * kBlockThreads + threadIdx.x;
    const int64_t i = list * groups.segments + segment;
    const Scan<int32_t> scan = ScanBlock<Sum>(segment < groups.segments ? groups.counts[i] : 0);
    if (threadIdx.x == 0) block_start = atomicAdd(groups.totals + list, scan.total);
    __syncthreads();
    if (segment < groups.segments) groups.starts[i] = block_start + scan.before;
  }
}

SEGOPS_KERNEL FillRanges(const __grid_constant__ Batch<Grouping> batch, Groups groups) {
  for (int64_t i = GridThread(); i < groups.lists * groups.rows; i += GridThreads()) {
    const auto [list, segment, member] = RowAt(batch, i);
    if (segment < 0) continue;
    const int32_t position = groups.starts[list * groups.segments + segment] + groups.places[i];
    groups.members[list * groups.rows + position] = member;
  }
}

// Builds the list for calls with offsets. `take` and the mask are applied here, so that the
// reduction need not test both for every row.
SEGOPS_KERNEL ListRowsInOrder(const __grid_constant__ Batch<Grouping> batch, Groups groups) {
  for (int64_t i = GridThread(); i < groups.lists * groups.rows; i += GridThreads()) {
    const auto [list, row] = Divide(i, groups.rows);
    groups.members[i] = MemberOf(batch[list], row);
  }
}

int64_t CountLists(const Batch<Grouping>& batch) {
  if (batch.first.has_offsets && !batch.first.has_take && !batch.first.HasMask()) return 0;
  bool is_shared = true;
  for (int array = 0; array < Grouping::kNumArrays; ++array) is_shared &= batch.IsShared(array);
  return is_shared ? Min<int64_t>(batch.size, 1) : batch.size;
}

}  // namespace

Groups::Groups(Scratch& scratch, const Batch<Grouping>& batch)
    : has_offsets(batch.first.has_offsets),
      rows(batch.first.rows),
      segments(batch.first.segments),
      lists(CountLists(batch)),
      totals(scratch.TakeCleared<int32_t>(has_offsets ? 0 : lists)),
      counts(scratch.TakeCleared<int32_t>(has_offsets ? 0 : lists * segments)),
      starts(scratch.Take<int32_t>(has_offsets ? 0 : lists * segments)),
      places(scratch.Take<int32_t>(has_offsets ? 0 : lists * rows)),
      members(scratch.Take<Member>(lists * rows)),
      offsets(scratch, batch) {}

void Groups::Fill(const Batch<Grouping>& batch, cudaStream_t stream) const {
  if (has_offsets) {
    offsets.Fill(batch, stream);
    return Launch<ListRowsInOrder>(stream, GridOf(lists * rows), batch, *this);
  }
  Launch<CountRows>(stream, GridOf(lists * rows), batch, *this);
  Launch<AllotRanges>(stream, {lists * CeilDiv(segments, kBlockThreads)}, *this);
  Launch<FillRanges>(stream, GridOf(lists * rows), batch, *this);
}

}  // namespace segops::cuda
