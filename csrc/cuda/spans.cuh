// A scan of a long array in two launches, in which no block waits for another.
//
// The array is cut into spans, one for each block. The first launch finds each span's total. In the
// second, each block combines the totals before its own span, and carries on from there.
#pragma once

#include "cuda/block_scan.cuh"

namespace segops::cuda {

class Spans {
 public:
  // Every span but the last has at least `min_length` items.
  Spans(int64_t items, int64_t min_length)
      : items_(items), length_(Max(min_length, CeilDiv(items, kMaxSpans))) {
    count = CeilDiv(items, length_);
  }

  // Empty for a span past the last.
  SEGOPS_DEVICE Range operator[](int64_t span) const {
    return {Min(span * length_, items_), Min((span + 1) * length_, items_)};
  }

  int64_t count;

 private:
  int64_t items_, length_;
};

// Combines the first `count` totals. All threads of the block must call this, and all get the
// result.
template <class Combine, class T>
SEGOPS_DEVICE T CombineTotals(const T* totals, int64_t count) {
  T own = 0;
  for (int i = threadIdx.x; i < count; i += kBlockThreads) own = Combine()(own, totals[i]);
  return ScanBlock<Combine>(own).total;
}

}  // namespace segops::cuda
