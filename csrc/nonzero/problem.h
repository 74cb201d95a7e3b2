// A batch of nonzero searches as pointers and sizes.
#pragma once

#include <cstdint>

#include "common/base.h"
#include "common/element_type.h"

namespace segops {

class Call;

// For each entry of data[batch, dims...], writes the coordinates of the first `size` nonzeros to
// coordinates[axis][batch, size], and pads them with fill[batch, num_axes].
struct NonzeroProblem {
  static constexpr char kName[] = "nonzero";
  // data[batch..., dims...], fill[batch..., axes] -> counts[batch...], axis0[batch..., size], ...
  static NonzeroProblem Decode(const Call& call);

  static constexpr int kMaxAxes = 64;  // As in NumPy.

  ElementType type;
  const void* data;
  int64_t batch;
  int64_t elements;  // Per entry: the product of dims.
  int64_t size;
  // If false, each count is capped at `size`, so the search may stop once it has found that many.
  bool count_all;
  IntArray fill;
  IntArray counts;
  int num_axes;
  int64_t dims[kMaxAxes];
  void* coordinates[kMaxAxes];  // Of the same type as `counts`.

  SEGOPS_INLINE IntArray Coordinates(int axis, int64_t entry) const {
    return IntArray{coordinates[axis], counts.is_64bit} + entry * size;
  }

  SEGOPS_INLINE int64_t Fill(int axis, int64_t entry) const {
    return fill.Get(entry * num_axes + axis);
  }

  SEGOPS_INLINE void SetCount(int64_t entry, int64_t found) const {
    counts.Set(entry, count_all ? found : Min(found, size));
  }
};

}  // namespace segops
