#include "grouping/decode.h"

#include "sum/problem.h"

namespace segops {
namespace {

// One of `data`, `weights` and `per_segment` is the call's result. `type` is that of its first
// operand.
Batch<SumProblem> DecodeProduct(const Call& call, ElementType type, const Array& data,
                                const std::optional<Array>& weights, const Array& per_segment) {
  const Array result = call.Result("result");
  const int64_t width = WidthOf(per_segment);
  const int64_t data_repeats = call.FindOption("data_repeats").value_or(1);
  const int64_t weight_repeats = call.FindOption("weight_repeats").value_or(1);
  const int64_t repeats = Max(data_repeats, weight_repeats);
  Require(Min(data_repeats, weight_repeats) == 1 && repeats <= SumProblem::kMaxRepeats &&
              width % repeats == 0 && (repeats == 1 || (weights && type.bytes >= 4)),
          "repeats need weights and 32 or 64 bits, and must be few and divide the width");
  Require(WidthOf(data) == width / data_repeats, "data and per_segment must have one width");
  Require(type.kind == Kind::kFloat || type == kInt32, "data must be floats or int32");
  Require(result.type == SumTypeOf(type),
          "result must have the dtype of data, or float32 for 16-bit floats");
  const Grouping grouping = DecodeGrouping(call, data, RowsOf(per_segment));
  Require(grouping.KeepsRowsWhole(), "a sum needs ids and a mask per row");
  const int64_t heads =
      weights ? DecodeHeads(*weights, grouping.rows, width / weight_repeats, type) : 0;
  Require(heads % data_repeats == 0, "each repeat of the data needs weights of its own");
  return {DecodeBatchAxes(call, result, {data, weights, per_segment}),
          {.grouping = grouping,
           .width = width,
           .heads = heads,
           .data_type = data.type,
           .per_segment_type = per_segment.type,
           .data = data.data,
           .weights = weights ? weights->data : nullptr,
           .per_segment = per_segment.data,
           .data_repeats = data_repeats,
           .weight_repeats = weight_repeats,
           .forced_strategy = call.FindOption("strategy").value_or(-1)}};
}

// Adds the points and the centres to a sum or a spread.
void DecodeDeviations(const Call& call, const Array& data, const Array& per_segment,
                      SumProblem& first) {
  const Array centres = call.Operand("centres");
  const int64_t power = call.FindOption("power").value_or(0);
  Require(first.heads == 0 && data.type.kind == Kind::kFloat && power >= 0 && power <= 2,
          "centres need floats, a power from 0 to 2, and no weights");
  const Array points = call.Operand("points");
  const Array rests = power == 1 ? centres : call.Operand("rests");
  const auto is_like = [](const Array& a, const Array& b) {
    return a.type == b.type && a.Rank() == b.Rank() && a.Extends(b, b.Rank());
  };
  Require(data.type == per_segment.type && is_like(points, data) && is_like(centres, per_segment) &&
              is_like(rests, per_segment),
          "points must have the shape and the dtype of data, and centres and rests those of "
          "per_segment");
  first.rests = rests.data;
  first.points = points.data;
  first.centres = centres.data;
  first.summand = static_cast<Summand>(1 + power);
}

}  // namespace

SumBatch SumBatch::Decode(const Call& call) {
  const Array data = call.Operand("data");
  return {DecodeProduct(call, data.type, data, call.FindOperand("weights"), call.Result("result"))};
}

SpreadBatch SpreadBatch::Decode(const Call& call) {
  const Array per_segment = call.Operand("per_segment");
  return {DecodeProduct(call, per_segment.type, call.Result("result"), call.FindOperand("weights"),
                        per_segment)};
}

DotBatch DotBatch::Decode(const Call& call) {
  const Array data = call.Operand("data"), per_segment = call.Operand("per_segment");
  const Array weights = call.Result("result");
  Require(per_segment.type == weights.type, "per_segment must have the dtype of result");
  return {DecodeProduct(call, data.type, data, weights, per_segment)};
}

DeviationSumBatch DeviationSumBatch::Decode(const Call& call) {
  // A power reads no data, but the loops step through the points as they would through that.
  const Array data = call.Operand(call.FindOption("power").value_or(0) > 0 ? "points" : "data");
  const Array sums = call.Result("result");
  DeviationSumBatch batch = {
      {DecodeProduct(call, data.type, data, call.FindOperand("weights"), sums)}};
  DecodeDeviations(call, data, sums, batch.first);
  return batch;
}

DeviationSpreadBatch DeviationSpreadBatch::Decode(const Call& call) {
  DeviationSpreadBatch batch = {SpreadBatch::Decode(call)};
  DecodeDeviations(call, call.Result("result"), call.Operand("per_segment"), batch.first);
  return batch;
}

ExponentialBatch ExponentialBatch::Decode(const Call& call) {
  const Array data = call.Operand("data"), shifts = call.Operand("shifts");
  const Batch<SumProblem> batch =
      DecodeProduct(call, data.type, data, call.Result("result"), shifts);
  const SumProblem& first = batch.first;
  Require(data.type == kFloat32 && shifts.type == kFloat32 && first.IsPlain() &&
              !first.grouping.has_take && first.heads == first.width,
          "exponentials need float32, no take, and a result with the width of data");
  return {batch};
}

}  // namespace segops
