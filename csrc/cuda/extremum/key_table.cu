// If the table fits in shared memory, each block keeps its own copy there. A block that reads a
// whole entry then writes the results itself, and the call takes one launch. Otherwise the blocks
// combine their keys in a table in scratch, which a final launch turns into results. They update
// that table only with atomicMax, so their order cannot change a result.
#include "cuda/extremum/elements.cuh"
#include "cuda/extremum/key_table.h"
#include "cuda/extremum/offers.cuh"

namespace segops::cuda {
namespace {

template <class Bits>
struct Fold {
  ElementReader<Bits> reader;
  int64_t parts;  // Of each entry.
  int64_t slots;  // Of each entry, with all their buckets.
  uint32_t buckets;
  // `pass.raised` is null if the blocks write the results themselves.
  TablePass pass;

  // Offers the elements of one part to `table`, which holds the slots of their entry.
  template <::cuda::thread_scope kScope>
  SEGOPS_DEVICE void Into(Key* table, int64_t entry, int64_t part) const {
    const int stride = Min<int64_t>(reader.batch.first.width, kWarpSize);
    const auto offer = [&]<class Slot, int kCount>(const Element<Bits, Slot>(&elements)[kCount]) {
      Candidate<Slot> candidates[kCount];
      for (int i = 0; i < kCount; ++i) {
        const auto [slot, key] = elements[i];
        candidates[i] = {slot, slot < 0 ? 0 : pass.OfferOf(key, entry * slots + slot)};
      }
      if (buckets == 1) return OfferRuns<kScope>(table, candidates, stride);
      for (auto& [slot, key] : candidates) {
        slot = slot * buckets + __umulhi(Scrambled(static_cast<uint32_t>(key)), buckets);
      }
      Offer<kScope>(table, candidates);
    };
    reader.ForEach(entry, part, parts, offer);
  }
};

template <class Bits>
SEGOPS_DEVICE void WriteWinner(const KeyCodec<Bits>& codec, const ExtremumProblem& problem,
                               int64_t slot, FullKey<Bits> key) {
  if (problem.has_indices) problem.indices.Set(slot, codec.RowOf(key));
  if (problem.values == nullptr) return;
  const int64_t column = Divide(slot, problem.width).remainder;
  static_cast<Bits*>(problem.values)[slot] = codec.ValueOf(key, problem, column);
}

template <class Bits>
SEGOPS_ANY_BLOCK_KERNEL FoldInShared(const __grid_constant__ Fold<Bits> fold) {
  const ExtremumBatch& batch = fold.reader.batch;
  Key* const table = static_cast<Key*>(DynamicSharedMemory());
  for (int64_t block = blockIdx.x; block < batch.size * fold.parts; block += gridDim.x) {
    const auto [entry, part] = Divide(block, fold.parts);
    // A thread clears the same slots that it read in the last round, so that needs no barrier.
    SEGOPS_NO_UNROLL
    for (int slot = threadIdx.x; slot < fold.slots; slot += blockDim.x) table[slot] = 0;
    __syncthreads();
    fold.template Into<kInShared>(table, entry, part);
    __syncthreads();
    const ExtremumProblem problem = batch[entry];
    SEGOPS_NO_UNROLL
    for (int slot = threadIdx.x; slot < fold.slots; slot += blockDim.x) {
      if (fold.pass.raised == nullptr) {
        WriteWinner(fold.reader.codec, problem, slot, table[slot]);
      } else {
        const Candidate<int> winner[] = {{slot, table[slot]}};
        Offer<kInGlobal>(fold.pass.raised + entry * fold.slots, winner);
      }
    }
  }
}

template <class Bits>
SEGOPS_ANY_BLOCK_KERNEL FoldInGlobal(const __grid_constant__ Fold<Bits> fold) {
  for (int64_t block = blockIdx.x; block < fold.reader.batch.size * fold.parts;
       block += gridDim.x) {
    const auto [entry, part] = Divide(block, fold.parts);
    fold.template Into<kInGlobal>(fold.pass.raised + entry * fold.slots, entry, part);
  }
}

template <class Bits>
SEGOPS_KERNEL DecodeTable(const __grid_constant__ ExtremumBatch batch, KeyCodec<Bits> codec,
                          KeyTable table) {
  const int64_t slots = batch.first.Slots();
  for (int64_t i = GridThread(); i < batch.size * slots; i += GridThreads()) {
    const auto [entry, slot] = Divide(i, slots);
    WriteWinner(codec, batch[entry], slot, table.At<Bits>(i));
  }
}

template <class Bits>
void LaunchFold(const ElementReader<Bits>& reader, uint32_t buckets, TablePass pass,
                cudaStream_t stream) {
  const int64_t slots = reader.batch.first.Slots() * buckets;
  const bool in_shared = FitsInShared(slots, Limits().shared_bytes);
  const Parts parts(reader.batch, in_shared ? slots : 0);
  const Fold<Bits> fold = {reader, parts.per_entry, slots, buckets, pass};
  in_shared ? Launch<FoldInShared<Bits>>(stream, parts.grid, fold)
            : Launch<FoldInGlobal<Bits>>(stream, parts.grid, fold);
}

bool TakesOneLaunchOnThisGpu(const ExtremumBatch& batch) {
  const ExtremumProblem& first = batch.first;
  return first.ValueBytes() < 8 && FitsInShared(first.Slots(), Limits().shared_bytes) &&
         Parts(batch, first.Slots()).per_entry == 1;
}

bool TakesOneLaunchOnAnyGpu(const ExtremumProblem& problem) {
  return problem.ValueBytes() < 8 && FitsInShared(problem.Slots(), kAssuredSharedBytes) &&
         problem.Elements() <= kMinElementsPerBlock;
}

struct Layout {
  Layout(Scratch& scratch, const ExtremumBatch& batch)
      : table(scratch, TakesOneLaunchOnAnyGpu(batch.first) ? 0 : batch.size * batch.first.Slots(),
              batch.first.ValueBytes()),
        offsets(scratch, GroupingsOf(batch)) {}

  KeyTable table;
  CleanOffsets offsets;
};

}  // namespace

int64_t KeyTableScratchBytes(const ExtremumBatch& batch) { return BytesOf<Layout>(batch); }

void ReduceWithKeyTable(const ExtremumBatch& batch, Scratch scratch, cudaStream_t stream) {
  const Layout layout(scratch, batch);
  layout.offsets.Fill(GroupingsOf(batch), stream);
  VisitBits(batch.first.ValueBytes(), [&]<class Bits>(Bits) {
    const ElementReader<Bits> reader(batch, layout.offsets);
    if (TakesOneLaunchOnThisGpu(batch)) return LaunchFold(reader, 1, TablePass{}, stream);
    scratch.Clear(stream);
    layout.table.ForEachPass([&](TablePass pass) { LaunchFold(reader, 1, pass, stream); });
    Launch<DecodeTable<Bits>>(stream, GridOf(batch.size * batch.first.Slots()), batch, reader.codec,
                              layout.table);
  });
}

void FindBucketWinners(const ExtremumBatch& batch, const CleanOffsets& offsets, int buckets,
                       int sample_step, Key* keys, cudaStream_t stream) {
  VisitBits(batch.first.ValueBytes(), [&]<class Bits>(Bits) {
    LaunchFold(ElementReader<Bits>(batch, offsets, sample_step), buckets, {keys, nullptr}, stream);
  });
}

}  // namespace segops::cuda
