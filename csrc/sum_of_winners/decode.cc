#include "grouping/decode.h"

#include "sum_of_winners/problem.h"

namespace segops {

SumOfWinnersBatch SumOfWinnersBatch::Decode(const Call& call) {
  const Array data = call.Operand("data"), winners = call.Operand("winners");
  const Array row_numbers = call.Operand("row_numbers"), sums = call.Result("result");
  const int64_t width = WidthOf(data);
  Require(data.type == kFloat32 || data.type == kFloat64, "data must be float32 or float64");
  Require(sums.type == data.type && WidthOf(sums) == width,
          "result must have the dtype and the width of data");
  Require(RowsOf(winners) == RowsOf(data) && WidthOf(winners) == width,
          "winners must have the shape of data");
  const Grouping grouping = DecodeGrouping(call, data, RowsOf(sums));
  Require(grouping.has_offsets && grouping.has_take && !grouping.HasMask() &&
              !call.FindOperand("weights"),
          "a sum of winners needs offsets and take, and has no mask or weights");
  Require(row_numbers.type == kInt32 && RowsOf(row_numbers) == grouping.rows &&
              WidthOf(row_numbers) == 1,
          "row_numbers must be one column of int32, as long as take");
  return {{DecodeBatchAxes(call, sums, {data, winners, row_numbers}),
           {grouping, width, data.type, data.data, winners.Ints(),
            static_cast<const int32_t*>(row_numbers.data), sums.data}}};
}

}  // namespace segops
