// A summation for each row of the gradient, whose terms are the cotangents that its rows won.
#include "cuda/kernels.h"
#include "cuda/sum/summation.cuh"

namespace segops::cuda {
namespace {

template <class Bits, int kColumns>
class Terms<WinnersProblem, Bits, kColumns> {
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

  static bool CanLoad(const WinnersProblem& problem) {
    return problem.width % kColumns == 0 && problem.winners.is_64bit == (sizeof(Winner) == 8) &&
           IsPackAligned<kColumns>(static_cast<const Bits*>(problem.cotangents)) &&
           IsPackAligned<kColumns>(static_cast<const Winner*>(problem.winners.data));
  }

  SEGOPS_DEVICE Terms(const WinnersProblem& problem, uint32_t /*column*/)
      : cotangents_(static_cast<const Number*>(problem.cotangents)),
        winners_(problem.winners),
        row_numbers_(problem.row_numbers) {}

  SEGOPS_DEVICE Row Load(uint32_t row, uint64_t element) const {
    Row loaded = {LoadPack<kColumns>(cotangents_ + element), {}, __ldg(row_numbers_ + row)};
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
  const Number* cotangents_;
  IntArray winners_;
  const int32_t* row_numbers_;
};

}  // namespace

int64_t ScratchBytes(const WinnersBatch& batch) {
  return batch.first.is_sorted_by_source ? BytesOrDeclined(batch) : kDeclined;
}

void Run(const WinnersBatch& batch, void* scratch, cudaStream_t stream) {
  VisitBits(batch.first.data_type.bytes, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) >= 4) SumAs<Bits>(batch, batch.first.gradient, scratch, stream);
  });
}

}  // namespace segops::cuda
