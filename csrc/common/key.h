// The ordering rule. Each value maps to a score, an integer that is larger when the value is
// better. A key holds the score in its high bits and the inverted index in its low bits. The
// largest key is therefore the best value at the lowest index, no matter in which order keys are
// compared. jax_segops/_core/ordering.py implements the same rule in plain JAX.
#pragma once

#include <cstdint>
#include <type_traits>

#include "common/base.h"
#include "common/element_type.h"

namespace segops {

struct Ordering {
  ElementType type;
  bool smallest;
  bool skip_nan;

  // The size of a value's score, which is an int32 for all but 64-bit values.
  SEGOPS_INLINE int64_t ScoreBytes() const { return Max(type.bytes, 4); }

  // The bits of the worst value of the type, such as -inf when looking for the largest float.
  SEGOPS_INLINE uint64_t WorstBits() const {
    const uint64_t sign = uint64_t{1} << (8 * type.bytes - 1);
    if (type.kind == Kind::kFloat) return smallest ? type.infinity : type.infinity | sign;
    if (type.kind == Kind::kSigned) return smallest ? sign - 1 : sign;
    return !smallest ? 0 : type.kind == Kind::kBool ? 1 : sign | (sign - 1);
  }
};

template <class BitsType, bool kForFloats,
          class ScoreType = std::conditional_t<sizeof(BitsType) == 8, int64_t, int32_t>>
class Scorer {
 public:
  static constexpr bool kIsFloat = kForFloats;
  using Bits = BitsType;
  using Score = ScoreType;
  // A variant whose scores are only as wide as the values, so that a vector holds more of them.
  // Scores narrower than 32 bits cannot be packed into keys.
  using Narrow = Scorer<Bits, kIsFloat, std::make_signed_t<Bits>>;

  // A value narrower than its score is shifted into the score's top bits, so that one formula works
  // for all widths.
  static constexpr int kShift = 8 * (sizeof(Score) - sizeof(Bits));
  static constexpr Score kHighest = INT64_MAX >> (64 - 8 * sizeof(Score));
  static constexpr Score kLowest = ~kHighest;
  // Integers as wide as their score use every possible score, including kLowest. For all other
  // types, kLowest is free to mean "does not take part".
  static constexpr bool kLowestIsAValue = !kIsFloat && kShift == 0;

  SEGOPS_INLINE explicit Scorer(const Ordering& ordering)
      : infinity_(static_cast<Score>(ordering.type.infinity << kShift)),
        nan_score_(ordering.skip_nan ? kLowest : kHighest) {
    if constexpr (kIsFloat) {
      flip_ = ordering.smallest ? kLowest : 0;
    } else {
      flip_ = ordering.type.kind == Kind::kSigned ? 0 : kLowest;
      if (ordering.smallest) flip_ = ~flip_;
      if (kShift > 0) flip_ |= 1;
    }
  }

  // `Lanes` is Score or a vector of Score, holding zero-extended bits.
  template <class Lanes>
  SEGOPS_INLINE Lanes OfLanes(Lanes bits) const {
    if constexpr (kShift > 0) bits = bits << kShift;
    if constexpr (kIsFloat) {
      const Lanes magnitude = bits & kHighest;
      const Lanes score = (bits ^ flip_) < 0 ? -magnitude : magnitude;
      return magnitude > infinity_ ? Lanes{} + nan_score_ : score;
    } else {
      return bits ^ flip_;
    }
  }

  SEGOPS_INLINE Score operator()(Bits bits) const { return OfLanes(static_cast<Score>(bits)); }

  // The value that has this score. A zero comes back without its sign, and a NaN's score gives
  // junk.
  SEGOPS_INLINE Bits BitsOf(Score score) const {
    if constexpr (!kIsFloat) return (score ^ flip_) >> kShift;
    const std::make_unsigned_t<Score> bits = score;
    return (score == 0 ? 0 : (score < 0 ? -bits | kLowest : bits) ^ flip_) >> kShift;
  }

  SEGOPS_INLINE static bool TakesPart(Score score) { return !kIsFloat || score != kLowest; }

