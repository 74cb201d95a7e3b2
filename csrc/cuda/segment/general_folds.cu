#include "cuda/segment/folds.h"
#include "cuda/segment/offers.cuh"

namespace segops::cuda {
namespace {

// Narrow rows: consecutive threads read consecutive elements, across the whole batch.
template <int kCount, class Bits>
SEGOPS_KERNEL FoldNarrow(const __grid_constant__ Pass<Bits> pass, Key* keys) {
  const SegmentShape& shape = pass.batch.first.shape;
  const int64_t packs = CeilDiv(shape.Elements(), kCount), total = pass.batch.size * packs;
  for (int64_t i = GridThread(); i - Lane() < total; i += GridThreads()) {
    const int64_t entry = pass.batch.size == 1 ? 0 : Quotient(i, packs);
    const int64_t element = i < total ? (i - entry * packs) * kCount : shape.Elements();
    OfferRuns<kInGlobal>(keys, pass.template LoadAt<kCount>(entry, element), shape.width);
  }
}

// Narrow rows and few slots: a block folds a tile into a table of its own.
template <int kCount, class Bits>
SEGOPS_KERNEL FoldNarrowInShared(const __grid_constant__ Pass<Bits> pass, Key* keys,
                                 int64_t tile_elements) {
  const SegmentShape& shape = pass.batch.first.shape;
  const int64_t tiles = CeilDiv(shape.Elements(), tile_elements);
  for (int64_t tile = blockIdx.x; tile < pass.batch.size * tiles; tile += gridDim.x) {
    const int64_t entry = Quotient(tile, tiles), begin = (tile - entry * tiles) * tile_elements;
    const int64_t end = Min(begin + tile_elements, shape.Elements()),
                  first_slot = entry * shape.Slots();
    WithSharedTable(keys + first_slot, shape.Slots(), [&](Key* table) {
      SEGOPS_NO_UNROLL
      for (int64_t first = begin; first < end; first += kBlockThreads * kCount) {
        const auto loaded = pass.template LoadAt<kCount>(entry, first + threadIdx.x * kCount);
        Pack<Candidate<int>, kCount> local;
        for (int i = 0; i < kCount; ++i) {
          const auto [slot, key] = loaded.items[i];
          local.items[i] = {slot < 0 ? -1 : static_cast<int>(slot - first_slot), key};
        }
        OfferRuns<kInShared>(table, local, shape.width);
      }
    });
  }
}

// Wide rows: lanes lie across columns, and each thread walks down a strip of rows. A pack of
// columns has one id.
template <int kCount, class Bits>
SEGOPS_KERNEL FoldWide(const __grid_constant__ Pass<Bits> pass, Key* keys, int64_t strip_rows) {
  const SegmentShape& shape = pass.batch.first.shape;
  const int64_t packs = shape.width / kCount, strips = CeilDiv(shape.rows, strip_rows);
  for (int64_t i = GridThread(); i < pass.batch.size * strips * packs; i += GridThreads()) {
    const int64_t strip = Quotient(i, packs), entry = Quotient(strip, strips);
    const int64_t column = (i - strip * packs) * kCount,
                  begin = (strip - entry * strips) * strip_rows;
    const SegmentProblem problem = pass.Entry(entry);
    int32_t segment = -1;
    int64_t run_slot = -1;
    Pack<Key, kCount> run = {};
    SEGOPS_NO_UNROLL
    for (int64_t row = begin; row < Min(begin + strip_rows, shape.rows); ++row) {
      const auto next =
          pass.template Load<kCount, false>(problem, entry, row, column, kCount, segment);
      if (next.items[0].slot < 0) continue;
      if (next.items[0].slot != run_slot) {
        if (run_slot >= 0) OfferRow(keys + run_slot, run);
        run_slot = next.items[0].slot;
        run = {};
      }
      for (int c = 0; c < kCount; ++c) run.items[c] = Max(run.items[c], next.items[c].key);
    }
    if (run_slot >= 0) OfferRow(keys + run_slot, run);
  }
}

template <int kCount, class Bits>
void LaunchNarrow(const Pass<Bits>& pass, Key* keys, cudaStream_t stream) {
  const SegmentShape& shape = pass.batch.first.shape;
  const int64_t entries = pass.batch.size, step = kBlockThreads * kCount;
  if (!SharedTablePays(shape, step)) {
    return Launch(FoldNarrow<kCount, Bits>, BlocksFor(entries * CeilDiv(shape.Elements(), kCount)),
                  stream, pass, keys);
  }
  const int64_t tile = TileElements(pass.batch, shape.Slots() * kElementsPerSharedSlot, step);
  Launch(FoldNarrowInShared<kCount, Bits>, entries * CeilDiv(shape.Elements(), tile), stream, pass,
         keys, tile);
}

template <int kCount, class Bits>
void LaunchWide(const Pass<Bits>& pass, Key* keys, cudaStream_t stream) {
  const SegmentShape& shape = pass.batch.first.shape;
  const int64_t packs = shape.width / kCount, strip_rows = StripRows(pass.batch, packs);
  const int64_t threads = pass.batch.size * packs * CeilDiv(shape.rows, strip_rows);
  Launch(FoldWide<kCount, Bits>, BlocksFor(threads), stream, pass, keys, strip_rows);
}

}  // namespace

void GeneralFold(const SegmentBatch& batch, const int32_t* clean_offsets, const Key* best_scores,
                 Key* keys, cudaStream_t stream) {
  static_assert(kMinWideWidth <= kWarpSize, "a narrow row must be a valid shuffle distance");
  const SegmentShape& shape = batch.first.shape;
  VisitBits(shape.value_bytes, [&]<class Bits>(Bits) {
    const Pass<Bits> pass(batch, clean_offsets, best_scores);
    if (shape.width == 1 && !shape.has_take) return LaunchNarrow<kPack>(pass, keys, stream);
    if (shape.width < kMinWideWidth) return LaunchNarrow<1>(pass, keys, stream);
    const bool in_packs = shape.width % kPack == 0 && !shape.ids_per_element;
    in_packs ? LaunchWide<kPack>(pass, keys, stream) : LaunchWide<1>(pass, keys, stream);
  });
}

}  // namespace segops::cuda
