#include <string>

#include "ffi/call.h"
#include "nonzero/problem.h"

namespace segops {

NonzeroProblem NonzeroProblem::Decode(const Call& call) {
  const Array data = call.Operand("data"), fill = call.Operand("fill");
  const Array counts = call.Result("counts");
  const size_t batch_axes = counts.Rank(), num_axes = data.Rank() - batch_axes;
  Require(data.Extends(counts, data.Rank()) && num_axes >= 1 && num_axes <= kMaxAxes,
          "data must have the axes of counts, and 1 to 64 more");
  Require(
      fill.Extends(counts, batch_axes + 1) && fill.dims.back() == static_cast<int64_t>(num_axes),
      "fill must have an entry per count and axis");

  NonzeroProblem problem;
  problem.type = data.type;
  problem.data = data.data;
  problem.batch = counts.Size();
  problem.elements = 1;
  problem.count_all = call.Option("count_all") != 0;
  problem.fill = fill.Ints();
  problem.counts = counts.Ints();
  problem.num_axes = static_cast<int>(num_axes);
  const int64_t limit = problem.counts.is_64bit ? INT64_MAX : kMaxInt32;
  for (size_t axis = 0; axis < num_axes; ++axis) {
    const Array coordinates = call.Result("axis" + std::to_string(axis));
    Require(coordinates.type == counts.type && coordinates.Extends(counts, batch_axes + 1),
            "coordinates must have the dtype and the axes of counts, and one more");
    if (axis == 0) problem.size = coordinates.dims.back();
    Require(coordinates.dims.back() == problem.size, "coordinates must have one size");
    problem.coordinates[axis] = coordinates.data;
    problem.dims[axis] = data.dims[batch_axes + axis];
    problem.elements *= problem.dims[axis];
    Require(problem.dims[axis] - 1 <= limit, "an index would overflow its dtype");
  }
  Require(problem.count_all ? problem.elements <= limit : problem.size <= limit,
          "a count would overflow its dtype");
  return problem;
}

}  // namespace segops
