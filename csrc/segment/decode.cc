#include "ffi/call.h"
#include "segment/problem.h"

namespace segops {
namespace {

// Whether ids or a mask have an entry per element and not per row.
bool IsPerElement(const Array& operand, const SegmentShape& shape, size_t rank) {
  Require(operand.Rank() == rank, "ids and mask must have the rank of data");
  const int64_t rows = operand.dims[rank - 2], width = operand.dims[rank - 1];
  Require(rows == shape.rows && (width == 1 || width == shape.width),
          "ids and mask must have an entry per row or per element of data");
  return width == shape.width;
}

int64_t BatchStride(const Array& operand, size_t axis, int64_t size) {
  const auto dims = operand.dims;
  Require(dims[axis] == 1 || dims[axis] == size, "operands must broadcast to the result's batch");
  int64_t stride = dims[axis] == 1 ? 0 : 1;
  for (size_t i = axis + 1; i < dims.size(); ++i) stride *= dims[i];
  return stride;
}

// Adds a slower axis, as part of the last one if every operand runs on from one to the other.
void AddBatchAxis(SegmentBatch& batch, const SegmentBatch::Axis& axis) {
  batch.size *= axis.size;
  if (axis.size == 1) return;
  if (batch.num_axes > 0) {
    SegmentBatch::Axis& last = batch.axes[batch.num_axes - 1];
    if (axis.data_stride == last.data_stride * last.size &&
        axis.ids_stride == last.ids_stride * last.size &&
        axis.mask_stride == last.mask_stride * last.size) {
      last.size *= axis.size;
      return;
    }
  }
  Require(batch.num_axes < SegmentBatch::kMaxAxes, "too many differently broadcast batch axes");
  batch.axes[batch.num_axes++] = axis;
}

}  // namespace

SegmentBatch SegmentBatch::Decode(const Call& call) {
  const Array data = call.Operand("data"), ids = call.Operand("ids");
  const Array indices = call.Result("indices");
  const std::optional<Array> mask = call.FindOperand("mask"), values = call.FindResult("values");
  const size_t rank = data.Rank();
  Require(rank >= 2 && indices.Rank() == rank, "data and indices must have one rank, at least 2");

  SegmentBatch batch{};
  SegmentProblem& problem = batch.first;
  problem.ordering = {data.type, call.Option("smallest") != 0, call.Option("skip_nan") != 0};
  Require(problem.ordering.type.kind != Kind::kComplex, "data must not be complex");

  SegmentShape& shape = problem.shape;
  shape = {data.dims[rank - 2], data.dims[rank - 1], indices.dims[rank - 2],
           problem.ordering.type.bytes, false};
  Require(indices.dims[rank - 1] == shape.width, "indices must have the width of data");
  Require(shape.rows <= kMaxInt32 && shape.segments <= kMaxInt32,
          "rows and segments must not exceed 2^31 - 1");
  shape.ids_per_element = IsPerElement(ids, shape, rank) && shape.width > 1;

  problem.data = data.data;
  problem.ids = ids.Ints();
  problem.clip_ids = call.Option("clip_ids") != 0;
  problem.indices = indices.Ints();
  problem.empty_value = call.Option("empty_value");

  if (mask) {
    Require(mask->type.bytes == 1, "mask must be bool");
    problem.mask = static_cast<const uint8_t*>(mask->data);
    problem.mask_per_element = IsPerElement(*mask, shape, rank);
    Require(problem.mask_per_element || !shape.ids_per_element,
            "ids per element need a mask per element");
  }
  if (values) {
    Require(values->type == data.type && values->Extends(indices, rank),
            "values must have the dtype of data and the shape of indices");
    problem.values = values->data;
  }

  batch.size = 1;
  for (size_t axis = rank - 2; axis-- > 0;) {
    const int64_t size = indices.dims[axis];
    AddBatchAxis(batch, {size, BatchStride(data, axis, size), BatchStride(ids, axis, size),
                         mask ? BatchStride(*mask, axis, size) : 0});
  }
  return batch;
}

}  // namespace segops
