// If the table fits in shared memory, each block keeps its own copy there. A block that reads a
// whole entry then writes the results itself, and the call takes one launch. Otherwise the blocks
// combine their keys in a global table, which a final launch turns into results. They update
// that table only with atomicMax, so their order cannot change a result.
#include "cuda/extremum/keys.cuh"
#include "cuda/extremum/strategies.h"

namespace segops::cuda {
namespace {

// Keys of 4 bytes, for calls that want no indices. A table of them takes half as much of the cache.
//
// A short key is the value's score, shifted so that zero is left to mean an empty slot. That is all
// that most winners need. But zeros share a score and so do NaNs, and the first of them must give
// its bits. So each of these two scores is widened into a range of codes, one for each stretch of
// rows, with the highest for the first stretch. The winner is then found by reading its stretch,
// which is a single row in all but the largest calls.

using ShortKey = unsigned;

// Such values use all codes, so the worst of them cannot be told from an empty slot.
inline bool UsesAllCodes(ElementType type) {
  return type.kind != Kind::kFloat && type.bytes == sizeof(ShortKey);
}

// Without a fill value, an empty slot gets the worst value anyway.
inline bool CanUseShortKeys(const ExtremumProblem& problem) {
  return !problem.has_indices && problem.ValueBytes() <= int{sizeof(ShortKey)} &&
         !(UsesAllCodes(problem.ordering.type) && problem.has_fill);
}

template <class Bits>
class ShortKeyCodec {
 public:
  // The winner has `key`, or else is the best of the slot's elements in `rows`.
  struct Winner {
    Key key;
    Range rows;
  };

  explicit ShortKeyCodec(const ExtremumProblem& problem) {
    const Ordering& ordering = problem.ordering;
    const LinearScorer<Bits> scorer(ordering);
    worst_score_ = scorer(ordering.WorstBits());
    worst_code_ = UsesAllCodes(ordering.type) ? 0 : 1;
    if (ordering.type.kind != Kind::kFloat) return;
    zero_rank_ = scorer(0) - worst_score_;
    nan_rank_ = 2 * zero_rank_ + 1;
    last_stretch_ = kMaxStretches - 1;
    while (problem.grouping.rows > kMaxStretches << stretch_bits_) ++stretch_bits_;
  }

  SEGOPS_DEVICE ShortKey Shorten(Key key) const {
    const uint32_t score = key >> 32, rank = score - worst_score_;
    // A NaN that is to be skipped scores below the worst number.
    if (key == 0 || score < worst_score_) return 0;
    const uint32_t stretch = Min(~static_cast<uint32_t>(key) >> stretch_bits_, last_stretch_);
    const uint32_t earliness =
        rank == zero_rank_ || rank == nan_rank_ ? last_stretch_ - stretch : 0;
    return worst_code_ + rank + (rank > zero_rank_ ? last_stretch_ : 0) + earliness;
  }

  SEGOPS_DEVICE Winner Expand(ShortKey key) const {
    if (key == 0) return {};
    const uint32_t code = key - worst_code_;
    // The codes below those of zero wrap around, and so get too high an earliness too.
    const uint32_t lowest_nan = nan_rank_ + last_stretch_;
    const uint32_t earliness = code - (code >= lowest_nan ? lowest_nan : zero_rank_);
    if (last_stretch_ > 0 && earliness <= last_stretch_) {
      const int64_t stretch = last_stretch_ - earliness;
      return {0, {stretch << stretch_bits_, (stretch + 1) << stretch_bits_}};
    }
    // Any row will do for a score that has only one value.
    const uint32_t rank = code > zero_rank_ ? code - last_stretch_ : code;
    return {Key{rank + worst_score_} << 32 | ~0u, {}};
  }

 private:
  // A rank is a score less that of the worst value. Integers have no ties to break, and so no
  // stretches.
  uint32_t worst_score_, worst_code_;
  uint32_t zero_rank_ = 0, nan_rank_ = 0;
  uint32_t last_stretch_ = 0, stretch_bits_ = 0;
};

template <class Bits>
struct Fold {
  ElementReader<Bits> reader;
  int64_t parts;  // Of each entry.
  int64_t slots;  // Of each entry, with all their buckets.
  uint32_t buckets;
  // The global table is `short_keys` or `pass.raised`. Both are null if the blocks write the
  // results themselves.
  TablePass pass;
  ShortKey* short_keys;
  ShortKeyCodec<Bits> short_codec;
  bool reads_first;

