// Clears a table of keys, raises it with atomicMax, and decodes it. Blocks meet only in that
// commutative atomic, so the result does not depend on their order.
#include "cuda/segment/folds.h"
#include "cuda/segment/reduce.h"

namespace segops::cuda {
namespace {

template <class Bits>
SEGOPS_KERNEL WriteWinners(const __grid_constant__ SegmentBatch batch, const Key* keys) {
  const SegmentShape& shape = batch.first.shape;
  for (int64_t i = GridThread(); i < batch.size * shape.Slots(); i += GridThreads()) {
    const int64_t row = IndexOfKey(keys[i], static_cast<uint32_t>(shape.rows));
    if (shape.has_indices) batch.first.indices.Set(i, row);
    if (batch.first.values == nullptr) continue;
    const int64_t entry = Quotient(i, shape.Slots()), slot = i - entry * shape.Slots();
    batch[entry].template SetValue<Bits>(slot, slot - Quotient(slot, shape.width) * shape.width,
                                         row);
  }
}

// For 64-bit values, the best scores follow the keys.
int64_t TablesBytes(const SegmentBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  return batch.size * shape.Slots() * sizeof(Key) * (shape.value_bytes == 8 ? 2 : 1);
}

}  // namespace

int64_t ScratchBytes(const SegmentBatch& batch) {
  return TablesBytes(batch) + CleanOffsetsBytes(batch);
}

void Run(const SegmentBatch& batch, void* scratch, cudaStream_t stream) {
  const SegmentShape& shape = batch.first.shape;
  const int64_t slots = batch.size * shape.Slots();
  if (slots == 0) return;
  Check(cudaMemsetAsync(scratch, 0, TablesBytes(batch), stream));
  Key* const keys = static_cast<Key*>(scratch);
  if (!TryLeanFold(batch, keys, stream)) {
    int32_t* offsets = reinterpret_cast<int32_t*>(static_cast<char*>(scratch) + TablesBytes(batch));
    CleanOffsets(batch, offsets, stream);
    Key* const best_scores = shape.value_bytes == 8 ? keys + slots : nullptr;
    if (best_scores != nullptr) GeneralFold(batch, offsets, nullptr, best_scores, stream);
    GeneralFold(batch, offsets, best_scores, keys, stream);
  }
  VisitBits(shape.value_bytes, [&]<class Bits>(Bits) {
    Launch(WriteWinners<Bits>, BlocksFor(slots), stream, batch, keys);
  });
}

}  // namespace segops::cuda
