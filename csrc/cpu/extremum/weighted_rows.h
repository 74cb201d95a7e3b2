// A reduction with weights can multiply a few rows at a time into a small buffer, and reduce that
// in place of the data. This works for any float type and any number of heads.
#pragma once

#include "cpu/extremum/thresholds.h"
#include "cpu/grouping/row_window.h"
#include "cpu/simd/numbers.h"

namespace segops::cpu {
namespace {

// Column c of the i-th of some rows is array[starts[i] + c]. A vector may be loaded from it as
// long as it ends within `size` elements.
struct RowValues {
  const void* array;
  int64_t size;
  const int64_t* starts;
};

class WeightedRows {
 public:
  // How many rows fit.
  SEGOPS_INLINE static int64_t Capacity(const ExtremumProblem& problem, Range columns) {
    return Min(kRowBatch, kBytes / ((columns.end - columns.begin) * problem.ValueBytes()));
  }

  // Multiplies `columns` of the window's `rows`, and rounds the products to the type of the data.
  __attribute__((noinline)) RowValues Multiply(const ExtremumProblem& problem,
                                               const RowWindow& window, Range rows, Range columns) {
    VisitNumber(problem.ordering.type, [&]<class Value>(Value) __attribute__((always_inline)) {
      MultiplyAs<Value>(problem, window, rows, columns);
    });
    return {products_, kMaxInt32, starts_};  // The padding makes every whole vector readable.
  }

 private:
  static constexpr int64_t kBytes = 4 * kColumnTile * sizeof(double);

  template <class Value>
  SEGOPS_INLINE void MultiplyAs(const ExtremumProblem& problem, const RowWindow& window, Range rows,
                                Range columns) {
    using Sum = SumOf<Value>;
    constexpr int kStep = kLanes<Sum>;
    const auto* const data = static_cast<const Value*>(problem.data);
    const auto* const weights = static_cast<const Sum*>(problem.weights);
    const int64_t width = problem.width, heads = problem.heads, elements = problem.Elements();
    const int64_t data_size = problem.grouping.data_rows * width,
                  count = columns.end - columns.begin;
    const bool is_per_element = heads == width;
    const int64_t head_width = width / heads, first_head = columns.begin / head_width;
    Value* const products = reinterpret_cast<Value*>(products_);

    // A store may spill over into the next head or row, which then overwrites it.
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const int64_t to = starts_[i - rows.begin] = (i - rows.begin) * count - columns.begin;
      const int64_t from = window.starts[i], row = window.rows[i] * heads;
      if (from < 0) continue;
      __builtin_prefetch(weights + window.rows[window.Ahead(i)] * heads + first_head);
      const auto multiply = [&](int64_t c, Vector<Sum> weight,
                                int64_t readable) __attribute__((always_inline)) {
        StoreRounded(products + (to + c), weight * LoadNumbers(data + from + c, readable));
      };
      if (is_per_element) {
        for (int64_t c = columns.begin; c < columns.end; c += kStep) {
          multiply(c, LoadNumbers(weights + row + c, elements - row - c), data_size - from - c);
        }
        continue;
      }
      for (int64_t head = first_head, c = columns.begin; c < columns.end; ++head) {
        const int64_t end = Min((head + 1) * head_width, columns.end);
        const Vector<Sum> weight = SplatNumber(weights[row + head]);
        for (; c + 4 * kStep <= end; c += 4 * kStep) {
#pragma GCC unroll 4
          for (int v = 0; v < 4; ++v) multiply(c + v * kStep, weight, kStep);
        }
        for (; c < end; c += kStep) multiply(c, weight, data_size - from - c);
        c = end;
      }
    }
  }

  alignas(kCacheLine) char products_[kBytes + kWidestVectorBytes];
  int64_t starts_[kRowBatch];
};

}  // namespace
}  // namespace segops::cpu
