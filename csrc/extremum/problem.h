// A segment reduction as pointers and sizes.
#pragma once

#include <cstdint>

#include "common/base.h"
#include "common/key.h"

namespace segops {

class Call;

// The sizes and flags of a problem, without its data. They are known before the call runs, so the
// choice of a strategy and the size of its scratch can depend on them.
struct SegmentShape {
  // With `take`, `rows` is the length of `take`.
  int64_t rows;
  int64_t width;
  int64_t segments;
  // The number of rows in the data, which `take` indexes. Without `take`, it equals `rows`.
  int64_t data_rows;
  // The number of weights per row, or 0 without weights. Each multiplies width / heads neighbouring
  // columns.
  int64_t heads;
  int value_bytes;
  // If false, there is one id per row. It is always false when the width is 1.
  bool ids_per_element;
  // If false, there is no mask or one flag per row. It is true for any mask when the width is 1.
  bool mask_per_element;
  // If true, `ids` holds the segments + 1 offsets at which the segments start and end.
  bool has_offsets;
  bool has_take;
  bool has_mask;
  bool has_fill;
  bool has_indices;

  SEGOPS_INLINE int64_t Elements() const { return rows * width; }
  // A slot is one element of the result: one column of one segment.
  SEGOPS_INLINE int64_t Slots() const { return segments * width; }
  SEGOPS_INLINE int64_t RowBytes() const { return width * value_bytes; }
  SEGOPS_INLINE bool HasMaskPerRow() const { return has_mask && (!mask_per_element || width == 1); }
  // The number of neighbouring columns that share a weight.
  SEGOPS_INLINE int64_t HeadWidth() const { return heads == 0 ? width : width / heads; }
  // The size of a weight or a sum. Those of 16-bit values are float32.
  SEGOPS_INLINE int64_t SumBytes() const { return Max(value_bytes, 4); }
  // The size of a value's score, which is an int32 for all but 64-bit values.
  SEGOPS_INLINE int64_t ScoreBytes() const { return Max(value_bytes, 4); }
  // A lower bound on the size of the inputs. It assumes 32-bit ids, and with `take` it counts the
  // indices in `take` instead of the data.
  SEGOPS_INLINE int64_t InputBytes() const {
    const int64_t ids = has_offsets ? segments : ids_per_element ? Elements() : rows;
    return 4 * ids + rows * (has_take ? 4 : RowBytes());
  }
};

// Reduces row-major data[rows, width] to indices[segments, width] and values[segments, width].
// Absent arrays are null. An empty slot gets the number of rows as its index, and `empty_value` as
// its value.
struct SegmentProblem {
  SegmentShape shape;
  Ordering ordering;
  const void* data;
  IntArray ids;
  bool clip_ids;
  IntArray take;
  const uint8_t* mask;
  const void* weights;
  const void* fill;  // SegmentBatch reads it into `empty_value`.
  uint64_t empty_value;
  IntArray indices;
  void* values;

  // The segment that `id` names, or -1 if it is out of range and ids are not clipped.
  template <class Id>
  SEGOPS_INLINE int32_t SegmentOf(Id id) const {
    const Id last = static_cast<Id>(shape.segments - 1);
    const Id clipped = Min(Max(id, Id{0}), last);
    return static_cast<int32_t>(clip_ids || clipped == id ? clipped : -1);
  }

  // The row of `data` that `row` refers to: take[row], or `row` itself without `take`. Returns -1
  // if take[row] is out of range, in which case the row takes no part.
  SEGOPS_INLINE int64_t SourceOf(int64_t row) const {
    if (!shape.has_take) return row;
    const int64_t source = take.Get(row);
    return static_cast<uint64_t>(source) < static_cast<uint64_t>(shape.data_rows) ? source : -1;
  }

  // Reads one element of `row`. It does not check `take`, so the row must be one that takes part.
  template <class Bits>
  SEGOPS_INLINE Bits Element(int64_t row, int64_t column) const {
    const int64_t source = shape.has_take ? take.Get(row) : row;
    return static_cast<const Bits*>(data)[source * shape.width + column];
  }

