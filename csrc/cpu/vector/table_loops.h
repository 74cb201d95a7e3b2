// Folds elements into a table of keys. Each block takes the cheapest of three routes: by runs of
// equal ids, through a filter that drops losers in vectors, or an update per element.
#pragma once

#include "cpu/loops.h"
#include "cpu/thresholds.h"
#include "cpu/vector/bit_lists.h"
#include "cpu/vector/id_loops.h"
#include "cpu/vector/keys.h"
#include "cpu/vector/simd.h"
#include "cpu/vector/winners.h"

namespace segops::cpu {
namespace {

// Consecutive elements with their slots, and the table they go to.
template <class Ranker>
class TableBlock {
 public:
  using Bits = typename Ranker::Bits;
  using Rank = typename Ranker::Rank;
  using Key = KeyFor<Ranker>;
  using Lanes = Vector<Rank>;
  static constexpr int kStep = kLanes<Rank>;

  SEGOPS_INLINE TableBlock(const SegmentProblem& problem, Ranker ranker, const KeyTable& table,
                           int64_t first, const int32_t* slots)
      : ranker_(ranker),
        data_(static_cast<const Bits*>(problem.data) + first),
        mask_(problem.mask != nullptr && problem.mask_per_element ? problem.mask + first : nullptr),
        slots_(slots),
        first_(first),
        keys_(static_cast<Key*>(table.keys)),
        first_slot_(table.first_slot),
        spare_(table.slots) {}

  // Reduces each run of equal slots in registers, for as long as runs are long. Returns how many
  // elements that covered.
  SEGOPS_INLINE int64_t FoldRuns(int64_t count) const {
    const Lanes none = Splat<Rank>(kTableBlock);
    int64_t i = 0;
    for (int64_t runs = 0; i + kStep <= count && (runs - 4) * kMinRunLength <= i; ++runs) {
      const uint32_t slot = slots_[i];
      auto winners = Winners<Ranker>::Empty(none);
      int length;
      do {
        // A lane past the run's end may match too. It is then offered twice, which is harmless.
        const Lanes in_run = Load<Rank>(slots_ + i) == static_cast<Rank>(slot);
        winners.OfferWhere(mask_ ? in_run & Unmasked(i) : in_run, Ranks(i),
                           Iota<Rank>() + static_cast<Rank>(i), none);
        Prefetch(i);
        length = __builtin_ctzll(~ToBits(in_run));
        if (length < kStep) break;
        i += kStep;
        length = 0;
      } while (i + kStep <= count);
      i += length;
      const Lanes best = MaxOfLanes(winners.ranks);
      const Rank winner = -MaxOfLanes(winners.ranks == best ? -winners.indices : -none)[0];
      if (winner < kTableBlock) Raise(keys_[Local(slot)], PackKey(best[0], first_ + winner));
    }
    return i;
  }

  // Updates the table only for elements that beat their slot's best, and returns how many did.
  SEGOPS_INLINE int64_t FoldFiltered(int64_t begin, int64_t end) const {
    alignas(kCacheLine) Rank ranks[kTableBlock], slots[kTableBlock];
    Lanes all_dropped = Splat<Rank>(-1);
    for (int64_t i = begin; i < end; i += kStep) {
      const Lanes slot = LocalSlots(i);
      all_dropped &= slot == static_cast<Rank>(spare_);
      Store(slots + i, slot);
    }
    if (ToBits(~all_dropped) == 0) return 0;  // As for sorted ids in another thread's range.
    // Scalar loads: gather instructions are several times slower on many CPUs.
    for (int64_t i = begin; i < end; i += kStep) {
      Prefetch(i);
#pragma GCC unroll 16
      for (int lane = 0; lane < kStep; ++lane) {
        ranks[i + lane] = KeepScalar(UpperHalf(keys_[slots[i + lane]]));
      }
    }
    uint64_t marks[kTableBlock / 64];
    int64_t words = 0;
    for (int64_t first = begin; first < end; first += 64) {
      uint64_t word = 0;
      for (int64_t i = first; i < Min(first + 64, end); i += kStep) {
        const Lanes rank = Ranks(i), best = Load<Rank>(ranks + i) ^ Ranker::kLowest;
        Lanes wins = rank > best;
        // An empty slot looks like one that holds the lowest value.
        if constexpr (Ranker::kLowestIsAValue) wins |= best == Ranker::kLowest;
        word |= ToBits(wins) << (i - first);
        Store(ranks + i, rank);
      }
      marks[words++] = word;
    }
    uint16_t survivors[kTableBlock + 64];
    const int64_t count = ListOffsets<AppendSparse>(marks, words, survivors);
    for (int64_t j = 0; j < count; ++j) {
      const int64_t i = begin + survivors[j];
      Raise(keys_[slots[i]], PackKey(ranks[i], first_ + i));
    }
    return count;
  }

