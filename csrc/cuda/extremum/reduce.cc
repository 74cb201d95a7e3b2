// Chooses between the two ways to reduce.
#include "cuda/extremum/strategies.h"
#include "cuda/kernels.h"

namespace segops::cuda {
namespace {

// With offsets, the rows are in groups already. Only grouped rows apply weights.
bool MustGroup(const ExtremumProblem& problem) {
  return problem.grouping.has_offsets || problem.heads > 0;
}

bool GroupingPays(const ExtremumProblem& problem) {
  if (!CanGroup(problem)) return false;
  if (MustGroup(problem)) return true;
  // With few segments, grouping would make threads queue on the segments' counters, whereas a key
  // table that fits in shared memory is cheap.
  if (problem.width < kWarpSize && FitsInShared(problem.Slots(), kAssuredSharedBytes)) return false;
  return problem.width >= kMinGroupedWidth;
}

bool IsTooSmallToGroup(const ExtremumBatch& batch) {
  return !MustGroup(batch.first) &&
         batch.size * Max(batch.first.Elements(), batch.first.Slots()) <= kMaxUngroupedElements;
}

bool GroupsRows(const ExtremumBatch& batch) {
  return GroupingPays(batch.first) && !IsTooSmallToGroup(batch);
}

bool MakesFarFewerAtomics(const ExtremumBatch& batch) {
  const ExtremumProblem& first = batch.first;
  if (GroupsRows(batch)) return first.grouping.has_offsets || first.width >= kMinWidthToSaveAtomics;
  return first.width == 1 && batch.size * first.Elements() > kMaxElementsToScatter &&
         FitsInShared(first.Slots(), kAssuredSharedBytes) &&
         first.Elements() >= kMinRowsPerSlotToSaveAtomics * first.Slots();
}

}  // namespace

ExtremumCall ExtremumCall::Decode(const Call& call) {
  return {ExtremumBatch::Decode(call), call.FindOption("only_if_fewer_atomics").value_or(0) != 0};
}

int64_t ScratchBytes(const ExtremumCall& batch) {
  if (batch.first.heads > 0 && !CanGroup(batch.first)) return kDeclined;
  if (batch.only_if_fewer_atomics && !MakesFarFewerAtomics(batch)) return kDeclined;
  if (!GroupingPays(batch.first)) return KeyTableScratchBytes(batch);
  // Under sharding, a batch's scratch is sized as a multiple of what one entry needs. The batch may
  // be large enough to group even though one entry is not, so a call that is too small to group
  // must still ask for the scratch that grouping needs.
  const int64_t grouped = GroupedRowsScratchBytes(batch);
  return IsTooSmallToGroup(batch) ? Max(grouped, KeyTableScratchBytes(batch)) : grouped;
}

void Run(const ExtremumCall& batch, void* scratch, cudaStream_t stream) {
  if (batch.size * batch.first.Slots() == 0) return;
  (GroupsRows(batch) ? ReduceWithGroupedRows : ReduceWithKeyTable)(batch, Scratch(scratch), stream);
}

}  // namespace segops::cuda
