#include "random_problems.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

namespace segops::testing {
namespace {

constexpr ElementType kOrderedTypes[] = {{Kind::kUnsigned, 1},
                                         {Kind::kUnsigned, 2},
                                         {Kind::kUnsigned, 4},
                                         {Kind::kUnsigned, 8},
                                         {Kind::kSigned, 1},
                                         {Kind::kSigned, 2},
                                         {Kind::kSigned, 4},
                                         {Kind::kSigned, 8},
                                         kFloat16,
                                         kBFloat16,
                                         kFloat32,
                                         kFloat64};

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t Bits() { return engine_(); }
  int64_t Below(int64_t limit) { return limit <= 0 ? 0 : engine_() % limit; }
  bool OneIn(int64_t odds) { return Below(odds) == 0; }
  ElementType Type() { return kOrderedTypes[Below(std::size(kOrderedTypes))]; }

  // Of any magnitude, and often next to a power of two, where vectors, blocks and chunks end.
  int64_t Size(int64_t limit) {
    limit = std::max<int64_t>(limit, 1);
    const int64_t power = int64_t{1} << Below(std::log2(limit) + 1);
    if (OneIn(4)) return 1 + Below(limit);
    return std::clamp<int64_t>(OneIn(2) ? power + Below(3) - 1 : power + Below(power),
                               OneIn(8) ? 0 : 1, limit);
  }

  // Zero, the extremes, infinity or a NaN.
  uint64_t Special(ElementType type) {
    const uint64_t sign = uint64_t{1} << (8 * type.bytes - 1);
    const uint64_t magnitudes[] = {0, 0, 1, sign - 1, type.infinity, type.infinity + 1};
    return magnitudes[Below(6)] | (OneIn(2) ? sign : 0);
  }

 private:
  std::mt19937_64 engine_;
};

// Little-endian integers of `bytes` each, filled with junk at first.
struct Buffer {
  Buffer(int64_t count, int bytes) : memory(count * bytes, 0x5a), bytes(bytes) {}

  void Set(int64_t i, uint64_t value) { std::memcpy(&memory[i * bytes], &value, bytes); }
  uint64_t Get(int64_t i) const {
    uint64_t value = 0;
    std::memcpy(&value, &memory[i * bytes], bytes);
    return value;
  }
  IntArray Ints() { return {memory.data(), bytes == 8}; }

  std::vector<uint8_t> memory;
  int bytes;
};

// A long double holds every 64-bit integer and every double exactly.
long double Number(uint64_t bits, ElementType type) {
  const int unused = 64 - 8 * type.bytes;
  const int64_t sign_extended = static_cast<int64_t>(bits << unused) >> unused;
  if (type.kind != Kind::kFloat) return type.kind == Kind::kSigned ? sign_extended * 1.0L : bits;
  const uint64_t one = type.infinity & -type.infinity;
  const uint64_t fraction = bits % one, exponent = (bits & type.infinity) / one;
  const long double magnitude =
      exponent == type.infinity / one
          ? (fraction ? NAN : INFINITY)
          : std::ldexp(1.0L * (exponent ? one + fraction : fraction), std::max<int>(exponent, 1));
  return sign_extended < 0 ? -magnitude : magnitude;
}

void FillIds(Buffer& buffer, int64_t count, int64_t segments, Random& random) {
  const int64_t run = random.OneIn(2) ? 1 : random.Size(3000);
  const bool sorted = random.OneIn(4), padded = random.OneIn(4), wild = random.OneIn(2);
  int64_t id = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (random.OneIn(run)) id = random.Below(segments + 2) - 1;
    if (sorted) id = i * segments / count;
    if (padded && random.OneIn(2)) id = segments - 1;
    buffer.Set(i, wild && random.OneIn(50) ? random.Bits() << random.Below(64) : id);
  }
}

}  // namespace

