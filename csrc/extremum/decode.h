// Decoding helpers for operations whose operands are segmented rows, like those of the reduction.
#pragma once

#include "extremum/problem.h"
#include "ffi/call.h"

namespace segops {

using Dims = std::span<const int64_t>;

// Every operand and result is a batch of matrices.
inline Dims BatchOf(const Array& array) {
  Require(array.Rank() >= 2, "arrays must have at least two axes");
  return array.dims.first(array.Rank() - 2);
}
inline int64_t RowsOf(const Array& array) { return array.dims[BatchOf(array).size()]; }
inline int64_t WidthOf(const Array& array) { return array.dims[BatchOf(array).size() + 1]; }

// The operands found so far, whose batch axes DecodeBatchAxes needs.
struct Operands {
  std::optional<Array> data, ids, take, mask, weights, fill, per_segment;
};

// Decodes which rows belong to which segment, given `in.data`. Returns a problem with its shape,
// type, data, ids, `take`, mask and weights set, and adds those operands to `in`.
SegmentProblem DecodeRows(const Call& call, Operands& in, int64_t data_rows, int64_t segments);

// Works out each operand's stride along each of the batch axes `dims`.
void DecodeBatchAxes(const Operands& in, Dims dims, BatchAxes& batch);

// Decodes and checks the operands and the ordering, for a batch with the axes `batch_dims`. The
// result pointers are left null for the caller to set.
SegmentBatch DecodeSegmentedRows(const Call& call, Dims batch_dims, int64_t segments);

}  // namespace segops
