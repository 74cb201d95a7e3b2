// Finds the best k rows of each segment in three steps.
//
// Bound: a segment's rows are dealt into k buckets. The winners of those are k different rows, so
// the segment's k-th best is no worse than the worst of them.
// Filter: the few rows that reach that bound are put on the segment's list.
// Select: k lanes pick the best k of the list.
//
// A list has a fixed length. Rows that find it full go to an overflow, which keeps the best k of
// them, so the result is right for any data.
#include "cuda/extremum/keys.cuh"
#include "cuda/extremum/strategies.h"
#include "cuda/kernels.h"

namespace segops::cuda {
namespace {

// Each of a segment's k places is held by one lane of a warp, so a larger k is left to XLA's sort.
constexpr int64_t kMaxPlaces = kWarpSize;

// Whatever the values, an average of k * (1 + 1/2 + ... + 1/k) rows of a segment reach its bound,
// which is at most 4.1 * k. With lists of about twice that length, fewer than one segment in 50
// overflows.
constexpr int64_t kListKeysPerPlace = Tuned(8, 1);

// The bound can be computed from a sample of a quarter of the rows. That saves reading, but lets
// four times as many rows through the filter. It pays if segments are so long that even then at
// most one row in 16 gets through.
constexpr int kSampleStep = 4;
constexpr int64_t kMinRowsPerPlaceToSample = Tuned(256, 8);

// The segments of all entries are numbered in one sequence.
struct Lists {
  Lists(Scratch& scratch, const TopKBatch& batch)
      : k(static_cast<int>(batch.k)),
        segments(batch.size * batch.first.grouping.segments),
        sample_step(MeanRows(batch) >= kMinRowsPerPlaceToSample * k ? kSampleStep : 1),
        length(Min(kListKeysPerPlace * k * sample_step, LongestUsefulList(batch))),
        places(scratch.TakeCleared<Key>(segments * k)),
        counts(scratch.TakeCleared<int32_t>(segments)),
        bounds(scratch.Take<Key>(segments)),
        keys(scratch.Take<Key>(segments * length)),
        offsets(scratch, GroupingsOf(batch)) {}

  static int64_t MeanRows(const TopKBatch& batch) {
    const Grouping& grouping = batch.first.grouping;
    return CeilDiv(grouping.rows, Max<int64_t>(grouping.segments, 1));
  }

  // Twice the mean length of a segment keeps the lists in proportion to the input. But a few
  // segments may hold all rows, as with a padded num_segments, so each list has room for the rows
  // that reach the bound on average.
  static int64_t LongestUsefulList(const TopKBatch& batch) {
    const int64_t average = kListKeysPerPlace * batch.k / 2;
    return Max(2 * MeanRows(batch), Min(average, batch.first.grouping.rows));
  }

