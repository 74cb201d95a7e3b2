#include "extremum/decode.h"

#include "order/problem.h"

namespace segops {
namespace {

SegmentBatch DecodeColumns(const Call& call, const Array& result, int64_t segments) {
  const SegmentBatch rows = DecodeSegmentedRows(call, BatchOf(result), segments);
  Require(rows.first.shape.width == 1, "data must have one column");
  Require(!rows.first.shape.has_take, "an order has no take");
  Require(rows.first.shape.heads == 0, "an order has no weights");
  return rows;
}

}  // namespace

TopKBatch TopKBatch::Decode(const Call& call) {
  const Array indices = call.Result("indices");
  return {DecodeColumns(call, indices, RowsOf(indices)), WidthOf(indices), indices.Ints()};
}

RankBatch RankBatch::Decode(const Call& call) {
  const Array ranks = call.Result("ranks");
  const RankBatch batch = {DecodeColumns(call, ranks, call.Option("segments")),
                           call.Option("by_position") != 0, ranks.Ints()};
  Require(RowsOf(ranks) == batch.rows.first.shape.rows && WidthOf(ranks) == 1,
          "ranks must have the shape of data");
  return batch;
}

}  // namespace segops
