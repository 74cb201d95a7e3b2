// A summation whose terms are weighted rows.
#include <cmath>

#include "cuda/kernels.h"
#include "cuda/sum/summation.cuh"

namespace segops::cuda {
namespace {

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
  static bool CanLoad(const SumProblem& problem) {
    return problem.HeadWidth() % kColumns == 0 &&
           IsPackAligned<kColumns>(static_cast<const Bits*>(problem.data));
  }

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

}  // namespace

int64_t ScratchBytes(const SumBatch& batch) {
  return batch.first.IsPlain() ? BytesOrDeclined(batch) : kDeclined;
}

void Run(const SumBatch& batch, void* scratch, cudaStream_t stream) {
  VisitBits(batch.first.data_type.bytes, [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) >= 2) SumAs<Bits>(batch, batch.first.per_segment, scratch, stream);
  });
}

}  // namespace segops::cuda
