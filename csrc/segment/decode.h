// Decoding helpers for operations whose operands are segmented rows, like those of the reduction.
#pragma once

#include "ffi/call.h"
#include "segment/problem.h"

namespace segops {

using Dims = std::span<const int64_t>;

// Every operand and result is a batch of matrices.
inline Dims BatchOf(const Array& array) {
  Require(array.Rank() >= 2, "arrays must have at least two axes");
  return array.dims.first(array.Rank() - 2);
}
inline int64_t RowsOf(const Array& array) { return array.dims[BatchOf(array).size()]; }
inline int64_t WidthOf(const Array& array) { return array.dims[BatchOf(array).size() + 1]; }

// Decodes and checks the operands and the ordering, for a batch with the axes `batch_dims`. The
// result pointers are left null for the caller to set.
SegmentBatch DecodeSegmentedRows(const Call& call, Dims batch_dims, int64_t segments);

}  // namespace segops
