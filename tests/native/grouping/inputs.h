// A random batch of segmented rows, and what the rules make of each of its elements.
#pragma once

#include <numeric>
#include <optional>

#include "fuzz.h"

namespace segops::testing {

class Segments {
 public:
  // kOneColumn has no `take` either. kSummable has a type that the sums take, and ids and a mask
  // per row. kSorted is kSummable with floats and offsets, and kWeighable is kAny with floats and
  // an id per row.
  enum Form { kAny, kOneColumn, kSummable, kSorted, kWeighable };

  Segments(Random& random, int64_t max_elements, Form form = kAny)
      : type(TypeFor(form, random)),
        is_crowded(max_elements >= kMinCrowdedElements && !random.OneIn(3)),
        batch(!is_crowded && random.OneIn(3) ? random.Size(random.OneIn(2) ? 9 : 400) : 1),
        width(form == kOneColumn || random.OneIn(2) ? 1 : Width(random)),
        rows(is_crowded ? max_elements / std::max<int64_t>(width, 1) - random.Below(99)
                        : Length(random, max_elements)),
        segments(Length(random, max_elements)),
        smallest(random.OneIn(2)),
        skip_nan(random.OneIn(2)),
        has_offsets(form == kSorted || random.OneIn(4)),
        has_lengths(takes_lengths && form != kSorted && has_offsets && random.OneIn(2)),
        clip_ids(!has_offsets && random.OneIn(4)),
        has_take(form != kOneColumn && random.OneIn(form == kAny ? 4 : 2)),
        joined(takes_lengths && form != kSorted && has_offsets && random.OneIn(2)
                   ? std::max<int64_t>(std::gcd(rows, segments), 1)
                   : 1),
        data({SharedOrNot(random), has_take ? Length(random, max_elements) : rows, width}, type),
        ids({SharedOrNot(random), has_offsets ? segments + joined * !has_lengths : rows,
             (form == kAny || form == kOneColumn) && !has_offsets && random.OneIn(4) ? width : 1},
            random.IntType()),
        take({SharedOrNot(random), has_take ? rows : 0, 1}, random.IntType()) {
    FillData(random);
    has_offsets ? FillOffsets(random) : FillIds(ids, segments, random);
    FillIds(take, data.dims[1], random);
    if (random.OneIn(3)) {
      const bool per_element = (width > 1 && ids.dims[2] == width) ||
                               (form != kSummable && form != kSorted && random.OneIn(2));
      mask.emplace(Shape{SharedOrNot(random), rows, per_element ? width : 1}, kBytes);
      for (uint8_t& keep : mask->memory) keep = !random.OneIn(3);
    }
  }

  TestCall AsCall() {
    TestCall call;
    call.operands = {{"data", &data},
                     {has_lengths   ? "lengths"
                      : has_offsets ? "offsets"
                                    : "ids",
                      &ids},
                     {"take", has_take ? &take : nullptr},
                     {"mask", mask ? &*mask : nullptr}};
    call.options = {{"smallest", smallest},
                    {"skip_nan", skip_nan},
                    {"clip_ids", clip_ids},
                    {"joined_entries", joined}};
    return call;
  }

  int64_t Source(int64_t entry, int64_t row) const {
    return has_take ? take.GetInt(take.Broadcast(entry, row, 0)) : row;
  }

  uint64_t Bits(int64_t entry, int64_t row, int64_t column) const {
    return data.Get(data.Broadcast(entry, Source(entry, row), column));
  }

  long double Value(int64_t entry, int64_t row, int64_t column) const {
    return Number(Bits(entry, row, column), type);
  }

  // -1 for an element that takes no part.
  int64_t Segment(int64_t entry, int64_t row, int64_t column) const {
    const int64_t segment = SegmentOfRow(entry, row, column);
    return segment >= 0 && skip_nan && std::isnan(Value(entry, row, column)) ? -1 : segment;
  }

  // The same, whatever the element's value.
  int64_t SegmentOfRow(int64_t entry, int64_t row, int64_t column) const {
    int64_t id = has_offsets ? ids_of_offsets_[(ids.dims[0] == 1 ? 0 : entry) * rows + row]
                             : ids.GetInt(ids.Broadcast(entry, row, column));
    if (clip_ids) id = std::min(std::max<int64_t>(id, 0), segments - 1);
    if (id < 0 || id >= segments) return -1;
    if (Source(entry, row) < 0 || Source(entry, row) >= data.dims[1]) return -1;
    if (mask && !mask->Get(mask->Broadcast(entry, row, column))) return -1;
    return id;
  }

  // Each slot's winning row, or `rows`.
  std::vector<int64_t> Winners(int64_t entry) const {
    return Winners(entry, [&](int64_t row, int64_t column) { return Value(entry, row, column); });
  }

