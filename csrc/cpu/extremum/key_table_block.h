// The three ways to fold a block of elements into a table of keys.
#pragma once

#include <cstdint>

#include "common/key.h"
#include "cpu/extremum/tables.h"
#include "cpu/extremum/winners.h"
#include "cpu/simd/bit_lists.h"

namespace segops::cpu {
namespace {

// Keys for 32-bit and 64-bit scores. A key is twice as wide as its score.

using segops::PackKey;
using WideKey = __uint128_t;

SEGOPS_INLINE WideKey PackKey(int64_t score, uint32_t index) {
  return WideKey{Unsigned(score)} << 64 | ~index;
}

// Sets `best` to the larger of the two keys. It uses no branch, because a branch would often be
// mispredicted on random data.
SEGOPS_INLINE void Raise(uint64_t& best, uint64_t key) { best = Max(best, key); }

SEGOPS_INLINE void Raise(WideKey& best, WideKey key) {
  const uint64_t high = best >> 64, low = best, key_high = key >> 64, key_low = key;
  const uint64_t wins = -static_cast<uint64_t>(best < key);
  best = WideKey{Max(high, key_high)} << 64 | (low ^ ((low ^ key_low) & wins));
}

// The score in a key, with its sign bit still flipped.
SEGOPS_INLINE int32_t UpperHalf(const uint64_t& key) { return static_cast<int32_t>(key >> 32); }
SEGOPS_INLINE int64_t UpperHalf(const WideKey& key) { return static_cast<int64_t>(key >> 64); }

template <class Scorer>
using KeyFor = decltype(PackKey(typename Scorer::Score{}, 0));

// One thread's keys for the slots [first_slot, first_slot + slots). A spare key after them takes
// the dropped elements. The index in a key counts elements, not rows.
struct KeyTable {
  SEGOPS_INLINE KeyTable(Table table, int64_t width)
      : keys(table.memory),
        first_slot(table.segments.begin * width),
        slots(table.Length() * width) {}

  void* keys;
  int64_t first_slot, slots;
};

// To decide whether a block has long runs of equal ids, only its first kRunsToJudgeBy *
// kMinRunLength ids are examined.
constexpr int64_t kRunsToJudgeBy = 4;

// Up to kRowBlock elements, in ascending order.
template <class Bits>
struct Elements {
  int64_t count;
  const Bits* values;
  const int32_t* slots;
  const uint8_t* mask;  // May be null.
  // The elements' numbers. If this is null, they follow each other from `first` on.
  const int32_t* numbers;
  int64_t first;
};

// A block of elements, and the table to fold them into. The methods
// take indices that count from the start of the block. Blocks come in ascending order, so an
// element that ties with the table's best loses.
template <class Scorer>
class TableBlock {
 public:
  using Bits = typename Scorer::Bits;
  using Score = typename Scorer::Score;
  using Key = KeyFor<Scorer>;
  using Lanes = Vector<Score>;
  static constexpr int kStep = kLanes<Score>;

  SEGOPS_INLINE TableBlock(Scorer scorer, const KeyTable& table, const Elements<Bits>& elements)
      : scorer_(scorer),
        data_(elements.values),
        mask_(elements.mask),
        slots_(elements.slots),
        numbers_(elements.numbers),
        first_(elements.first),
        keys_(static_cast<Key*>(table.keys)),
        first_slot_(table.first_slot),
        spare_(table.slots) {}

  // Reduces each run of equal slots in registers, for as long as runs are long. Returns how many
  // elements that covered.
  SEGOPS_INLINE int64_t FoldRuns(int64_t count) const {
    const Lanes none = Splat<Score>(kRowBlock);
    int64_t i = 0;
    for (int64_t runs = 0; i + kStep <= count && (runs - kRunsToJudgeBy) * kMinRunLength <= i;
         ++runs) {
      // Each lane keeps its own winner while whole vectors belong to the run.
      const uint32_t slot = slots_[i];
      auto winners = Winners<Scorer>::Empty(none);
      int length;
      do {
        // A lane past the run's end may match too. It is then offered twice, which is harmless.
        const Lanes in_run = Load<Score>(slots_ + i) == static_cast<Score>(slot);
        winners.OfferWhere(mask_ ? in_run & Unmasked(i) : in_run, Scores(i),
                           Iota<Score>() + static_cast<Score>(i), none);
        Prefetch(i);
        length = __builtin_ctzll(~ToBits(in_run));
        if (length < kStep) break;
        i += kStep;
        length = 0;
      } while (i + kStep <= count);
      i += length;
      // The run's winner is the first among the lanes that hold the best score.
      const Lanes best = MaxOfLanes(winners.scores);
      const Score winner = -MaxOfLanes(winners.scores == best ? -winners.indices : -none)[0];
      if (winner < kRowBlock) Raise(keys_[Local(slot)], PackKey(best[0], Number(winner)));
    }
    return i;
  }

