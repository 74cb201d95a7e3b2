#include "segment/inputs.h"

namespace segops::testing {
namespace {

bool CheckReduction(uint64_t seed, int64_t max_elements, const Solver& solve) {
  Random random(seed);
  Segments in(random, max_elements);
  const Shape shape = {in.batch, in.segments, in.width};
  Buffer indices(shape, random.IntType()), values(shape, in.type);
  const bool with_values = random.OneIn(2);
  TestCall call = in.AsCall();
  call.results = {{"indices", &indices}, {"values", with_values ? &values : nullptr}};
  call.options["empty_value"] = 42;
  solve(call);

  const int64_t slots = in.segments * in.width;
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    std::vector<int64_t> winners(slots, in.rows);
    std::vector<long double> best(slots);
    for (int64_t element = 0; element < in.rows * in.width; ++element) {
      const int64_t row = element / in.width, column = element % in.width;
      const int64_t segment = in.Segment(entry, row, column), slot = segment * in.width + column;
      if (segment < 0) continue;
      const long double value = in.Value(entry, row, column);
      if (winners[slot] == in.rows || in.IsBetter(value, best[slot])) {
        winners[slot] = row;
        best[slot] = value;
      }
    }
    for (int64_t slot = 0; slot < slots; ++slot) {
      const int64_t at = entry * slots + slot, row = winners[slot];
      if (indices.GetInt(at) != row) return false;
      const uint64_t value = row < in.rows ? in.Bits(entry, row, slot % in.width) : 42;
      if (with_values && values.Get(at) != value) return false;
    }
  }
  return true;
}

const Check kRegistered = Checks()["segment_reduce"] = CheckReduction;

}  // namespace
}  // namespace segops::testing
