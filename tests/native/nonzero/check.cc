#include "fuzz.h"

namespace segops::testing {
namespace {

bool CheckNonzero(uint64_t seed, int64_t max_elements, const Solver& solve) {
  Random random(seed);
  const int64_t batch = random.OneIn(3) ? random.Size(50) : 1, num_axes = 1 + random.Below(3);
  Shape shape(1 + num_axes, batch);
  int64_t elements = 1;
  for (int64_t axis = num_axes; axis > 0; --axis) {
    elements *= shape[axis] = random.Size(max_elements / std::max<int64_t>(batch * elements, 1));
  }
  const int64_t size = random.Size(2 * elements + 3), odds = random.Size(500);
  const bool count_all = random.OneIn(2);

  Buffer data(shape, random.Type());
  for (int64_t i = 0; i < data.Size(); ++i) {
    data.Set(i, !random.OneIn(odds) ? 0 : odds % 2 ? random.Bits() : random.Special(data.type));
  }
  Buffer fill({batch, num_axes}, random.IntType()), counts({batch}, fill.type);
  for (uint8_t& byte : fill.memory) byte = random.Bits();
  std::vector<Buffer> coordinates(3, Buffer({batch, size}, fill.type));
  TestCall call;
  call.operands = {{"data", &data}, {"fill", &fill}};
  call.results = {{"counts", &counts},
                  {"axis0", &coordinates[0]},
                  {"axis1", &coordinates[1]},
                  {"axis2", &coordinates[2]}};
  call.options = {{"count_all", count_all}};
  solve(call);

  for (int64_t entry = 0; entry < batch; ++entry) {
    std::vector<int64_t> hits;
    for (int64_t i = 0; i < elements; ++i) {
      if (Number(data.Get(entry * elements + i), data.type) != 0) hits.push_back(i);
    }
    const int64_t found = hits.size();
    if (counts.GetInt(entry) != (count_all ? found : std::min(found, size))) return false;
    for (int64_t axis = num_axes - 1; axis >= 0; --axis) {
      for (int64_t i = 0; i < size; ++i) {
        const uint64_t expected =
            i < found ? hits[i] % shape[1 + axis] : fill.Get(entry * num_axes + axis);
        if (coordinates[axis].Get(entry * size + i) != expected) return false;
        if (i < found) hits[i] /= shape[1 + axis];
      }
    }
  }
  return true;
}

const Check kRegistered = Checks()["nonzero"] = CheckNonzero;

}  // namespace
}  // namespace segops::testing