  // Updates the table only for elements that beat their slot's best, and returns how many did.
  SEGOPS_INLINE int64_t FoldFiltered(int64_t begin, int64_t end) const {
    // For each element, `scores` first holds the best score so far of its slot, and is later
    // overwritten with the element's own score.
    alignas(kCacheLine) Score scores[kRowBlock], slots[kRowBlock];
    for (int64_t i = begin; i < end; i += kStep) Store(slots + i, LocalSlots(i));

    // Looks up each slot's best score with scalar loads, because gather instructions are several
    // times slower on many CPUs.
    for (int64_t i = begin; i < end; i += kStep) {
      Prefetch(i);
#pragma GCC unroll 16
      for (int lane = 0; lane < kStep; ++lane) {
        scores[i + lane] = KeepScalar(UpperHalf(keys_[slots[i + lane]]));
      }
    }

    // Sets a bit for each element that beats the best score of its slot.
    uint64_t marks[kRowBlock / 64];
    int64_t words = 0;
    for (int64_t first = begin; first < end; first += 64) {
      uint64_t word = 0;
      for (int64_t i = first; i < Min(first + 64, end); i += kStep) {
        const Lanes score = Scores(i), best = Load<Score>(scores + i) ^ Scorer::kLowest;
        Lanes wins = score > best;
        // An empty slot cannot be told from one that holds the lowest value, so all elements of
        // such a slot are let through.
        if constexpr (Scorer::kLowestIsAValue) wins |= best == Scorer::kLowest;
        word |= ToBits(wins) << (i - first);
        Store(scores + i, score);
      }
      marks[words++] = word;
    }

    uint16_t survivors[kRowBlock + 64];
    const int64_t count = ListDense(marks, words, survivors);
    for (int64_t j = 0; j < count; ++j) {
      const int64_t i = begin + survivors[j];
      Raise(keys_[slots[i]], PackKey(scores[i], Number(i)));
    }
    return count;
  }

  // Prepares slots and keys in vectors, so that an update is a load, a maximum and a store.
  SEGOPS_INLINE void FoldAll(int64_t begin, int64_t end) const {
    alignas(kCacheLine) Score scores[kRowBlock], slots[kRowBlock];
    alignas(kCacheLine) Key keys[kRowBlock];
    for (int64_t i = begin; i < end; i += kStep) {
      const Lanes score = Scores(i);
      Lanes slot = LocalSlots(i);
      if constexpr (!Scorer::kLowestIsAValue) {
        slot = score == Scorer::kLowest ? Splat<Score>(spare_) : slot;
      }
      Store(scores + i, score);
      Store(slots + i, slot);
    }
    // Packing the keys in a loop of their own pays only for 64-bit keys, where it vectorises.
    constexpr bool kPacksAhead = sizeof(Key) == 8;
    for (int32_t i = begin; kPacksAhead && i < static_cast<int32_t>(end); ++i) {
      keys[i] = PackKey(scores[i], Number(i));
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
        Raise(keys_[slots[j]], kPacksAhead ? keys[j] : PackKey(scores[j], Number(j)));
      }
    }
  }

  SEGOPS_INLINE void FoldOne(int64_t i) const {
    const Score score = scorer_(data_[i]);
    const bool takes_part = Scorer::TakesPart(score) && (mask_ == nullptr || mask_[i] != 0);
    Raise(keys_[takes_part ? Local(slots_[i]) : spare_], PackKey(score, Number(i)));
  }

 private:
  SEGOPS_INLINE uint32_t Number(int32_t i) const { return numbers_ ? numbers_[i] : first_ + i; }

  SEGOPS_INLINE Lanes Scores(int64_t i) const { return scorer_.OfLanes(Load<Score>(data_ + i)); }

  SEGOPS_INLINE Lanes Unmasked(int64_t i) const { return Load<Score>(mask_ + i) != 0; }

  // Converts a slot to an index into this table. A slot outside the table maps to the spare slot,
  // whose key nothing can beat.
  SEGOPS_INLINE uint32_t Local(uint32_t slot) const { return Min(slot - first_slot_, spare_); }

  SEGOPS_INLINE Lanes LocalSlots(int64_t i) const {
    using Slot = std::make_unsigned_t<Score>;
    const Vector<Slot> spare = Splat<Slot>(spare_);
    Vector<Slot> slots = Load<Slot>(slots_ + i) - first_slot_;
    slots = slots < spare ? slots : spare;
    return Lanes(mask_ ? (Unmasked(i) ? slots : spare) : slots);
  }

  // The hardware's own prefetcher stops at page borders, and idles while the table is updated.
  SEGOPS_INLINE void Prefetch(int64_t i) const {
    __builtin_prefetch(data_ + i + kRowBlock);
    __builtin_prefetch(slots_ + i + kRowBlock);
  }

  const Scorer scorer_;
  const Bits* const data_;
  const uint8_t* const mask_;
  const int32_t* const slots_;
  const int32_t* const numbers_;
  const uint32_t first_;
  Key* const keys_;
  const uint32_t first_slot_;
  const uint32_t spare_;  // The slot after the table's own.
};

}  // namespace
}  // namespace segops::cpu