  template <class ValueOf>
  std::vector<int64_t> Winners(int64_t entry, const ValueOf& value_of) const {
    std::vector<int64_t> winners(segments * width, rows);
    std::vector<long double> best(winners.size());
    for (int64_t element = 0; element < rows * width; ++element) {
      const int64_t row = element / width, column = element % width;
      const int64_t segment = Segment(entry, row, column), slot = segment * width + column;
      if (segment < 0) continue;
      const long double value = value_of(row, column);
      if (winners[slot] == rows || IsBetter(value, best[slot])) {
        winners[slot] = row;
        best[slot] = value;
      }
    }
    return winners;
  }

  // Compares the extremes of the type, so as to share nothing with the kernels.
  uint64_t WorstBits() const {
    const uint64_t sign = uint64_t{1} << (8 * type.bytes - 1);
    uint64_t worst = 0;
    for (const uint64_t bits :
         {sign, sign - 1, sign | (sign - 1), type.infinity, type.infinity | sign}) {
      if (IsBetter(Number(worst, type), Number(bits, type))) worst = bits;
    }
    return worst;
  }

  bool IsBetter(long double a, long double b) const {
    return (smallest ? a < b : a > b) || (std::isnan(a) && !std::isnan(b));
  }

  const ElementType type;
  // If so, there are enough rows for many threads, and too few for a table each.
  const bool is_crowded;
  const int64_t batch, width, rows;
  int64_t segments;
  const bool smallest, skip_nan, has_offsets, has_lengths, clip_ids, has_take;
  const int64_t joined;
  Buffer data, ids, take;
  std::optional<Buffer> mask;

  // A number of weights per row. It divides the width.
  int64_t Heads(Random& random) const {
    return random.OneIn(3) || width == 0 ? 1 : std::gcd(width, random.Below(width + 1));
  }

  int64_t SharedOrNot(Random& random) const { return random.OneIn(4) ? 1 : batch; }

 private:
  static constexpr int64_t kMinCrowdedElements = 400'000;
  // The floats come first.
  static constexpr ElementType kSummableTypes[] = {kFloat16, kBFloat16, kFloat32, kFloat64, kInt32};

  static ElementType TypeFor(Form form, Random& random) {
    if (form == kAny || form == kOneColumn) return random.Type();
    return kSummableTypes[random.Below(std::size(kSummableTypes) - (form != kSummable))];
  }

  // Rows that are whole vectors have loops of their own.
  static int64_t Width(Random& random) {
    return random.OneIn(4) ? 8 * (1 + random.Below(5)) : random.Size(random.OneIn(8) ? 2500 : 70);
  }

  int64_t Length(Random& random, int64_t max_elements) const {
    if (is_crowded) return 1 + rows / (1 + random.Below(20));
    return random.Size(max_elements / std::max<int64_t>(batch * width, 1));
  }

  void FillOffsets(Random& random) {
    const bool wild = random.OneIn(3);
    const int64_t own_rows = rows / joined, own_segments = segments / joined;
    const int64_t odds_of_rows = random.OneIn(2) ? 1 : random.Size(own_segments);
    ids_of_offsets_.assign(ids.dims[0] * rows, -1);
    for (int64_t list = 0, at = 0; list < ids.dims[0] * joined; ++list) {
      int64_t offset = random.Below(5) - 2, end = 0;
      for (int64_t i = has_lengths; i <= own_segments; ++i, ++at) {
        const int64_t begin = end, number = offset - has_lengths * begin;
        ids.Set(at, wild && random.OneIn(own_segments) ? random.Wild()
                                                       : number - wild * random.Below(9));
        end = std::clamp(std::min(ids.GetInt(at), own_rows) + has_lengths * begin, begin, own_rows);
        std::fill_n(ids_of_offsets_.begin() + list * own_rows + begin, end - begin,
                    i == 0 ? -1 : list % joined * own_segments + i - 1);
        if (random.OneIn(odds_of_rows))
          offset += random.Below(2 * odds_of_rows * own_rows / (own_segments + 1) + 2);
      }
    }
  }

  void FillData(Random& random) {
    const int64_t special_odds = random.OneIn(2) ? 1 << 20 : random.Size(100);
    const bool rising = random.OneIn(6), constant = random.OneIn(10);
    const uint64_t same = random.Special(type);
    for (int64_t i = 0; i < data.Size(); ++i) {
      const uint64_t usual = constant ? same : rising ? i : random.Bits();
      data.Set(i, random.OneIn(special_odds) ? random.Special(type) : usual);
    }
  }

  static void FillIds(Buffer& ids, int64_t segments, Random& random) {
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

  std::vector<int64_t> ids_of_offsets_;
};

}  // namespace segops::testing