  template <bool kIsShort, class Slot, int kCount>
  SEGOPS_DEVICE void OfferToGlobal(int64_t entry,
                                   const Candidate<Slot> (&candidates)[kCount]) const {
    if constexpr (kIsShort) {
      Candidate<Slot, ShortKey> shortened[kCount];
      for (int i = 0; i < kCount; ++i) {
        shortened[i] = {candidates[i].slot, short_codec.Shorten(candidates[i].key)};
      }
      Offer(short_keys + entry * slots, shortened, reads_first);
    } else {
      Offer(pass.raised + entry * slots, candidates, reads_first);
    }
  }

  // Calls `offer` with arrays of Candidates, which between them cover the elements of one part.
  template <class OfferToTable>
  SEGOPS_DEVICE void ForEachCandidate(int64_t entry, int64_t part, OfferToTable offer) const {
    const int stride = Min<int64_t>(reader.batch.first.width, kWarpSize);
    const auto visit = [&]<class Slot, int kCount>(const Element<Bits, Slot>(&elements)[kCount]) {
      Candidate<Slot> candidates[kCount];
      for (int i = 0; i < kCount; ++i) {
        const auto [slot, key] = elements[i];
        candidates[i] = {slot, slot < 0 ? 0 : pass.OfferOf(key, entry * slots + slot)};
      }
      if (buckets == 1) {
        MergeRuns(candidates, stride);
      } else {
        for (auto& [slot, key] : candidates) {
          slot = slot * buckets + __umulhi(Scrambled(static_cast<uint32_t>(key)), buckets);
        }
      }
      offer(candidates);
    };
    reader.ForEach(entry, part, parts, visit);
  }
};

template <class Bits>
SEGOPS_DEVICE void WriteWinner(const KeyCodec<Bits>& codec, const ExtremumProblem& problem,
                               int64_t slot, FullKey<Bits> key) {
  if (problem.has_indices) problem.indices.Set(slot, codec.RowOf(key));
  if (problem.values == nullptr) return;
  const int64_t column = Divide(slot, problem.width).remainder;
  static_cast<Bits*>(problem.values)[slot] =
      codec.ValueOf(key, problem, [&](uint32_t row) { return problem.Element<Bits>(row, column); });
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
    fold.ForEachCandidate(entry, part, [&](const auto& candidates) { Offer(table, candidates); });
    __syncthreads();
    const ExtremumProblem problem = batch[entry];
    SEGOPS_NO_UNROLL
    for (int slot = threadIdx.x; slot < fold.slots; slot += blockDim.x) {
      const Candidate<int> winner[] = {{slot, table[slot]}};
      if (fold.short_keys != nullptr) {
        fold.template OfferToGlobal<true>(entry, winner);
      } else if (fold.pass.raised != nullptr) {
        fold.template OfferToGlobal<false>(entry, winner);
      } else {
        WriteWinner(fold.reader.codec, problem, slot, table[slot]);
      }
    }
  }
}

template <class Bits, bool kIsShort>
SEGOPS_ANY_BLOCK_KERNEL FoldInGlobal(const __grid_constant__ Fold<Bits> fold) {
  for (int64_t block = blockIdx.x; block < fold.reader.batch.size * fold.parts;
       block += gridDim.x) {
    const Division entry_and_part = Divide(block, fold.parts);
    const int64_t entry = entry_and_part.quotient;
    fold.ForEachCandidate(entry, entry_and_part.remainder, [&](const auto& candidates) {
      fold.template OfferToGlobal<kIsShort>(entry, candidates);
    });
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

// The table may be the result itself, since each thread writes only the slot that it has read.
template <class Bits>
SEGOPS_KERNEL DecodeShortKeys(const __grid_constant__ ElementReader<Bits> reader,
                              ShortKeyCodec<Bits> codec, const ShortKey* table) {
  const int64_t slots = reader.batch.first.Slots();
  for (int64_t i = GridThread(); i < reader.batch.size * slots; i += GridThreads()) {
    const auto [entry, slot] = Divide(i, slots);
    const ExtremumProblem problem = reader.batch[entry];
    const int64_t column = Divide(slot, problem.width).remainder;
    auto [key, rows] = codec.Expand(table[i]);
    SEGOPS_NO_UNROLL
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const auto element = reader.ReadOne(problem, entry, row * problem.width + column);
      if (element.slot == slot) key = Max(key, element.key);
    }
    WriteWinner(reader.codec, problem, slot, key);
  }
}

// A block must read many elements to repay a large table of its own. In a small call, that would
// leave so few blocks that most of the GPU sat idle.
bool UsesSharedTables(const ExtremumBatch& batch, int64_t slots) {
  if (!FitsInShared(slots, Limits().shared_bytes)) return false;
  const int64_t otherwise = Min<int64_t>(Parts(batch, 0).grid.blocks, Limits().multiprocessors);
  return Parts(batch, slots).grid.blocks * kMaxLossOfBlocks >= otherwise;
}

template <class Bits>
void LaunchFold(const ElementReader<Bits>& reader, uint32_t buckets, TablePass pass,
                ShortKey* short_keys, cudaStream_t stream) {
  const int64_t slots = reader.batch.first.Slots() * buckets;
  const bool in_shared = UsesSharedTables(reader.batch, slots);
  const Parts parts(reader.batch, in_shared ? slots : 0);
  // Blocks that merge their shared tables all meet in the same slots.
  const bool reads_first = in_shared || buckets > 1 ||
                           reader.batch.first.Elements() >= kMinElementsPerSlotToRead * slots;
  const Fold<Bits> fold = {reader,
                           parts.per_entry,
                           slots,
                           buckets,
                           pass,
                           short_keys,
                           ShortKeyCodec<Bits>(reader.batch.first),
                           reads_first};
  if (in_shared) return Launch<FoldInShared<Bits>>(stream, parts.grid, fold);
  if constexpr (sizeof(Bits) < 8) {
    if (short_keys != nullptr) return Launch<FoldInGlobal<Bits, true>>(stream, parts.grid, fold);
  }
  Launch<FoldInGlobal<Bits, false>>(stream, parts.grid, fold);
}

bool TakesOneLaunchOnThisGpu(const ExtremumBatch& batch) {
  const ExtremumProblem& first = batch.first;
  return first.ValueBytes() < 8 && UsesSharedTables(batch, first.Slots()) &&
         Parts(batch, first.Slots()).per_entry == 1;
}

bool TakesOneLaunchOnAnyGpu(const ExtremumProblem& problem) {
  return problem.ValueBytes() < 8 && FitsInShared(problem.Slots(), kAssuredSharedBytes) &&
         problem.Elements() <= kMinElementsPerBlock;
}

struct Layout {
  Layout(Scratch& scratch, const ExtremumBatch& batch)
      : slots(TakesOneLaunchOnAnyGpu(batch.first) ? 0 : batch.size * batch.first.Slots()),
        is_short(CanUseShortKeys(batch.first)),
        is_in_result(is_short && batch.first.ValueBytes() == sizeof(ShortKey)),
        table(scratch, is_short ? 0 : slots, batch.first.ValueBytes()),
        short_keys(is_in_result ? static_cast<ShortKey*>(batch.first.values)
                                : scratch.TakeCleared<ShortKey>(is_short ? slots : 0)),
        offsets(scratch, GroupingsOf(batch)) {}

  int64_t slots;
  bool is_short, is_in_result;
  KeyTable table;
  ShortKey* short_keys;
  CleanOffsets offsets;
};

}  // namespace

int64_t KeyTableScratchBytes(const ExtremumBatch& batch) { return BytesOf<Layout>(batch); }

void ReduceWithKeyTable(const ExtremumBatch& batch, Scratch scratch, cudaStream_t stream) {
  const Layout layout(scratch, batch);
  layout.offsets.Fill(GroupingsOf(batch), stream);
  VisitBits(batch.first.ValueBytes(), [&]<class Bits>(Bits) {
    const ElementReader<Bits> reader(batch, layout.offsets);
    if (TakesOneLaunchOnThisGpu(batch)) return LaunchFold(reader, 1, {}, nullptr, stream);
    scratch.Clear(stream);
    const Grid grid = GridOf(layout.slots);
    if (!layout.is_short) {
      layout.table.ForEachPass(
          [&](TablePass pass) { LaunchFold(reader, 1, pass, nullptr, stream); });
      Launch<DecodeTable<Bits>>(stream, grid, batch, reader.codec, layout.table);
    } else if constexpr (sizeof(Bits) < 8) {
      if (layout.is_in_result) {
        Check(cudaMemsetAsync(layout.short_keys, 0, layout.slots * sizeof(ShortKey), stream));
      }
      LaunchFold(reader, 1, {}, layout.short_keys, stream);
      Launch<DecodeShortKeys<Bits>>(stream, grid, reader, ShortKeyCodec<Bits>(batch.first),
                                    layout.short_keys);
    }
  });
}

void FindBucketWinners(const ExtremumBatch& batch, const CleanOffsets& offsets, int buckets,
                       int sample_step, Key* keys, cudaStream_t stream) {
  VisitBits(batch.first.ValueBytes(), [&]<class Bits>(Bits) {
    LaunchFold(ElementReader<Bits>(batch, offsets, sample_step), buckets, {keys, nullptr}, nullptr,
               stream);
  });
}

}  // namespace segops::cuda
