#include "grouping/decode.h"

#include "sum/problem.h"

namespace segops {
namespace {

// One of `data`, `weights` and `sums` is the call's result. `type` is that of its first operand.
Batch<SumProblem> DecodeProduct(const Call& call, ElementType type, const Array& data,
                                const std::optional<Array>& weights, const Array& sums) {
  const Array result = call.Result("result");
  const int64_t width = WidthOf(data);
  Require(WidthOf(sums) == width, "data and sums must have one width");
  Require(type.kind == Kind::kFloat || type == kInt32, "data must be floats or int32");
  Require(result.type == SumTypeOf(type),
          "result must have the dtype of data, or float32 for 16-bit floats");
  const Grouping grouping = DecodeGrouping(call, data, RowsOf(sums));
  Require(grouping.KeepsRowsWhole(), "a sum needs ids and a mask per row");
  const int64_t heads = weights ? DecodeHeads(*weights, grouping.rows, width, type) : 0;
  return {DecodeBatchAxes(call, result, {data, weights, sums}),
          {grouping, width, heads, data.type, sums.type, data.data,
           weights ? weights->data : nullptr, sums.data}};
}

}  // namespace

SumBatch SumBatch::Decode(const Call& call) {
  const Array data = call.Operand("data"), sums = call.Result("result");
  return {DecodeProduct(call, data.type, data, call.FindOperand("weights"), sums)};
}

SpreadBatch SpreadBatch::Decode(const Call& call) {
  const Array sums = call.Operand("sums"), data = call.Result("result");
  return {DecodeProduct(call, sums.type, data, call.FindOperand("weights"), sums)};
}

DotBatch DotBatch::Decode(const Call& call) {
  const Array data = call.Operand("data"), sums = call.Operand("sums");
  const Array weights = call.Result("result");
  Require(sums.type == weights.type, "sums must have the dtype of result");
  return {DecodeProduct(call, data.type, data, weights, sums)};
}

}  // namespace segops
