// Chooses between the two ways to reduce.
#include "cuda/extremum/reduce.h"

#include "cuda/extremum/grouped_rows.h"
#include "cuda/extremum/key_table.h"
#include "cuda/extremum/thresholds.h"
#include "ffi/kernel.h"

namespace segops::cuda {
namespace {

bool GroupingPays(const ExtremumProblem& problem) {
  if (!CanGroup(problem)) return false;
  if (problem.grouping.has_offsets) return true;  // The rows are in groups already.
  // With few segments, grouping would make threads queue on the segments' counters, whereas a key
  // table that fits in shared memory is cheap.
  if (problem.width < kWarpSize && FitsInShared(problem.Slots(), kAssuredSharedBytes)) return false;
  return problem.width >= kMinGroupedWidth;
}

bool IsTooSmallToGroup(const ExtremumBatch& batch) {
  return !batch.first.grouping.has_offsets &&
         batch.size * Max(batch.first.Elements(), batch.first.Slots()) <= kMaxUngroupedElements;
}

}  // namespace

int64_t ScratchBytes(const ExtremumBatch& batch) {
  if (batch.first.heads > 0) return kDeclined;
  if (!GroupingPays(batch.first)) return KeyTableScratchBytes(batch);
  // Under sharding, a batch's scratch is sized as a multiple of what one entry needs. The batch may
  // be large enough to group even though one entry is not, so a call that is too small to group
  // must still ask for the scratch that grouping needs.
  const int64_t grouped = GroupedRowsScratchBytes(batch);
  return IsTooSmallToGroup(batch) ? Max(grouped, KeyTableScratchBytes(batch)) : grouped;
}

void Run(const ExtremumBatch& batch, void* scratch, cudaStream_t stream) {
  if (batch.size * batch.first.Slots() == 0) return;
  const bool groups = GroupingPays(batch.first) && !IsTooSmallToGroup(batch);
  (groups ? ReduceWithGroupedRows : ReduceWithKeyTable)(batch, Scratch(scratch), stream);
}

}  // namespace segops::cuda