  // Stores the winner of `slot`, which lies in `column`.
  template <class Bits>
  SEGOPS_INLINE void SetWinner(int64_t slot, int64_t column, int64_t row) const {
    if (indices.data != nullptr) indices.Set(slot, row);
    if (values != nullptr) SetValue<Bits>(slot, column, row);
  }

  template <class Bits>
  SEGOPS_INLINE void SetValue(int64_t slot, int64_t column, int64_t row) const {
    static_cast<Bits*>(values)[slot] =
        row < shape.rows ? Element<Bits>(row, column) : static_cast<Bits>(empty_value);
  }
};

// How many elements each operand advances per step along a batch axis. An operand that is broadcast
// along the axis has a stride of zero, so `vmap` need not copy it.
struct Strides {
  int64_t data, ids, take, mask, weights, fill;
  // The operand of a backward pass that has a row per segment, besides the data.
  int64_t per_segment;

  SEGOPS_INLINE Strides Plus(int64_t steps, const Strides& step) const {
    return {data + steps * step.data,
            ids + steps * step.ids,
            take + steps * step.take,
            mask + steps * step.mask,
            weights + steps * step.weights,
            fill + steps * step.fill,
            per_segment + steps * step.per_segment};
  }

  bool operator==(const Strides&) const = default;
};

// The problem of the batch entry whose operands begin at `start`. The caller must still point the
// results at that entry.
SEGOPS_INLINE SegmentProblem OperandsAt(const SegmentProblem& first, const Strides& start) {
  SegmentProblem problem = first;
  problem.data = static_cast<const char*>(first.data) + start.data * first.shape.value_bytes;
  problem.ids = first.ids + start.ids;
  if (first.shape.has_take) problem.take = first.take + start.take;
  if (first.mask != nullptr) problem.mask += start.mask;
  problem.weights =
      static_cast<const char*>(first.weights) + start.weights * first.shape.SumBytes();
  return problem;
}

struct BatchAxes {
  static constexpr int kMaxAxes = 8;

  int64_t size;
  int num_axes;
  // The innermost axis comes first.
  int64_t sizes[kMaxAxes];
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

  // Whether all entries read the same array of an operand.
  bool IsShared(int64_t Strides::* operand) const {
    for (int i = 0; i < num_axes; ++i) {
      if (strides[i].*operand != 0) return false;
    }
    return true;
  }
};

// A batch of problems that all have the same shape.
struct SegmentBatch : BatchAxes {
  static constexpr char kName[] = "segment_reduce";
  // data[batch..., data rows, width], ids or offsets, take?, mask?, weights?, fill?
  //   -> indices?, values?[batch..., segments, width]
  static SegmentBatch Decode(const Call& call);

  SegmentProblem first;
  // Tests and benchmarks can ask for a strategy by its number. It is -1 in all other calls.
  int64_t forced_strategy;

  SEGOPS_INLINE SegmentProblem operator[](int64_t entry) const {
    const Strides start = StartOf(entry);
    SegmentProblem problem = OperandsAt(first, start);
    const int64_t slot = entry * first.shape.Slots();
    const int bytes = first.shape.value_bytes;
    if (first.indices.data != nullptr) problem.indices = first.indices + slot;
    if (first.values != nullptr) problem.values = static_cast<char*>(first.values) + slot * bytes;
    if (first.fill != nullptr) problem.empty_value = LoadBits(first.fill, start.fill, bytes);
    return problem;
  }
};

// The transpose of a reduction: each slot's cotangent goes to the row that won the slot. With
// `take`, one row of the data can win in several segments, so its cotangents are summed, and they
// must be float32 or float64.
struct GradientBatch : BatchAxes {
  static constexpr char kName[] = "segment_gradient";
  // data[batch..., segments, width], winners of that shape, ids or offsets, take?
  //   -> gradient[batch..., data rows, width]
  static GradientBatch Decode(const Call& call);

  // Says which rows lie in which segment. Its `data` has a row per segment, and it has no results.
  SegmentProblem first;
  IntArray winners;
  void* gradient;
};

}  // namespace segops