bool CheckSegments(uint64_t seed, int64_t max_elements,
                   const std::function<void(const SegmentBatch&)>& solve) {
  Random random(seed);
  const ElementType type = random.Type();
  const int64_t size = random.OneIn(3) ? random.Size(9) : 1;
  const int64_t width = random.OneIn(2) ? 1 : random.Size(random.OneIn(8) ? 2500 : 70);
  const int64_t budget = max_elements / std::max<int64_t>(size * width, 1);
  const int64_t rows = random.Size(budget), segments = random.Size(budget);
  const SegmentShape shape = {rows, width, segments, type.bytes, width > 1 && random.OneIn(4)};
  const bool mask_per_element = width == 1 || shape.ids_per_element || random.OneIn(2);
  const int64_t id_count = shape.ids_per_element ? rows * width : rows;
  const int64_t mask_count = mask_per_element ? rows * width : rows;
  const SegmentBatch::Axis axis = {size, random.OneIn(4) ? 0 : rows * width,
                                   random.OneIn(4) ? 0 : id_count,
                                   random.OneIn(4) ? 0 : mask_count};
  const auto total = [&](int64_t stride, int64_t count) { return stride ? size * count : count; };

  Buffer data(total(axis.data_stride, rows * width), type.bytes);
  const int64_t special_odds = random.OneIn(2) ? 1 << 20 : random.Size(100);
  const bool rising = random.OneIn(6), constant = random.OneIn(10);
  const uint64_t same = random.Special(type);
  for (int64_t i = 0; i < total(axis.data_stride, rows * width); ++i) {
    const uint64_t usual = constant ? same : rising ? i : random.Bits();
    data.Set(i, random.OneIn(special_odds) ? random.Special(type) : usual);
  }
  Buffer ids(total(axis.ids_stride, id_count), random.OneIn(3) ? 8 : 4);
  FillIds(ids, total(axis.ids_stride, id_count), segments, random);
  Buffer mask(total(axis.mask_stride, mask_count), 1);
  for (uint8_t& keep : mask.memory) keep = !random.OneIn(3);
  Buffer indices(size * shape.Slots(), random.OneIn(3) ? 8 : 4);
  Buffer values(size * shape.Slots(), type.bytes);

  const SegmentProblem problem = {shape,
                                  {type, random.OneIn(2), random.OneIn(2)},
                                  data.memory.data(),
                                  ids.Ints(),
                                  random.OneIn(4),
                                  random.OneIn(3) ? mask.memory.data() : nullptr,
                                  mask_per_element,
                                  indices.Ints(),
                                  random.OneIn(2) ? values.memory.data() : nullptr,
                                  42};
  solve({problem, size, 1, {axis}});

  for (int64_t entry = 0; entry < size && segments > 0; ++entry) {
    std::vector<int64_t> winners(shape.Slots(), rows);
    std::vector<long double> best(shape.Slots());
    for (int64_t element = 0; element < rows * width; ++element) {
      const int64_t row = element / width;
      int64_t id =
          problem.ids.Get(entry * axis.ids_stride + (shape.ids_per_element ? element : row));
      if (problem.clip_ids) id = std::clamp<int64_t>(id, 0, segments - 1);
      if (id < 0 || id >= segments) continue;
      if (problem.mask && !mask.Get(entry * axis.mask_stride + (mask_per_element ? element : row)))
        continue;
      const long double value = Number(data.Get(entry * axis.data_stride + element), type);
      if (problem.ordering.skip_nan && std::isnan(value)) continue;
      const int64_t slot = id * width + element % width;
      const bool better = problem.ordering.smallest ? value < best[slot] : value > best[slot];
      if (winners[slot] == rows || better || (std::isnan(value) && !std::isnan(best[slot]))) {
        winners[slot] = row;
        best[slot] = value;
      }
    }
    for (int64_t slot = 0; slot < shape.Slots(); ++slot) {
      const int64_t at = entry * shape.Slots() + slot, row = winners[slot];
      if (problem.indices.Get(at) != row) return false;
      const int64_t element = entry * axis.data_stride + row * width + slot % width;
      if (problem.values && values.Get(at) != (row < rows ? data.Get(element) : 42)) return false;
    }
  }
  return true;
}

bool CheckNonzero(uint64_t seed, int64_t max_elements,
                  const std::function<void(const NonzeroProblem&)>& solve) {
  Random random(seed);
  NonzeroProblem problem = {};
  problem.type = random.Type();
  problem.batch = random.OneIn(3) ? random.Size(50) : 1;
  problem.num_axes = 1 + random.Below(3);
  problem.elements = 1;
  for (int axis = problem.num_axes - 1; axis >= 0; --axis) {
    problem.dims[axis] =
        random.Size(max_elements / std::max<int64_t>(problem.batch * problem.elements, 1));
    problem.elements *= problem.dims[axis];
  }
  problem.size = random.Size(2 * problem.elements + 3);
  problem.count_all = random.OneIn(2);

  Buffer data(problem.batch * problem.elements, problem.type.bytes);
  const int64_t odds = random.Size(500);
  for (int64_t i = 0; i < problem.batch * problem.elements; ++i) {
    data.Set(i, !random.OneIn(odds) ? 0 : odds % 2 ? random.Bits() : random.Special(problem.type));
  }
  const int index_bytes = random.OneIn(2) ? 8 : 4;
  Buffer fill(problem.batch * problem.num_axes, index_bytes), counts(problem.batch, index_bytes);
  for (uint8_t& byte : fill.memory) byte = random.Bits();
  std::vector<Buffer> coordinates(problem.num_axes, {problem.batch * problem.size, index_bytes});
  for (int axis = 0; axis < problem.num_axes; ++axis) {
    problem.coordinates[axis] = coordinates[axis].memory.data();
  }
  problem.data = data.memory.data();
  problem.fill = fill.Ints();
  problem.counts = counts.Ints();
  solve(problem);

  for (int64_t entry = 0; entry < problem.batch; ++entry) {
    std::vector<int64_t> hits;
    for (int64_t i = 0; i < problem.elements; ++i) {
      if (Number(data.Get(entry * problem.elements + i), problem.type) != 0) hits.push_back(i);
    }
    const int64_t found = hits.size();
    if (problem.counts.Get(entry) != (problem.count_all ? found : std::min(found, problem.size)))
      return false;
    for (int axis = problem.num_axes - 1; axis >= 0; --axis) {
      for (int64_t i = 0; i < problem.size; ++i) {
        const uint64_t expected =
            i < found ? hits[i] % problem.dims[axis] : fill.Get(entry * problem.num_axes + axis);
        if (coordinates[axis].Get(entry * problem.size + i) != expected) return false;
        if (i < found) hits[i] /= problem.dims[axis];
      }
    }
  }
  return true;
}

}  // namespace segops::testing
