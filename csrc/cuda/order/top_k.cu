// Each segment has k places of keys. A key is offered to the first with atomicMax, and the smaller
// of it and the one that was there goes on to the next. The places end up sorted in any
// interleaving, so there is no lock.
#include "cuda/order/thresholds.h"
#include "cuda/order/top_k.h"
#include "cuda/segment/offers.cuh"

namespace segops::cuda {
namespace {

__device__ __forceinline__ void Insert(Key* places, int k, Key key) {
  if (Peek<kInGlobal>(places + k - 1) > key) return;
  SEGOPS_NO_UNROLL
  for (int i = 0; i < k && key != 0; ++i) {
    if (Peek<kInGlobal>(places + i) < key) key = Min(key, atomicMax(places + i, key));
  }
}

template <class Bits>
SEGOPS_KERNEL InsertRows(const __grid_constant__ Pass<Bits> pass, Key* keys, int k) {
  const int64_t rows = pass.batch.first.shape.rows;
  for (int64_t i = GridThread(); i < pass.batch.size * rows; i += GridThreads()) {
    const int64_t entry = Quotient(i, rows);
    const auto [slot, key] = pass.template LoadAt<1>(entry, i - entry * rows).items[0];
    if (key != 0) Insert(keys + slot * k, k, key);
  }
}

SEGOPS_KERNEL WritePlaces(const Key* keys, int64_t count, uint32_t rows, IntArray indices) {
  for (int64_t i = GridThread(); i < count; i += GridThreads())
    indices.Set(i, IndexOfKey(keys[i], rows));
}

int64_t PlacesOf(const TopKBatch& batch) {
  return batch.rows.size * batch.rows.first.shape.segments * batch.k;
}

}  // namespace

int64_t ScratchBytes(const TopKBatch& batch) {
  if (batch.rows.first.shape.value_bytes == 8 || batch.k > kMaxPlaces) return kDeclined;
  return PlacesOf(batch) * sizeof(Key) + CleanOffsetsBytes(batch.rows);
}

void Run(const TopKBatch& batch, void* scratch, cudaStream_t stream) {
  const SegmentShape& shape = batch.rows.first.shape;
  const int64_t places = PlacesOf(batch);
  if (places == 0) return;
  Key* const keys = static_cast<Key*>(scratch);
  int32_t* const offsets = reinterpret_cast<int32_t*>(keys + places);
  Check(cudaMemsetAsync(keys, 0, places * sizeof(Key), stream));
  CleanOffsets(batch.rows, offsets, stream);
  VisitBits(shape.value_bytes, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) < 8) {
      Launch(InsertRows<Bits>, BlocksFor(batch.rows.size * shape.rows), stream,
             Pass<Bits>(batch.rows, offsets, nullptr), keys, static_cast<int>(batch.k));
    }
  });
  Launch(WritePlaces, BlocksFor(places), stream, keys, places, static_cast<uint32_t>(shape.rows),
         batch.indices);
}

}  // namespace segops::cuda
