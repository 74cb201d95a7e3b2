// Checks and decodes what the calls of several operations on segments have in common.
#pragma once

#include <array>

#include "common/key.h"
#include "ffi/call.h"
#include "grouping/grouping.h"

namespace segops {

using Dims = std::span<const int64_t>;

// Every operand and result is a batch of matrices.
inline Dims BatchOf(const Array& array) {
  Require(array.Rank() >= 2, "arrays must have at least two axes");
  return array.dims.first(array.Rank() - 2);
}
inline int64_t RowsOf(const Array& array) { return array.dims[BatchOf(array).size()]; }
inline int64_t WidthOf(const Array& array) { return array.dims[BatchOf(array).size() + 1]; }

// `data` is an operand or a result with the shape of the rows that are grouped.
Grouping DecodeGrouping(const Call& call, const Array& data, int64_t segments);

// An operation's own arrays, in the order of their numbers.
using OwnArrays = std::array<std::optional<Array>, Strides::kMaxArrays - Grouping::kNumArrays>;
// Works out the strides of the grouping's arrays and of `own`, along the batch axes of `result`.
BatchAxes DecodeBatchAxes(const Call& call, const Array& result, const OwnArrays& own);

// The number of weights per row, for rows of `width` values of `type`.
int64_t DecodeHeads(const Array& weights, int64_t rows, int64_t width, ElementType type);

Ordering DecodeOrdering(const Call& call, const Array& data);

}  // namespace segops