  int k;
  int64_t segments;
  int sample_step;
  int length;
  Key* places;      // [segments, k]: first the buckets, and then the overflow.
  int32_t* counts;  // [segments]: the rows that reached the bound, whether or not they found room.
  Key* bounds;      // [segments]
  Key* keys;        // [segments, length]
  CleanOffsets offsets;
};

// A warp takes as many segments as it has groups of k lanes, and gives each lane one place. Calls
// `body(segment, place)` in all lanes, with a segment of -1 in those that are left over.
template <class Body>
SEGOPS_DEVICE void ForEachPlace(const Lists& lists, Body body) {
  const int per_warp = kWarpSize / lists.k, group = Lane() / lists.k;
  for (int64_t first = GridThread() / kWarpSize * per_warp; first < lists.segments;
       first += GridThreads() / kWarpSize * per_warp) {
    const bool has_segment = group < per_warp && first + group < lists.segments;
    body(has_segment ? first + group : -1, Lane() % lists.k);
  }
}

Grid GridOfPlaces(const Lists& lists) {
  return GridOf(CeilDiv(lists.segments, kWarpSize / lists.k) * kWarpSize);
}

// Sets each segment's bound to the worst of its buckets' winners. It also empties the buckets,
// whose memory then serves as the overflow.
SEGOPS_KERNEL FindBounds(Lists lists) {
  ForEachPlace(lists, [&](int64_t segment, int place) {
    Key worst = 0;
    if (segment >= 0) {
      worst = lists.places[segment * lists.k + place];
      lists.places[segment * lists.k + place] = 0;
    }
    for (int distance = 1; distance < lists.k; distance *= 2) {
      const Key other = __shfl_down_sync(kAllLanes, worst, distance);
      if (place + distance < lists.k) worst = Min(worst, other);
    }
    if (segment >= 0 && place == 0) lists.bounds[segment] = worst;
  });
}

// Inserts a key into the k sorted places of an overflow. Each place keeps the larger of the offered
// key and its own, and the smaller one is offered to the next place. The places end up sorted
// however threads interleave, so no lock is needed.
SEGOPS_DEVICE void SinkIntoOverflow(Key* places, int k, Key key) {
  if (Peek(places + k - 1) > key) return;
  SEGOPS_NO_UNROLL
  for (int i = 0; i < k && key != 0; ++i) {
    if (Peek(places + i) < key) key = Min(key, atomicMax(places + i, key));
  }
}

template <class Bits>
SEGOPS_ANY_BLOCK_KERNEL FilterRows(const __grid_constant__ ElementReader<Bits> reader,
                                   int64_t parts, const __grid_constant__ Lists lists) {
  for (int64_t block = blockIdx.x; block < reader.batch.size * parts; block += gridDim.x) {
    const Division entry_and_part = Divide(block, parts);
    const int64_t first_segment = entry_and_part.quotient * reader.batch.first.grouping.segments;
    const auto filter = [&]<class Slot, int kCount>(const Element<Bits, Slot>(&rows)[kCount]) {
      // The work is split into three loops so that, within each, the memory accesses of all rows
      // are in flight together.
      bool reaches[kCount];
      int32_t positions[kCount];
      for (int i = 0; i < kCount; ++i) {
        reaches[i] = rows[i].slot >= 0 && rows[i].key >= lists.bounds[first_segment + rows[i].slot];
      }
      for (int i = 0; i < kCount; ++i) {
        positions[i] = reaches[i] ? atomicAdd(lists.counts + first_segment + rows[i].slot, 1) : 0;
      }
      for (int i = 0; i < kCount; ++i) {
        if (!reaches[i]) continue;
        const int64_t segment = first_segment + rows[i].slot;
        if (positions[i] < lists.length) {
          lists.keys[segment * lists.length + positions[i]] = rows[i].key;
        } else {
          SinkIntoOverflow(lists.places + segment * lists.k, lists.k, rows[i].key);
        }
      }
    };
    reader.ForEach(entry_and_part.quotient, entry_and_part.remainder, parts, filter);
  }
}

// An insertion sort across lanes, which starts from the sorted overflow. A new key takes the first
// place that it beats, and the keys from there on each move one lane down. Most keys of a
// long list are below the k-th best so far, and a ballot skips those.
template <class Bits>
SEGOPS_KERNEL SelectPlaces(Lists lists, KeyCodec<Bits> codec, IntArray indices) {
  ForEachPlace(lists, [&](int64_t segment, int place) {
    const int count = segment < 0 ? 0 : Min(lists.counts[segment], lists.length);
    Key own = segment < 0 ? 0 : lists.places[segment * lists.k + place];
    for (int first = 0; __ballot_sync(kAllLanes, first < count) != 0; first += lists.k) {
      const Key loaded =
          first + place < count ? lists.keys[segment * lists.length + first + place] : 0;
      const int first_lane = Lane() - place;
      const Key worst = __shfl_sync(kAllLanes, own, first_lane + lists.k - 1);
      const unsigned own_lanes = kAllLanes >> (kWarpSize - lists.k) << first_lane;
      for (unsigned entering = __ballot_sync(kAllLanes, loaded > worst) & own_lanes;
           __ballot_sync(kAllLanes, entering != 0) != 0; entering &= entering - 1) {
        const Key next = __shfl_sync(kAllLanes, loaded, __ffs(entering) - 1);
        const Key key = entering == 0 ? 0 : next;
        const Key above = __shfl_up_sync(kAllLanes, own, 1);
        own = Max(own, place == 0 ? key : Min(key, above));
      }
    }
    if (segment >= 0) indices.Set(segment * lists.k + place, codec.RowOf(own));
  });
}

// Top-k reads its rows with the code for maxima, to which they are rows of one column.
ExtremumBatch AsExtremum(const TopKBatch& batch) {
  static_assert(int{OrderProblem::kData} == ExtremumProblem::kData, "they share their strides");
  ExtremumProblem first = {};
  first.grouping = batch.first.grouping;
  first.width = 1;
  first.ordering = batch.first.ordering;
  first.data = batch.first.data;
  return {{batch, first}, batch.forced_strategy};
}

}  // namespace

int64_t ScratchBytes(const TopKBatch& batch) {
  const int64_t places = batch.first.grouping.segments * batch.k;
  if (batch.first.ValueBytes() == 8 || batch.k > kMaxPlaces || places > kMaxInt32) return kDeclined;
  return BytesOf<Lists>(batch);
}

void Run(const TopKBatch& batch, void* memory, cudaStream_t stream) {
  Scratch scratch(memory);
  const Lists lists(scratch, batch);
  if (lists.segments * lists.k == 0) return;
  scratch.Clear(stream);
  lists.offsets.Fill(GroupingsOf(batch), stream);
  const ExtremumBatch maxima = AsExtremum(batch);
  FindBucketWinners(maxima, lists.offsets, lists.k, lists.sample_step, lists.places, stream);
  Launch<FindBounds>(stream, GridOfPlaces(lists), lists);
  VisitBits(batch.first.ValueBytes(), [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) < 8) {
      const ElementReader<Bits> reader(maxima, lists.offsets);
      const Parts parts(maxima, 0);
      Launch<FilterRows<Bits>>(stream, parts.grid, reader, parts.per_entry, lists);
      Launch<SelectPlaces<Bits>>(stream, GridOfPlaces(lists), lists, reader.codec, batch.indices);
    }
  });
}

}  // namespace segops::cuda