  SEGOPS_INLINE void FoldAll(int64_t begin, int64_t end) const {
    alignas(kCacheLine) Rank ranks[kTableBlock], slots[kTableBlock];
    alignas(kCacheLine) Key keys[kTableBlock];
    for (int64_t i = begin; i < end; i += kStep) {
      const Lanes rank = Ranks(i);
      Lanes slot = LocalSlots(i);
      if constexpr (!Ranker::kLowestIsAValue) {
        slot = rank == Ranker::kLowest ? Splat<Rank>(spare_) : slot;
      }
      Store(ranks + i, rank);
      Store(slots + i, slot);
    }
    // Packing ahead pays only where it vectorises.
    constexpr bool kPacksAhead = sizeof(Key) == 8;
    for (int32_t i = begin; kPacksAhead && i < static_cast<int32_t>(end); ++i) {
      keys[i] = PackKey(ranks[i], first_ + i);
    }
    const bool is_far = spare_ * sizeof(Key) >= kMinPrefetchedTableBytes;
    for (int64_t i = begin, requested = begin; i < end; i += kStep) {
      Prefetch(i);
      for (; is_far && requested < Min(i + kSlotsAhead, end); requested += kStep) {
#pragma GCC unroll 16
        for (int lane = 0; lane < kStep; ++lane) PrefetchToL2(keys_ + slots[requested + lane]);
      }
#pragma GCC unroll 16
      for (int lane = 0; lane < kStep; ++lane) {
        const int64_t j = i + lane;
        Raise(keys_[slots[j]], kPacksAhead ? keys[j] : PackKey(ranks[j], first_ + j));
      }
    }
  }

  SEGOPS_INLINE void FoldOne(int64_t i) const {
    const Rank rank = ranker_(data_[i]);
    const bool takes_part = Ranker::TakesPart(rank) && (mask_ == nullptr || mask_[i] != 0);
    Raise(keys_[takes_part ? Local(slots_[i]) : spare_], PackKey(rank, first_ + i));
  }

 private:
  // Stops the compiler from building a vector lane by lane.
  SEGOPS_INLINE static Rank KeepScalar(Rank value) {
    asm("" : "+r"(value));
    return value;
  }

  SEGOPS_INLINE Lanes Ranks(int64_t i) const { return ranker_.OfLanes(Load<Rank>(data_ + i)); }

  SEGOPS_INLINE Lanes Unmasked(int64_t i) const { return Load<Rank>(mask_ + i) != 0; }

  // What is dropped goes to the spare slot, whose key nothing beats.
  SEGOPS_INLINE uint32_t Local(uint32_t slot) const { return Min(slot - first_slot_, spare_); }

  SEGOPS_INLINE Lanes LocalSlots(int64_t i) const {
    using Slot = std::make_unsigned_t<Rank>;
    const Vector<Slot> spare = Splat<Slot>(spare_);
    Vector<Slot> slots = Load<Slot>(slots_ + i) - first_slot_;
    slots = slots < spare ? slots : spare;
    return Lanes(mask_ ? (Unmasked(i) ? slots : spare) : slots);
  }

  // The hardware's own prefetcher stops at page borders, and idles while the table is updated.
  SEGOPS_INLINE void Prefetch(int64_t i) const {
    __builtin_prefetch(data_ + i + kTableBlock);
    __builtin_prefetch(slots_ + i + kTableBlock);
  }

