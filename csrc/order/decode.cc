#include "grouping/decode.h"

#include "order/problem.h"

namespace segops {
namespace {

Batch<OrderProblem> DecodeColumns(const Call& call, const Array& result, int64_t segments) {
  const Array data = call.Operand("data");
  Require(WidthOf(data) == 1, "data must have one column");
  Require(!call.FindOperand("take"), "an order has no take");
  Require(!call.FindOperand("weights"), "an order has no weights");
  return {DecodeBatchAxes(call, result, {data}),
          {DecodeGrouping(call, data, segments), DecodeOrdering(call, data), data.data}};
}

}  // namespace

TopKBatch TopKBatch::Decode(const Call& call) {
  const Array indices = call.Result("indices");
  return {DecodeColumns(call, indices, RowsOf(indices)), WidthOf(indices), indices.Ints(),
          call.ForcedStrategy()};
}

RankBatch RankBatch::Decode(const Call& call) {
  const Array ranks = call.Result("ranks");
  Require(RowsOf(ranks) == RowsOf(call.Operand("data")) && WidthOf(ranks) == 1,
          "ranks must have the shape of data");
  return {DecodeColumns(call, ranks, call.Option("segments")), call.Option("by_position") != 0,
          ranks.Ints(), call.ForcedStrategy()};
}

SortProblem SortProblem::Decode(const Call& call) {
  const Array data = call.Operand("data");
  const auto indices = call.FindResult("indices"), values = call.FindResult("values");
  Require(WidthOf(data) == 1 && RowsOf(data) <= kMaxInt32,
          "data must have one column, and at most 2^31 - 1 rows");
  Require(!indices || indices->Extends(data, data.Rank()), "indices must have the shape of data");
  Require(!values || (values->Extends(data, data.Rank()) && values->type == data.type),
          "values must have the shape and the dtype of data");
  // Skipped NaNs get the lowest score, which puts them last.
  Ordering ordering = DecodeOrdering(call, data);
  ordering.skip_nan = ordering.smallest;
  return {{{}, ordering, data.data},
          data.Size() / Max<int64_t>(RowsOf(data), 1),
          RowsOf(data),
          indices.has_value(),
          values.has_value(),
          indices ? indices->Ints() : IntArray{},
          values ? values->data : nullptr};
}

}  // namespace segops
