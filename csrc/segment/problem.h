// A segment reduction as pointers and sizes.
#pragma once

#include <cstdint>

#include "common/base.h"
#include "common/key.h"

namespace segops {

class Call;

// All that the choice of a strategy and the size of its scratch may depend on.
struct SegmentShape {
  int64_t rows;
  int64_t width;
  int64_t segments;
  int value_bytes;
  bool ids_per_element;  // Otherwise one id per row. False when width is 1.

  SEGOPS_INLINE int64_t Elements() const { return rows * width; }
  SEGOPS_INLINE int64_t Slots() const { return segments * width; }
};

// Reduces row-major data[rows, width] to indices[segments, width]. An empty slot gets `rows`.
struct SegmentProblem {
  SegmentShape shape;
  Ordering ordering;
  const void* data;
  IntArray ids;
  bool clip_ids;
  const uint8_t* mask;    // May be null.
  bool mask_per_element;  // Otherwise one per row. True when width is 1 or ids are per element.
  IntArray indices;
  void* values;  // May be null.
  uint64_t empty_value;

  // The segment that `id` names, or -1.
  template <class Id>
  SEGOPS_INLINE int32_t SegmentOf(Id id) const {
    const Id last = static_cast<Id>(shape.segments - 1);
    const Id clipped = Min(Max(id, Id{0}), last);
    return static_cast<int32_t>(clip_ids || clipped == id ? clipped : -1);
  }

  // Stores the winner of `slot`, which lies in `column`.
  template <class Bits>
  SEGOPS_INLINE void SetWinner(int64_t slot, int64_t column, int64_t row) const {
    indices.Set(slot, row);
    if (values != nullptr) SetValue<Bits>(slot, column, row);
  }

  template <class Bits>
  SEGOPS_INLINE void SetValue(int64_t slot, int64_t column, int64_t row) const {
    static_cast<Bits*>(values)[slot] =
        row < shape.rows ? static_cast<const Bits*>(data)[row * shape.width + column]
                         : static_cast<Bits>(empty_value);
  }
};

// Problems of one shape. An operand's stride is zero along the batch axes that it lacks, so
// `vmap` copies nothing.
struct SegmentBatch {
  static constexpr char kName[] = "segment_reduce";
  // data[batch..., rows, width], ids, mask? -> indices[batch..., segments, width], values?
  static SegmentBatch Decode(const Call& call);

  static constexpr int kMaxAxes = 8;

  struct Axis {
    int64_t size;
    int64_t data_stride, ids_stride, mask_stride;  // In elements.
  };

  SegmentProblem first;
  int64_t size;
  int num_axes;
  Axis axes[kMaxAxes];  // Fastest first.

  SEGOPS_INLINE SegmentProblem operator[](int64_t entry) const {
    int64_t data = 0, ids = 0, mask = 0, rest = entry;
    SEGOPS_NO_UNROLL
    for (int i = 0; i < num_axes; ++i) {
      int64_t position = rest;
      if (i + 1 < num_axes) {
        rest /= axes[i].size;
        position -= rest * axes[i].size;
      }
      data += position * axes[i].data_stride;
      ids += position * axes[i].ids_stride;
      mask += position * axes[i].mask_stride;
    }
    SegmentProblem problem = first;
    const int64_t slot = entry * first.shape.Slots();
    const int bytes = first.shape.value_bytes;
    problem.data = static_cast<const char*>(first.data) + data * bytes;
    problem.ids = first.ids + ids;
    problem.indices = first.indices + slot;
    if (first.mask != nullptr) problem.mask += mask;
    if (first.values != nullptr) problem.values = static_cast<char*>(first.values) + slot * bytes;
    return problem;
  }
};

}  // namespace segops
