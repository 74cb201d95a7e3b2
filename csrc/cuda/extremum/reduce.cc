// Chooses between the two ways to reduce.
#include "cuda/extremum/reduce.h"

#include "cuda/extremum/grouped_rows.h"
#include "cuda/extremum/key_table.h"
#include "cuda/extremum/thresholds.h"
#include "ffi/kernel.h"

namespace segops::cuda {
namespace {

bool GroupingPays(const SegmentShape& shape) {
  if (!CanGroup(shape)) return false;
  if (shape.has_offsets) return true;  // The rows are in groups already.
  // With few segments, grouping would make threads queue on the segments' counters, whereas a key
  // table that fits in shared memory is cheap.
  if (shape.width < kWarpSize && FitsInShared(shape.Slots(), kAssuredSharedBytes)) return false;
  return shape.width >= kMinGroupedWidth;
}

bool IsTooSmallToGroup(const SegmentBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  return !shape.has_offsets &&
         batch.size * Max(shape.Elements(), shape.Slots()) <= kMaxUngroupedElements;
}

}  // namespace

int64_t ScratchBytes(const SegmentBatch& batch) {
  if (batch.first.shape.heads > 0) return kDeclined;
  if (!GroupingPays(batch.first.shape)) return KeyTableScratchBytes(batch);
  // Under sharding, a batch's scratch is sized as a multiple of what one entry needs. The batch may
  // be large enough to group even though one entry is not, so a call that is too small to group
  // must still ask for the scratch that grouping needs.
  const int64_t grouped = GroupedRowsScratchBytes(batch);
  return IsTooSmallToGroup(batch) ? Max(grouped, KeyTableScratchBytes(batch)) : grouped;
}

void Run(const SegmentBatch& batch, void* scratch, cudaStream_t stream) {
  if (batch.size * batch.first.shape.Slots() == 0) return;
  const bool groups = GroupingPays(batch.first.shape) && !IsTooSmallToGroup(batch);
  (groups ? ReduceWithGroupedRows : ReduceWithKeyTable)(batch, Scratch(scratch), stream);
}

}  // namespace segops::cuda
