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

}  // namespace segops
