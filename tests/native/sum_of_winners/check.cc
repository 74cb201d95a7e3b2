#include "grouping/inputs.h"
#include "sum_of_winners/problem.h"

namespace segops::testing {
namespace {

bool CheckSumOfWinners(uint64_t seed, int64_t max_elements, const Solver& solve) {
  Random random(seed);
  Segments in(random, max_elements / 2, Segments::kSorted);
  if (!in.has_take) return true;
  in.mask.reset();
  const ElementType type = random.OneIn(2) ? kFloat32 : kFloat64;
  WholeNumbers data(in.data.dims, type, random);
  Buffer winners({in.SharedOrNot(random), data.dims[1], in.width}, random.IntType());
  Buffer row_numbers({in.SharedOrNot(random), in.rows, 1}, kInt32);
  Buffer result({in.batch, in.segments, in.width}, type);
  for (int64_t i = 0; i < row_numbers.Size(); ++i) row_numbers.Set(i, random.Below(3));
  for (int64_t i = 0; i < winners.Size(); ++i) {
    winners.Set(i, random.OneIn(8) ? random.Wild() : random.Below(4));
    // A value that no row can win must leave no trace, even if it is a NaN.
    if (winners.dims == data.dims && winners.GetInt(i) == 3) data.Set(i, ~0ull);
  }

  std::vector<double> expected(result.Size());
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    for (int64_t element = 0; element < in.rows * in.width; ++element) {
      const int64_t row = element / in.width, column = element % in.width;
      const int64_t segment = in.SegmentOfRow(entry, row, column), source = in.Source(entry, row);
      if (segment < 0) continue;
      const int64_t winner = winners.GetInt(winners.Broadcast(entry, source, column));
      if (winner != row_numbers.GetInt(row_numbers.Broadcast(entry, row, 0))) continue;
      expected[result.Broadcast(entry, segment, column)] += data.At(entry, source, column);
    }
  }

  TestCall call = in.AsCall();
  call.operands["data"] = &data;
  call.operands["winners"] = &winners;
  call.operands["row_numbers"] = &row_numbers;
  call.results = {{"result", &result}};
  solve(call);
  for (int64_t i = 0; i < result.Size(); ++i) {
    if (result.Get(i) != BitsOfWhole(expected[i], type)) return false;
  }
  return true;
}

const Check kSumOfWinners = Checks()[SumOfWinnersBatch::kName] = CheckSumOfWinners;

}  // namespace
}  // namespace segops::testing