  const Ranker ranker_;
  const Bits* const data_;
  const uint8_t* const mask_;
  const int32_t* const slots_;
  const uint32_t first_;
  Key* const keys_;
  const uint32_t first_slot_, spare_;
};

// The worst of all slots' best ranks. Nothing up to it can win anywhere.
template <class Ranker>
SEGOPS_INLINE auto RankToBeat(const KeyTable& table) {
  const auto* keys = static_cast<const KeyFor<Ranker>*>(table.keys);
  auto worst = Ranker::kHighest;
  for (int64_t i = 0; i < table.slots; ++i)
    worst = Min(worst, UpperHalf(keys[i]) ^ Ranker::kLowest);
  return worst;
}

// Whether any of a whole block's values is better than `rank`.
template <class Ranker, class Rank = typename Ranker::Rank>
SEGOPS_INLINE bool AnyBeats(Ranker ranker, const typename Ranker::Bits* data, Rank rank) {
  Vector<Rank> best = Splat(rank);
  for (int64_t i = 0; i < kTableBlock; i += kLanes<Rank>) {
    __builtin_prefetch(data + i + kPrefetchBytes / sizeof *data);
    const Vector<Rank> ranks = ranker.OfLanes(Load<Rank>(data + i));
    best = ranks > best ? ranks : best;
  }
  return ToBits(best > rank) != 0;
}

// Judges by how many of a block's first ids repeat their predecessor.
SEGOPS_INLINE bool StartsWithRuns(const int32_t* slots, int64_t count) {
  if (count <= kRunProbe) return false;
  int32_t changes = 0;
  for (int64_t i = 0; i < kRunProbe; ++i) changes += slots[i] != slots[i + 1];
  return changes * kMinRunLength <= kRunProbe;
}

template <class Ranker>
__attribute__((noinline)) void FoldBlocks(const SegmentProblem& problem, Ranker ranker,
                                          int64_t begin, int64_t end, KeyTable& table) {
  const auto* data = static_cast<const typename Ranker::Bits*>(problem.data);
  auto to_beat = Ranker::kLowest;
  SlotBuffer buffer;
  for (int64_t first = begin; first < end; first += kTableBlock) {
    const int64_t count = Min(kTableBlock, end - first);
    // Once a few segments all hold high values, most blocks end here, their ids unread.
    if (to_beat != Ranker::kLowest && count == kTableBlock &&
        !AnyBeats(ranker, data + first, to_beat)) {
      continue;
    }
    const int32_t* slots = SlotsOfElements(problem, first, count, buffer);
    const TableBlock<Ranker> block(problem, ranker, table, first, slots);
    const int64_t runs_end = StartsWithRuns(slots, count) ? block.FoldRuns(count) : 0;
    const int64_t vectors_end = count - (count - runs_end) % block.kStep;
    if (table.unfiltered_blocks > 0) {
      --table.unfiltered_blocks;
      block.FoldAll(runs_end, vectors_end);
    } else {
      const int64_t winners = block.FoldFiltered(runs_end, vectors_end);
      if (winners * kFilterSelectivity > count) {
        table.unfiltered_blocks = kBlocksBetweenFilterTrials;
      } else if (table.slots <= kMaxSlotsForSkipping && (winners > 0 || first == begin)) {
        to_beat = RankToBeat<Ranker>(table);
      }
    }
    for (int64_t i = vectors_end; i < count; ++i) block.FoldOne(i);
  }
}

void FoldIntoTable(const SegmentProblem& problem, int64_t begin, int64_t end, KeyTable& table) {
  VisitRanker(problem.ordering,
              [&](auto ranker) { FoldBlocks(problem, ranker, begin, end, table); });
}

void WriteTables(const SegmentProblem& problem, const KeyTable& first, int64_t count,
                 int64_t stride, int64_t begin, int64_t end) {
  VisitBits(problem.shape.value_bytes, [&]<class Bits>(Bits) {
    using Key = std::conditional_t<sizeof(Bits) == 8, WideKey, uint64_t>;
    Key* keys = static_cast<Key*>(first.keys);
    for (int64_t table = 1; table < count; ++table) {
      const Key* others = keys + table * stride / sizeof(Key);
      for (int64_t i = begin; i < end; ++i) Raise(keys[i], others[i]);
    }

    const int64_t width = problem.shape.width;
    const uint32_t none = problem.shape.Elements();
    const double reciprocal = 1.0 / static_cast<double>(width);
    (problem.indices + first.first_slot).Visit([=](auto* indices) {
      for (int64_t i = begin; i < end; ++i) {
        const int32_t element = IndexOfKey(keys[i], none);
        indices[i] = width == 1 ? element : static_cast<int32_t>((element + 0.5) * reciprocal);
      }
    });
    if (problem.values == nullptr) return;
    const Bits* data = static_cast<const Bits*>(problem.data);
    Bits* values = static_cast<Bits*>(problem.values) + first.first_slot;
    const Bits empty = problem.empty_value;
    for (int64_t i = begin; i < end; ++i) {
      const uint32_t element = IndexOfKey(keys[i], none);
      values[i] = *(element < none ? data + element : &empty);
    }
  });
}

}  // namespace
}  // namespace segops::cpu
