#include "extremum/decode.h"

#include "sum/problem.h"

namespace segops {
namespace {

ProductBatch DecodeProduct(const Call& call, Operands& in, int64_t data_rows, int64_t segments) {
  const Array result = call.Result("result");
  ProductBatch batch;
  batch.first = DecodeRows(call, in, data_rows, segments);
  const SegmentShape& shape = batch.first.shape;
  const ElementType type = in.data->type;
  Require(type.kind == Kind::kFloat || type == kInt32, "data must be floats or int32");
  Require(result.type == SumTypeOf(type),
          "result must have the dtype of data, or float32 for 16-bit floats");
  Require(!shape.ids_per_element && (!in.mask || WidthOf(*in.mask) == 1),
          "a sum needs ids and a mask per row");
  batch.result = result.data;
  DecodeBatchAxes(in, BatchOf(result), batch);
  return batch;
}

Operands DataFor(const Call& call, const Array& as_wide) {
  Operands in = {};
  in.data = call.Operand("data");
  Require(WidthOf(as_wide) == WidthOf(*in.data), "data and sums must have one width");
  return in;
}

}  // namespace

SumBatch SumBatch::Decode(const Call& call) {
  const Array result = call.Result("result");
  Operands in = DataFor(call, result);
  return {DecodeProduct(call, in, RowsOf(*in.data), RowsOf(result))};
}

SpreadBatch SpreadBatch::Decode(const Call& call) {
  const Array result = call.Result("result");
  Operands in = DataFor(call, result);
  return {DecodeProduct(call, in, RowsOf(result), RowsOf(*in.data))};
}

DotBatch DotBatch::Decode(const Call& call) {
  const Array result = call.Result("result"), sums = call.Operand("sums");
  Operands in = DataFor(call, sums);
  in.per_segment = sums;
  DotBatch batch = {DecodeProduct(call, in, RowsOf(*in.data), RowsOf(sums)), sums.data};
  SegmentShape& shape = batch.first.shape;
  Require(sums.type == result.type, "sums must have the dtype of result");
  shape.heads = WidthOf(result);
  Require(RowsOf(result) == shape.rows && shape.heads > 0 && shape.width % shape.heads == 0,
          "result must have a row per row, whose length divides the width of data");
  return batch;
}

}  // namespace segops
