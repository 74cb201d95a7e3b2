// For values of 16 or 32 bits with int32 ids, in aligned packs and without other options. Loops
// count in 32 bits, and all that depends on the batch is worked out before them.
#include "cuda/segment/folds.h"
#include "cuda/segment/offers.cuh"

namespace segops::cuda {
namespace {

template <class Scorer>
using Values = Pack<typename Scorer::Bits, kPack>;

template <class Scorer>
__device__ __forceinline__ Candidate<int32_t> CandidateOf(Scorer scorer, typename Scorer::Bits bits,
                                                          uint32_t id, uint32_t row,
                                                          uint32_t segments) {
  const int32_t score = scorer(bits);
  const bool takes_part = id < segments && Scorer::TakesPart(score);
  return {takes_part ? static_cast<int32_t>(id) : -1, takes_part ? PackKey(score, row) : 0};
}

// Single values. A block takes a tile of one entry, with kInShared into a table of its own.
template <::cuda::thread_scope kScope, class Scorer>
SEGOPS_LEAN_KERNEL FoldLeanColumn(const __grid_constant__ SegmentBatch batch, Scorer scorer,
                                  Key* keys, uint32_t tile_packs, uint32_t tiles) {
  const uint32_t rows = batch.first.shape.rows, segments = batch.first.shape.segments;
  for (uint32_t tile = blockIdx.x; tile < batch.size * tiles; tile += gridDim.x) {
    const uint32_t entry = tile / tiles, begin = tile % tiles * tile_packs;
    const uint32_t end = Min(begin + tile_packs, rows / kPack);
    const Strides start = batch.StartOf(entry);
    const auto* data = static_cast<const typename Scorer::Bits*>(batch.first.data) + start.data;
    const auto* ids = static_cast<const uint32_t*>(batch.first.ids.data) + start.ids;

    const auto fold = [&](Key* table) {
      SEGOPS_NO_UNROLL
      for (uint32_t first = begin; first < end; first += kBlockThreads) {
        // Lanes past the end offer the last pack again, which changes nothing.
        const uint32_t pack = Min<uint32_t>(first + threadIdx.x, end - 1);
        const auto values = reinterpret_cast<const Values<Scorer>*>(data)[pack];
        const auto numbers = reinterpret_cast<const Pack<uint32_t, kPack>*>(ids)[pack];
        Pack<Candidate<int32_t>, kPack> candidates;
        for (int i = 0; i < kPack; ++i) {
          candidates.items[i] =
              CandidateOf(scorer, values.items[i], numbers.items[i], pack * kPack + i, segments);
        }
        OfferRuns<kScope>(table, candidates, 1);
      }
      if (const uint32_t row = rows / kPack * kPack + threadIdx.x; begin == 0 && row < rows) {
        Offer<kScope, int32_t, 1>(table, {CandidateOf(scorer, data[row], ids[row], row, segments)});
      }
    };
    Key* const own_keys = keys + int64_t{entry} * segments;
    if constexpr (kScope == kInShared) {
      WithSharedTable(own_keys, segments, fold);
    } else {
      fold(own_keys);
    }
  }
}

// Wide rows: lanes lie across packs of columns, and each thread walks down one strip of rows.
// It skips no NaN. A loop over further strips would cost registers.
template <class Scorer>
SEGOPS_LEAN_KERNEL FoldLeanRows(const __grid_constant__ SegmentBatch batch, Scorer scorer,
                                Key* keys, uint32_t strip_rows, uint32_t strips) {
  const SegmentShape& shape = batch.first.shape;
  const uint32_t packs = shape.width / kPack, segments = shape.segments, width = shape.width;
  const uint32_t i = GridThread();
  if (i >= batch.size * strips * packs) return;
  const uint32_t pack = i % packs, entry = i / packs / strips;
  const uint32_t begin = i / packs % strips * strip_rows,
                 end = Min<uint32_t>(begin + strip_rows, shape.rows);
  const Strides start = batch.StartOf(entry);
  const auto* values =
      reinterpret_cast<const Values<Scorer>*>(
          static_cast<const typename Scorer::Bits*>(batch.first.data) + start.data) +
      int64_t{begin} * packs + pack;
  const auto* ids = static_cast<const uint32_t*>(batch.first.ids.data) + start.ids;
  Key* const slots = keys + entry * shape.Slots() + pack * kPack;

  int32_t best[kPack] = {};
  uint32_t winners[kPack] = {}, id = ids[begin];
  bool starts_run = true;
  SEGOPS_NO_UNROLL
  for (uint32_t row = begin; row < end; values += packs) {
    const Values<Scorer> loaded = *values;
    for (int c = 0; c < kPack; ++c) {
      const int32_t score = scorer(loaded.items[c]);
      if (starts_run | (score > best[c])) best[c] = score, winners[c] = row;
    }
    const uint32_t own_id = id;
    id = ++row < end ? ids[row] : ~0u;
    starts_run = id != own_id;
    if (starts_run & (own_id < segments)) {
      Pack<Key, kPack> run;
      for (int c = 0; c < kPack; ++c) run.items[c] = PackKey(best[c], winners[c]);
      OfferRow(slots + own_id * width, run);
    }
  }
}

// Whether every entry of an operand starts on a whole pack.
bool IsInPacks(const SegmentBatch& batch, const void* first, int bytes, int64_t Strides::* stride) {
  for (int i = 0; i < batch.num_axes; ++i) {
    if (batch.strides[i].*stride % kPack != 0) return false;
  }
  return reinterpret_cast<uintptr_t>(first) % (kPack * bytes) == 0;
}

bool IsLean(const SegmentBatch& batch) {
  const SegmentProblem& problem = batch.first;
  const SegmentShape& shape = problem.shape;
  if (shape.has_offsets || shape.has_take || shape.ids_per_element || problem.mask != nullptr ||
      problem.clip_ids || problem.ids.is_64bit || batch.size * shape.Elements() > kMaxInt32 ||
      !IsInPacks(batch, problem.data, shape.value_bytes, &Strides::data)) {
    return false;
  }
  if (shape.width > 1) {
    return shape.width >= kMinWideWidth && shape.width % kPack == 0 && shape.Slots() <= kMaxInt32 &&
           !problem.ordering.skip_nan;
  }
  return shape.rows >= kBlockThreads * kPack &&
         IsInPacks(batch, problem.ids.data, sizeof(int32_t), &Strides::ids);
}

template <class Scorer>
void LaunchLean(const SegmentBatch& batch, Scorer scorer, Key* keys, cudaStream_t stream) {
  const SegmentShape& shape = batch.first.shape;
  if (shape.width > 1) {
    const int64_t packs = shape.width / kPack;
    const uint32_t strip_rows = StripRows(batch, packs), strips = CeilDiv(shape.rows, strip_rows);
    return LaunchAll(FoldLeanRows<Scorer>, BlocksFor(batch.size * strips * packs), stream, batch,
                     scorer, keys, strip_rows, strips);
  }
  const int64_t step = kBlockThreads * kPack;
  const bool in_shared = SharedTablePays(shape, step);
  const int64_t least = in_shared ? shape.Slots() * kElementsPerSharedSlot : step;
  const uint32_t tile_packs = TileElements(batch, least, step) / kPack,
                 tiles = CeilDiv(shape.rows / kPack, tile_packs);
  Launch(in_shared ? FoldLeanColumn<kInShared, Scorer> : FoldLeanColumn<kInGlobal, Scorer>,
         batch.size * tiles, stream, batch, scorer, keys, tile_packs, tiles);
}

}  // namespace

bool TryLeanFold(const SegmentBatch& batch, Key* keys, cudaStream_t stream) {
  return VisitScorer(batch.first.ordering, [&]<class Scorer>(Scorer scorer) {
    constexpr int kBytes = sizeof(typename Scorer::Bits);
    if constexpr (kBytes == 4 || (kBytes == 2 && Scorer::kIsFloat)) {
      if (IsLean(batch)) return LaunchLean(batch, scorer, keys, stream), true;
    }
    return false;
  });
}

}  // namespace segops::cuda