 private:
  Score flip_;
  Score infinity_;
  Score nan_score_;
};

// Calls `body` with the Scorer for `ordering`.
template <class Body>
inline __attribute__((always_inline)) auto VisitScorer(const Ordering& ordering, Body body) {
  return VisitBits(ordering.type.bytes, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) > 1) {
      if (ordering.type.kind == Kind::kFloat) return body(Scorer<Bits, true>(ordering));
    }
    return body(Scorer<Bits, false>(ordering));
  });
}

// LinearScorer gives the same order as Scorer, in a form that suits a GPU, where a multiply-add is
// much cheaper than other operations. One class handles both floats and integers, so half as many
// kernels are compiled.
//
// Scores are unsigned. A value's score is the score of zero, plus or minus the value's distance
// from zero. For a float, that distance is its bits without the sign, so positive and negative NaNs
// lie just beyond the two infinities. The score of zero is chosen to put one infinity at an end of
// the unsigned range. The NaNs beyond that infinity then wrap around to the other end, where the
// other NaNs are. All NaNs thus end up above all numbers if they should win, or below all numbers
// if they should be skipped.
template <class Bits>
class LinearScorer {
 public:
  using Score = std::conditional_t<sizeof(Bits) == 8, uint64_t, uint32_t>;

  explicit LinearScorer(const Ordering& ordering)
      : is_float_(ordering.type.kind == Kind::kFloat), step_(ordering.smallest ? kHighest : 1) {
    if (is_float_) {
      const Score infinity = ordering.type.infinity;
      zero_ = ordering.skip_nan ? kHighest - infinity : infinity;
      lowest_number_ = zero_ - infinity;
      if (!ordering.skip_nan) cap_ = zero_ + infinity + 1;
      step_with_sign_ = -step_;
      zero_with_sign_ = zero_ + kSign * step_;
    } else {
      const bool is_signed = ordering.type.kind == Kind::kSigned;
      zero_ = (is_signed ? kHighest / 2 + 1 : 0) - ordering.smallest;
      step_with_sign_ = step_;
      zero_with_sign_ = is_signed ? zero_ - 2 * kSign * step_ : zero_;
    }
  }

  SEGOPS_INLINE Score operator()(Bits bits) const {
    const Score score =
        bits < kSign ? bits * step_ + zero_ : bits * step_with_sign_ + zero_with_sign_;
    return Min(score, cap_);
  }

  SEGOPS_INLINE bool TakesPart(Score score) const { return score >= lowest_number_; }

  // Whether exactly one value has this score, so that BitsOf can recover it. The exceptions are
  // +0.0 and -0.0, which share a score, and the winning NaNs, which share another.
  SEGOPS_INLINE bool HasOneValue(Score score) const {
    return !is_float_ || (score != zero_ && (score != cap_ || cap_ == kHighest));
  }

  // The value that has this score. HasOneValue(score) must be true.
  SEGOPS_INLINE Bits BitsOf(Score score) const {
    const Score distance = (score - zero_) * step_;
    return static_cast<Bits>(is_float_ && distance > kHighest / 2 ? kSign - distance : distance);
  }

 private:
  static constexpr Score kHighest = ~Score{0}, kSign = Score{1} << (8 * sizeof(Bits) - 1);

  bool is_float_;
  // A score is bits * step + zero, where the step is 1 or -1. Values whose sign bit is set use
  // `step_with_sign_` and `zero_with_sign_` in that formula.
  Score step_, zero_, step_with_sign_, zero_with_sign_;
  Score cap_ = kHighest;  // Gives all winning NaNs one score, so that the first of them wins.
  Score lowest_number_ = 0;
};

// A score as an unsigned integer of the same order.
SEGOPS_INLINE uint32_t Unsigned(int32_t score) { return static_cast<uint32_t>(score ^ INT32_MIN); }
SEGOPS_INLINE uint64_t Unsigned(int64_t score) { return static_cast<uint64_t>(score ^ INT64_MIN); }

// Indices are below 2^31, so an inverted index is never zero, and neither is a key. A zero can
// therefore mark an empty slot, and zeroing a table empties it.
SEGOPS_INLINE uint64_t PackKey(int32_t score, uint32_t index) {
  return uint64_t{Unsigned(score)} << 32 | ~index;
}

// Returns the index in `key`, or `none` for an empty slot. `none` must be at least as large as
// every real index.
SEGOPS_INLINE uint32_t IndexOfKey(uint64_t key, uint32_t none) {
  return Min(~static_cast<uint32_t>(key), none);
}

}  // namespace segops
