// A random batch of segmented rows, and what the rules make of each of its elements.
#pragma once

#include <optional>

#include "fuzz.h"

namespace segops::testing {

class Segments {
 public:
  Segments(Random& random, int64_t max_elements)
      : type(random.Type()),
        batch(random.OneIn(3) ? random.Size(9) : 1),
        width(random.OneIn(2) ? 1 : random.Size(random.OneIn(8) ? 2500 : 70)),
        rows(random.Size(max_elements / std::max<int64_t>(batch * width, 1))),
        segments(random.Size(max_elements / std::max<int64_t>(batch * width, 1))),
        smallest(random.OneIn(2)),
        skip_nan(random.OneIn(2)),
        clip_ids(random.OneIn(4)),
        data({SharedOrNot(random), rows, width}, type),
        ids({SharedOrNot(random), rows, random.OneIn(4) ? width : 1}, random.IntType()) {
    FillData(random);
    FillIds(random);
    if (random.OneIn(3)) {
      mask.emplace(Shape{SharedOrNot(random), rows, random.OneIn(2) ? width : ids.dims[2]}, kBytes);
      for (uint8_t& keep : mask->memory) keep = !random.OneIn(3);
    }
  }

  TestCall AsCall() {
    TestCall call;
    call.operands = {{"data", &data}, {"ids", &ids}, {"mask", mask ? &*mask : nullptr}};
    call.options = {{"smallest", smallest}, {"skip_nan", skip_nan}, {"clip_ids", clip_ids}};
    return call;
  }

  uint64_t Bits(int64_t entry, int64_t row, int64_t column) const {
    return data.Get(data.Broadcast(entry, row, column));
  }

  long double Value(int64_t entry, int64_t row, int64_t column) const {
    return Number(Bits(entry, row, column), type);
  }

  // -1 for an element that takes no part.
  int64_t Segment(int64_t entry, int64_t row, int64_t column) const {
    int64_t id = ids.GetInt(ids.Broadcast(entry, row, column));
    if (clip_ids) id = std::min(std::max<int64_t>(id, 0), segments - 1);
    if (id < 0 || id >= segments) return -1;
    if (mask && !mask->Get(mask->Broadcast(entry, row, column))) return -1;
    return skip_nan && std::isnan(Value(entry, row, column)) ? -1 : id;
  }

  bool IsBetter(long double a, long double b) const {
    return (smallest ? a < b : a > b) || (std::isnan(a) && !std::isnan(b));
  }

  const ElementType type;
  const int64_t batch, width, rows, segments;
  const bool smallest, skip_nan, clip_ids;
  Buffer data, ids;
  std::optional<Buffer> mask;

 private:
  int64_t SharedOrNot(Random& random) const { return random.OneIn(4) ? 1 : batch; }

  void FillData(Random& random) {
    const int64_t special_odds = random.OneIn(2) ? 1 << 20 : random.Size(100);
    const bool rising = random.OneIn(6), constant = random.OneIn(10);
    const uint64_t same = random.Special(type);
    for (int64_t i = 0; i < data.Size(); ++i) {
      const uint64_t usual = constant ? same : rising ? i : random.Bits();
      data.Set(i, random.OneIn(special_odds) ? random.Special(type) : usual);
    }
  }

  void FillIds(Random& random) {
    const int64_t run = random.OneIn(2) ? 1 : random.Size(3000);
    const bool sorted = random.OneIn(4), padded = random.OneIn(4), wild = random.OneIn(2);
    int64_t id = 0;
    for (int64_t i = 0; i < ids.Size(); ++i) {
      if (random.OneIn(run)) id = random.Below(segments + 2) - 1;
      if (sorted) id = i * segments / ids.Size();
      if (padded && random.OneIn(2)) id = segments - 1;
      ids.Set(i, wild && random.OneIn(50) ? random.Wild() : id);
    }
  }
};

}  // namespace segops::testing
