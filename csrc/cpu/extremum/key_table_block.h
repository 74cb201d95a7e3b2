// The three ways to fold a block of elements into a table of keys.
#pragma once

#include <cstdint>

#include "common/key.h"
#include "cpu/extremum/strategies.h"
#include "cpu/simd/bit_lists.h"
#include "cpu/simd/scores.h"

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

SEGOPS_INLINE int32_t ScoreOf(const uint64_t& key) { return (key >> 32) ^ INT32_MIN; }
SEGOPS_INLINE int64_t ScoreOf(const WideKey& key) { return (key >> 64) ^ INT64_MIN; }

template <class Scorer>
using KeyFor = decltype(PackKey(typename Scorer::Score{}, 0));

// One thread's keys for the slots [first_slot, first_slot + slots). A spare key after them takes
// the dropped elements. The index in a key counts elements, not rows.
//
// If KeyTableFilters, a bound for each of those keys comes next. That is a score which the key has
// reached, though it may have risen since. The bounds take half as much of the cache as the keys.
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
  using Slot = std::make_unsigned_t<Score>;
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
        spare_(table.slots),
        bounds_(reinterpret_cast<Score*>(keys_ + spare_ + 1)) {}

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

  SEGOPS_INLINE void RefreshBounds() const {
    for (int64_t slot = 0; slot <= spare_; ++slot) bounds_[slot] = ScoreOf(keys_[slot]);
  }

  // Updates the table only for elements that beat their slot's bound, and returns how many did.
  // The number of elements must be a multiple of 64.
  SEGOPS_INLINE int64_t FoldFiltered(int64_t begin, int64_t end) const {
    alignas(kCacheLine) Slot slots[kRowBlock];
    for (int64_t i = begin; i < end; i += kStep) Store(slots + i, LocalSlots(i));

    uint64_t marks[kRowBlock / 64], any = 0;
    int64_t words = 0;
    for (int64_t first = begin; first < end; first += 64) {
      any |= marks[words++] = ToWord<Score>([&](int i) __attribute__((always_inline)) {
        if (i * sizeof(Score) % kCacheLine == 0) Prefetch(first + i);
        // Gather instructions are slower than these scalar loads on many CPUs.
        const SlotGroup group(slots + first + i);
        const Lanes bound = FromLanes<Score>([&](int lane) { return bounds_[group[lane]]; });
        const Lanes wins = Scores(first + i) > bound;
        // An empty slot cannot be told from one that holds the lowest value, so all elements of
        // such a slot are let through.
        return Scorer::kLowestIsAValue ? wins | (bound == Scorer::kLowest) : wins;
      });
    }
    if (any == 0) return 0;

    uint16_t survivors[kRowBlock + 64];
    const int64_t count = ListSparse(marks, words, survivors);
    // The slots are looked up first for the reason that SlotGroup gives. The survivors ascend, so
    // their slots can move down in place.
    Key keys[kRowBlock];
    for (int64_t j = 0; j < count; ++j) {
      const int64_t i = begin + survivors[j];
      slots[j] = slots[i];
      keys[j] = PackKey(scorer_(data_[i]), Number(i));
    }
    for (int64_t j = 0; j < count; ++j) {
      const Slot slot = slots[j];
      Raise(keys_[slot], keys[j]);
      bounds_[slot] = ScoreOf(keys_[slot]);
    }
    return count;
  }

  // Prepares slots and keys in vectors, kSlotsAhead elements before they update the table. An
  // update is then a load, a maximum and a store.
  SEGOPS_INLINE void FoldAll(int64_t begin, int64_t end) const {
    alignas(kCacheLine) Slot slots[kRowBlock];
    alignas(kCacheLine) Key keys[kRowBlock];
    const bool is_far = spare_ * sizeof(Key) >= kMinPrefetchedTableBytes;
    const auto prepare = [&](int64_t i) __attribute__((always_inline)) {
      Prefetch(i);
      const Lanes score = Scores(i);
      Lanes slot = LocalSlots(i);
      if constexpr (Scorer::kIsFloat) slot = score == Scorer::kLowest ? Splat<Score>(spare_) : slot;
      Store(slots + i, slot);
      // These are the two halves of each key, as PackKey makes them.
      const Lanes number = numbers_ ? Load<Score>(numbers_ + i) : Iota<Score>() + Score(first_ + i);
      StoreInterleaved(keys + i, number ^ Score(UINT32_MAX), score ^ Scorer::kLowest);
      if (!is_far) return;
#pragma GCC unroll 16
      for (int lane = 0; lane < kStep; ++lane) PrefetchToL2(keys_ + slots[i + lane]);
    };
    for (int64_t i = begin; i < Min(begin + kSlotsAhead, end); i += kStep) prepare(i);
    for (int64_t i = begin; i < end; i += kStep) {
      if (i + kSlotsAhead < end) prepare(i + kSlotsAhead);
      const SlotGroup group(slots + i);
#pragma GCC unroll 16
      for (int lane = 0; lane < kStep; ++lane) Raise(keys_[group[lane]], keys[i + lane]);
    }
  }

  SEGOPS_INLINE void FoldOne(int64_t i) const {
    const Score score = scorer_(data_[i]);
    const bool takes_part = Scorer::TakesPart(score) && (mask_ == nullptr || mask_[i] != 0);
    Raise(keys_[takes_part ? Local(slots_[i]) : spare_], PackKey(score, Number(i)));
  }

 private:
  // The slots of one vector, in scalar registers. Loading them all first spares each the wait for
  // the store before it, and one load fetches two that have 32 bits.
  struct SlotGroup {
    static constexpr int kInWord = sizeof(uint64_t) / sizeof(Slot);
    uint64_t words[kStep / kInWord];

    SEGOPS_INLINE explicit SlotGroup(const Slot* slots) {
#pragma GCC unroll 8
      for (int i = 0; i < kStep; i += kInWord)
        words[i / kInWord] = KeepScalar(LoadAs<uint64_t>(slots + i));
    }
    SEGOPS_INLINE Slot operator[](int lane) const {
      return words[lane / kInWord] >> 32 * (lane % kInWord);
    }
  };

  SEGOPS_INLINE uint32_t Number(int32_t i) const { return numbers_ ? numbers_[i] : first_ + i; }

  SEGOPS_INLINE Lanes Scores(int64_t i) const { return scorer_.OfLanes(Load<Score>(data_ + i)); }

  SEGOPS_INLINE Lanes Unmasked(int64_t i) const { return Load<Score>(mask_ + i) != 0; }

  // Converts a slot to an index into this table. A slot outside the table maps to the spare slot,
  // whose key nothing can beat.
  SEGOPS_INLINE uint32_t Local(uint32_t slot) const { return Min(slot - first_slot_, spare_); }

  SEGOPS_INLINE Lanes LocalSlots(int64_t i) const {
    const Vector<Slot> spare = Splat<Slot>(spare_);
    Vector<Slot> slots = Load<Slot>(slots_ + i) - first_slot_;
    slots = slots < spare ? slots : spare;
    return Lanes(mask_ ? (Unmasked(i) ? slots : spare) : slots);
  }

  // The hardware's own prefetcher stops at page borders, and idles while the table is updated.
  SEGOPS_INLINE void Prefetch(int64_t i) const {
    __builtin_prefetch(data_ + i + kPrefetchBytes / sizeof *slots_);
    __builtin_prefetch(slots_ + i + kPrefetchBytes / sizeof *slots_);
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
  Score* const bounds_;
};

}  // namespace
}  // namespace segops::cpu
