// Where the arrays of each problem of a batch lie in memory.
#pragma once

#include <cstdint>

#include "common/base.h"

namespace segops {

// How many elements each array of a problem advances per step along a batch axis. An array that is
// broadcast along the axis has a stride of zero, so `vmap` need not copy it. Each type of problem
// numbers its arrays in an enum.
struct Strides {
  static constexpr int kMaxArrays = 7;

  int64_t of[kMaxArrays];

  SEGOPS_INLINE Strides Plus(int64_t steps, const Strides& step) const {
    Strides sum = *this;
    for (int i = 0; i < kMaxArrays; ++i) sum.of[i] += steps * step.of[i];
    return sum;
  }

  bool operator==(const Strides&) const = default;
};

// Pointer arithmetic for an array whose element type is known only at run time.
template <class Void>
SEGOPS_INLINE void MoveForward(Void*& pointer, int64_t elements, int64_t element_bytes) {
  pointer = static_cast<char*>(const_cast<void*>(pointer)) + elements * element_bytes;
}

struct BatchAxes {
  static constexpr int kMaxAxes = 8;

  int64_t size;
  int num_axes;
  int64_t sizes[kMaxAxes];  // The innermost axis comes first.
  Strides strides[kMaxAxes];

  SEGOPS_INLINE Strides StartOf(int64_t entry) const {
    Strides start = {};
    SEGOPS_NO_UNROLL
    for (int i = 0; i < num_axes; ++i) {
      int64_t position = entry;
      if (i + 1 < num_axes) {
        entry /= sizes[i];
        position -= entry * sizes[i];
      }
      start = start.Plus(position, strides[i]);
    }
    return start;
  }

  // Whether all entries read the same copy of an array.
  bool IsShared(int array) const {
    for (int i = 0; i < num_axes; ++i) {
      if (strides[i].of[array] != 0) return false;
    }
    return true;
  }
};

// Problems that differ only in where their arrays lie. `Problem::Advance` moves all its pointers.
template <class Problem>
struct Batch : BatchAxes {
  Problem first;

  SEGOPS_INLINE Problem operator[](int64_t entry) const {
    // Copying the problem first would keep it in registers during the loop over the axes.
    const Strides start = StartOf(entry);
    Problem problem = first;
    problem.Advance(start, entry);
    return problem;
  }
};

}  // namespace segops
