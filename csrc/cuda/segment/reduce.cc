// Chooses between the two ways to reduce.
#include "cuda/segment/reduce.h"

#include "cuda/segment/grouped_rows.h"
#include "cuda/segment/key_table.h"
#include "cuda/segment/thresholds.h"

namespace segops::cuda {
namespace {

bool GroupingPays(const SegmentShape& shape) {
  if (!CanGroup(shape)) return false;
  if (shape.has_offsets) return true;  // The rows are in groups already.
  // Few segments would make grouping queue on their counters, and a table that small is cheap.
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
  if (!GroupingPays(batch.first.shape)) return KeyTableScratchBytes(batch);
  // Under sharding, the scratch of one entry is multiplied to serve a batch of any size. So a call
  // that is too small to group must still bring enough for that.
  const int64_t grouped = GroupedRowsScratchBytes(batch);
  return IsTooSmallToGroup(batch) ? Max(grouped, KeyTableScratchBytes(batch)) : grouped;
}

void Run(const SegmentBatch& batch, void* scratch, cudaStream_t stream) {
  if (batch.size * batch.first.shape.Slots() == 0) return;
  const bool groups = GroupingPays(batch.first.shape) && !IsTooSmallToGroup(batch);
  (groups ? ReduceWithGroupedRows : ReduceWithKeyTable)(batch, Scratch(scratch), stream);
}

}  // namespace segops::cuda
