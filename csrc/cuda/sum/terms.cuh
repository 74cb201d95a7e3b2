// What a row adds to kColumns neighbouring columns of a sum. There is a class for each problem.
// Loading is separate from adding, so that the loads of several rows can be in flight together.
#pragma once

#include <cmath>

#include "cuda/numbers.cuh"
#include "cuda/pack.cuh"
#include "sum/problem.h"
#include "sum_of_winners/problem.h"

namespace segops::cuda {

template <class Problem, class Bits, int kColumns>
class Terms;

template <class Bits, int kColumns>
class Terms<SumProblem, Bits, kColumns> {
  using Number = NumberOf<Bits>;

 public:
  static constexpr int kRowsAtOnce = kRowsInFlight - 1;  // The weights take one row's registers.

  struct Row {
    Pack<Bits, kColumns> values;
    Number weight;
  };

  // All columns of a pack must share their weight.
  static bool CanLoad(const SumProblem& problem) { return problem.HeadWidth() % kColumns == 0; }

  SEGOPS_DEVICE Terms(const SumProblem& problem, uint32_t column)
      : data_(static_cast<const Bits*>(problem.data)),
        weights_(static_cast<const Number*>(problem.weights)),
        heads_(problem.heads),
        head_(HeadOf(column, problem.width, problem.heads)),
        is_bfloat16_(IsBFloat16(problem.data_type)) {}

  // `element` is the position of the row's first column in the data.
  SEGOPS_DEVICE Row Load(uint32_t row, uint64_t element) const {
    return {LoadPack<kColumns>(data_ + element),
            heads_ == 0 ? 1 : __ldg(weights_ + (uint64_t{row} * heads_ + head_))};
  }

  // A compiler may or may not fuse a product with a sum. Asking for it rounds alike everywhere.
  SEGOPS_DEVICE void Add(const Row& row, Number (&sums)[kColumns]) const {
    for (int c = 0; c < kColumns; ++c) {
      sums[c] = std::fma(row.weight, ToNumber(row.values.items[c], is_bfloat16_), sums[c]);
    }
  }

 private:
  const Bits* data_;
  const Number* weights_;
  uint32_t heads_, head_;
  bool is_bfloat16_;
};

template <class Bits, int kColumns>
class Terms<SumOfWinnersProblem, Bits, kColumns> {
  using Number = NumberOf<Bits>;
  // A pack loads 16 bytes of winners, as it does of values.
  using Winner = std::conditional_t<kColumns == 1, int64_t, std::make_signed_t<Bits>>;

 public:
  static constexpr int kRowsAtOnce = kRowsInFlight / 2;  // Each row takes two wide loads.

  struct Row {
    Pack<Number, kColumns> values;
    Pack<Winner, kColumns> winners;
    int32_t number;
  };

  static bool CanLoad(const SumOfWinnersProblem& problem) {
    return problem.width % kColumns == 0 && problem.winners.is_64bit == (sizeof(Winner) == 8) &&
           IsPackAligned<kColumns>(static_cast<const Winner*>(problem.winners.data));
  }

  SEGOPS_DEVICE Terms(const SumOfWinnersProblem& problem, uint32_t /*column*/)
      : data_(static_cast<const Number*>(problem.data)),
        winners_(problem.winners),
        row_numbers_(problem.row_numbers) {}

  SEGOPS_DEVICE Row Load(uint32_t row, uint64_t element) const {
    Row loaded = {LoadPack<kColumns>(data_ + element), {}, __ldg(row_numbers_ + row)};
    if constexpr (kColumns == 1) {
      loaded.winners = {winners_.Get(element)};
    } else {
      loaded.winners = LoadPack<kColumns>(static_cast<const Winner*>(winners_.data) + element);
    }
    return loaded;
  }

  SEGOPS_DEVICE void Add(const Row& row, Number (&sums)[kColumns]) const {
    for (int c = 0; c < kColumns; ++c) {
      if (row.winners.items[c] == row.number) sums[c] += row.values.items[c];
    }
  }

 private:
  const Number* data_;
  IntArray winners_;
  const int32_t* row_numbers_;
};

}  // namespace segops::cuda
