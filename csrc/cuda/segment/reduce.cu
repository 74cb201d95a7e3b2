// Clears a table of keys, raises it with atomicMax, and decodes it. Blocks meet only in that
// commutative atomic, so the result does not depend on their order.

#include "cuda/segment/candidates.cuh"
#include "cuda/segment/reduce.h"
#include "cuda/segment/thresholds.h"

namespace segops::cuda {
namespace {

constexpr auto kInGlobal = ::cuda::thread_scope_device;
constexpr auto kInShared = ::cuda::thread_scope_block;
constexpr int kWidePack = 4;

// Offers a pack of consecutive elements per lane, to a table that starts at `first_slot`. All lanes
// must call this; one past the end passes an `element` of at least the entry's size.
template <::cuda::thread_scope kScope, int kPack, class Scorer>
__device__ __forceinline__ void FoldPack(const Pass<Scorer>& pass, int64_t entry, int64_t element,
                                         Key* table, int64_t first_slot) {
  const SegmentShape& shape = pass.batch.first.shape;
  const int width = kPack > 1 ? 1 : static_cast<int>(shape.width);
  Candidate run = {-1, 0};
  if (element < shape.Elements()) {
    const auto candidates = pass.template Load<kPack, (kPack > 1)>(
        pass.batch[entry], entry, element / width, element % width, shape.Elements() - element);
    for (int i = 0; i < kPack; ++i) {
      ExtendRun<kScope>(table, run,
                        {candidates.items[i].slot - first_slot, candidates.items[i].key});
    }
  }
  OfferByWarp<kScope>(table, run, width);
}

// Narrow rows: consecutive threads read consecutive elements, across the whole batch.
template <int kPack, class Scorer>
SEGOPS_KERNEL FoldNarrow(const __grid_constant__ Pass<Scorer> pass) {
  const int64_t elements = pass.batch.first.shape.Elements();
  const int64_t packs = CeilDiv(elements, kPack), total = pass.batch.size * packs;
  for (int64_t i = GridThread(); i - Lane() < total; i += GridThreads()) {
    const int64_t entry = pass.batch.size == 1 ? 0 : i / packs;
    const int64_t element = i < total ? (i - entry * packs) * kPack : elements;
    FoldPack<kInGlobal, kPack>(pass, entry, element, pass.keys, 0);
  }
}

// Narrow rows and few slots: a block folds a tile into a table of its own, then merges that.
template <int kPack, class Scorer>
SEGOPS_KERNEL FoldNarrowInShared(const __grid_constant__ Pass<Scorer> pass, int64_t tile_elements) {
  __shared__ Key table[kSharedSlots];
  const int64_t elements = pass.batch.first.shape.Elements();
  const int64_t slots = pass.batch.first.shape.Slots(), tiles = CeilDiv(elements, tile_elements);
  for (int64_t tile = blockIdx.x; tile < pass.batch.size * tiles; tile += gridDim.x) {
    const int64_t entry = tile / tiles, begin = tile % tiles * tile_elements;
    // A thread clears only the slots that it merged itself, so no barrier is needed in between.
    for (int slot = threadIdx.x; slot < slots; slot += kBlockThreads) table[slot] = 0;
    __syncthreads();
    for (int64_t first = begin; first < Min(begin + tile_elements, elements);
         first += kBlockThreads * kPack) {
      FoldPack<kInShared, kPack>(pass, entry, first + threadIdx.x * kPack, table, entry * slots);
    }
    __syncthreads();
    for (int slot = threadIdx.x; slot < slots; slot += kBlockThreads) {
      Offer<kInGlobal>(pass.keys, {entry * slots + slot, table[slot]});
    }
  }
}

// Wide rows: lanes lie across columns, and each thread walks down a strip of rows. A pack of
// columns has one id.
template <int kPack, class Scorer>
SEGOPS_KERNEL FoldWide(const __grid_constant__ Pass<Scorer> pass, int64_t strip_rows) {
  const SegmentShape& shape = pass.batch.first.shape;
  const int64_t packs = shape.width / kPack, strips = CeilDiv(shape.rows, strip_rows);
  for (int64_t i = GridThread(); i < pass.batch.size * strips * packs; i += GridThreads()) {
    const int64_t column = i % packs * kPack, entry = i / packs / strips;
    const int64_t begin = i / packs % strips * strip_rows;
    const SegmentProblem problem = pass.batch[entry];
    int64_t run_slot = -1;
    Pack<Key, kPack> run_keys = {};
    for (int64_t row = begin; row < Min(begin + strip_rows, shape.rows); ++row) {
      const auto next = pass.template Load<kPack, false>(problem, entry, row, column, kPack);
      if (next.items[0].slot < 0) continue;
      if (next.items[0].slot != run_slot) {
        OfferPack<kInGlobal>(pass.keys, run_slot, run_keys);
        run_slot = next.items[0].slot;
        run_keys = {};
      }
      for (int c = 0; c < kPack; ++c) run_keys.items[c] = Max(run_keys.items[c], next.items[c].key);
    }
    OfferPack<kInGlobal>(pass.keys, run_slot, run_keys);
  }
}

template <class Bits>
SEGOPS_KERNEL WriteWinners(const __grid_constant__ SegmentBatch batch, const Key* keys) {
  const SegmentShape& shape = batch.first.shape;
  for (int64_t i = GridThread(); i < batch.size * shape.Slots(); i += GridThreads()) {
    const int64_t row = IndexOfKey(keys[i], static_cast<uint32_t>(shape.rows));
    batch.first.indices.Set(i, row);
    if (batch.first.values == nullptr) continue;
    const int64_t slot = i % shape.Slots();
    batch[i / shape.Slots()].template SetValue<Bits>(slot, slot % shape.width, row);
  }
}

template <int kPack, class Scorer>
void LaunchNarrow(const Pass<Scorer>& pass, cudaStream_t stream) {
  const int64_t elements = pass.batch.first.shape.Elements(), batch = pass.batch.size;
  const int64_t slots = pass.batch.first.shape.Slots(), step = kBlockThreads * kPack;
  const int64_t least_tile = Max(slots * kElementsPerSharedSlot, step);
  if (slots > kSharedSlots || elements < least_tile) {
    return Launch(FoldNarrow<kPack, Scorer>, BlocksFor(batch * CeilDiv(elements, kPack)), stream,
                  pass);
  }
  const int64_t tile = RoundUp(Max(least_tile, batch * elements / kTargetBlocks), step);
  Launch(FoldNarrowInShared<kPack, Scorer>, batch * CeilDiv(elements, tile), stream, pass, tile);
}

template <int kPack, class Scorer>
void LaunchWide(const Pass<Scorer>& pass, cudaStream_t stream) {
  const SegmentShape& shape = pass.batch.first.shape;
  const int64_t packs = pass.batch.size * shape.width / kPack;
  const int64_t strip_rows =
      Clamp(packs * shape.rows / (kTargetBlocks * kBlockThreads), kMinStripRows, kMaxStripRows);
  Launch(FoldWide<kPack, Scorer>, BlocksFor(packs * CeilDiv(shape.rows, strip_rows)), stream, pass,
         strip_rows);
}

template <class Scorer>
void Fold(const Pass<Scorer>& pass, cudaStream_t stream) {
  static_assert(kMinWideWidth <= kWarpSize, "a narrow row must be a valid shuffle distance");
  const int64_t width = pass.batch.first.shape.width;
  if (width == 1) return LaunchNarrow<kWidePack>(pass, stream);
  if (width < kMinWideWidth) return LaunchNarrow<1>(pass, stream);
  const bool in_packs = width % kWidePack == 0 && !pass.batch.first.shape.ids_per_element;
  in_packs ? LaunchWide<kWidePack>(pass, stream) : LaunchWide<1>(pass, stream);
}

}  // namespace

int64_t ScratchBytes(const SegmentBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  return batch.size * shape.Slots() * sizeof(Key) * (shape.value_bytes == 8 ? 2 : 1);
}

void Run(const SegmentBatch& batch, void* scratch, cudaStream_t stream) {
  const int64_t slots = batch.size * batch.first.shape.Slots();
  if (slots == 0) return;
  Check(cudaMemsetAsync(scratch, 0, ScratchBytes(batch), stream));
  Key* keys = static_cast<Key*>(scratch);
  VisitScorer(batch.first.ordering, [&]<class Scorer>(Scorer scorer) {
    Key* best_scores = nullptr;
    if (sizeof(typename Scorer::Score) == 8) {
      best_scores = keys + slots;
      Fold(Pass<Scorer>{batch, scorer, best_scores, nullptr}, stream);
    }
    Fold(Pass<Scorer>{batch, scorer, keys, best_scores}, stream);
    Launch(WriteWinners<typename Scorer::Bits>, BlocksFor(slots), stream, batch, keys);
  });
}

}  // namespace segops::cuda
