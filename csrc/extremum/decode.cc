#include "extremum/decode.h"

#include <algorithm>

namespace segops {
namespace {

int64_t StrideOf(const std::optional<Array>& operand, Dims batch, size_t axis) {
  if (!operand) return 0;
  const Dims dims = operand->dims;
  Require(dims[axis] == 1 || dims[axis] == batch[axis],
          "operands must broadcast to the result's batch");
  int64_t stride = dims[axis] == 1 ? 0 : 1;
  for (size_t i = axis + 1; i < dims.size(); ++i) stride *= dims[i];
  return stride;
}

// Whether the ids or the mask have one value per element of the data, rather than one per row.
bool IsPerElement(const Array& operand, const SegmentShape& shape) {
  const int64_t width = WidthOf(operand);
  Require(RowsOf(operand) == shape.rows && (width == 1 || width == shape.width),
          "ids and mask must have an entry per row or per element of data");
  return width == shape.width;
}

void DecodeMask(const Array& mask, SegmentProblem& problem) {
  SegmentShape& shape = problem.shape;
  Require(mask.type.bytes == 1, "mask must be bool");
  problem.mask = static_cast<const uint8_t*>(mask.data);
  shape.has_mask = true;
  shape.mask_per_element = IsPerElement(mask, shape);
  Require(shape.mask_per_element || !shape.ids_per_element,
          "ids per element need a mask per element");
}

void DecodeWeights(const Array& weights, SegmentProblem& problem) {
  SegmentShape& shape = problem.shape;
  Require(weights.type == SumTypeOf(problem.ordering.type),
          "weights must have the dtype of data, or float32 for 16-bit floats");
  shape.heads = WidthOf(weights);
  Require(RowsOf(weights) == shape.rows && shape.heads > 0 && shape.width % shape.heads == 0,
          "weights must have a row per row, whose length divides the width of data");
  problem.weights = weights.data;
}

}  // namespace

// Two neighbouring axes are merged into one if, for every operand, a step along the outer axis
// equals a full pass along the inner one.
void DecodeBatchAxes(const Operands& in, Dims dims, BatchAxes& batch) {
  for (const auto& operand :
       {&in.data, &in.ids, &in.take, &in.mask, &in.weights, &in.fill, &in.per_segment}) {
    Require(!*operand || (*operand)->Rank() == dims.size() + 2, "all arrays must have one rank");
  }
  batch.size = 1;
  batch.num_axes = 0;
  for (size_t axis = dims.size(); axis-- > 0;) {
    const Strides step = {StrideOf(in.data, dims, axis),       StrideOf(in.ids, dims, axis),
                          StrideOf(in.take, dims, axis),       StrideOf(in.mask, dims, axis),
                          StrideOf(in.weights, dims, axis),    StrideOf(in.fill, dims, axis),
                          StrideOf(in.per_segment, dims, axis)};
    batch.size *= dims[axis];
    if (dims[axis] == 1) continue;
    const int last = batch.num_axes - 1;
    if (last >= 0 && step == Strides{}.Plus(batch.sizes[last], batch.strides[last])) {
      batch.sizes[last] *= dims[axis];
      continue;
    }
    Require(batch.num_axes < BatchAxes::kMaxAxes, "too many differently broadcast batch axes");
    batch.sizes[batch.num_axes] = dims[axis];
    batch.strides[batch.num_axes++] = step;
  }
}

SegmentProblem DecodeRows(const Call& call, Operands& in, int64_t data_rows, int64_t segments) {
  SegmentProblem problem = {};
  SegmentShape& shape = problem.shape;
  in.take = call.FindOperand("take");
  shape.has_take = in.take.has_value();
  shape.rows = in.take ? RowsOf(*in.take) : data_rows;
  shape.width = WidthOf(*in.data);
  shape.segments = segments;
  shape.data_rows = data_rows;
  shape.value_bytes = in.data->type.bytes;
  Require(segments >= 0 && std::max({shape.rows, data_rows, segments}) <= kMaxInt32,
          "rows and segments must not exceed 2^31 - 1");
  if (in.take) {
    Require(WidthOf(*in.take) == 1, "take must have one column");
    problem.take = in.take->Ints();
  }

  in.ids = call.FindOperand("offsets");
  shape.has_offsets = in.ids.has_value();
  if (shape.has_offsets) {
    Require(RowsOf(*in.ids) == segments + 1 && WidthOf(*in.ids) == 1,
            "offsets must be one column, with one more entry than there are segments");
  } else {
    in.ids = call.Operand("ids");
    shape.ids_per_element = IsPerElement(*in.ids, shape) && shape.width > 1;
    problem.clip_ids = call.Option("clip_ids") != 0;
  }
  problem.data = in.data->data;
  problem.ordering.type = in.data->type;
  problem.ids = in.ids->Ints();
  if ((in.mask = call.FindOperand("mask"))) DecodeMask(*in.mask, problem);
  if ((in.weights = call.FindOperand("weights"))) DecodeWeights(*in.weights, problem);
  return problem;
}

SegmentBatch DecodeSegmentedRows(const Call& call, Dims batch_dims, int64_t segments) {
  Operands in = {};
  in.data = call.Operand("data");
  SegmentBatch batch;
  SegmentProblem& problem = batch.first = DecodeRows(call, in, RowsOf(*in.data), segments);
  SegmentShape& shape = problem.shape;
  Require(in.data->type.kind != Kind::kComplex, "data must not be complex");
  problem.ordering = {in.data->type, call.Option("smallest") != 0, call.Option("skip_nan") != 0};
  problem.empty_value = problem.ordering.WorstBits();
  batch.forced_strategy = call.FindOption("strategy").value_or(-1);

  if ((in.fill = call.FindOperand("fill"))) {
    Require(in.fill->type == in.data->type && RowsOf(*in.fill) == 1 && WidthOf(*in.fill) == 1,
            "fill must be one value of the dtype of data");
    problem.fill = in.fill->data;
    shape.has_fill = true;
  }
  DecodeBatchAxes(in, batch_dims, batch);
  return batch;
}

SegmentBatch SegmentBatch::Decode(const Call& call) {
  const std::optional<Array> indices = call.FindResult("indices");
  const std::optional<Array> values = call.FindResult("values");
  Require(indices || values, "missing result indices or values");
  const Array& result = indices ? *indices : *values;
  SegmentBatch batch = DecodeSegmentedRows(call, BatchOf(result), RowsOf(result));
  SegmentProblem& problem = batch.first;
  Require(WidthOf(result) == problem.shape.width, "results must have the width of data");
  Require(problem.shape.heads == 0 ||
              (problem.ordering.type.kind == Kind::kFloat && !problem.shape.ids_per_element),
          "weights need floats and an id per row");
  problem.shape.has_indices = indices.has_value();
  if (indices) problem.indices = indices->Ints();
  if (values) {
    Require(values->type == problem.ordering.type && values->Extends(result, result.Rank()),
            "values must have the dtype of data and the shape of indices");
    problem.values = values->data;
  }
  return batch;
}

GradientBatch GradientBatch::Decode(const Call& call) {
  const Array gradient = call.Result("gradient");
  Operands in = {};
  in.data = call.Operand("data");
  in.per_segment = call.Operand("winners");
  GradientBatch batch;
  batch.first = DecodeRows(call, in, RowsOf(gradient), RowsOf(*in.data));
  const SegmentShape& shape = batch.first.shape;
  Require(RowsOf(*in.per_segment) == shape.segments && WidthOf(*in.per_segment) == shape.width,
          "winners must have the shape of data");
  Require(gradient.type == in.data->type && WidthOf(gradient) == shape.width,
          "gradient must have the dtype and the width of data");
  Require(!shape.ids_per_element, "a gradient needs an id per row");
  Require(!shape.has_take || gradient.type == kFloat32 || gradient.type == kFloat64,
          "a gradient with take must be float32 or float64");
  batch.winners = in.per_segment->Ints();
  batch.gradient = gradient.data;
  DecodeBatchAxes(in, BatchOf(gradient), batch);
  return batch;
}

}  // namespace segops
