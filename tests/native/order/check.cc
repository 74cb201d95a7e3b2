#include "grouping/inputs.h"
#include "order/problem.h"

namespace segops::testing {
namespace {

// The rows that take part, by segment and then best first.
struct Member {
  int64_t segment, row, rank;
  long double value;
};

std::vector<Member> SortedMembers(const Segments& in, int64_t entry, bool by_position) {
  std::vector<Member> members;
  for (int64_t row = 0; row < in.rows; ++row) {
    const int64_t segment = in.Segment(entry, row, 0);
    if (segment >= 0)
      members.push_back({segment, row, 0, by_position ? 0 : in.Value(entry, row, 0)});
  }
  std::stable_sort(members.begin(), members.end(), [&](const Member& a, const Member& b) {
    return a.segment != b.segment ? a.segment < b.segment : in.IsBetter(a.value, b.value);
  });
  for (size_t i = 1; i < members.size(); ++i) {
    if (members[i].segment == members[i - 1].segment) members[i].rank = members[i - 1].rank + 1;
  }
  return members;
}

bool CheckTopK(uint64_t seed, int64_t max_elements, const Solver& solve) {
  Random random(seed);
  Segments in(random, max_elements / 2, Segments::kOneColumn);
  const int64_t room = max_elements / std::max<int64_t>(in.batch * in.segments, 1);
  const int64_t k = random.Size(random.OneIn(2) ? std::min<int64_t>(room, 33) : room);
  Buffer indices({in.batch, in.segments, k}, random.IntType());
  TestCall call = in.AsCall();
  call.results = {{"indices", &indices}};
  if (!solve(call)) return true;

  std::vector<int64_t> expected(indices.Size(), in.rows);
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    for (const Member& member : SortedMembers(in, entry, false)) {
      if (member.rank < k)
        expected[(entry * in.segments + member.segment) * k + member.rank] = member.row;
    }
  }
  return indices.HasInts(expected);
}

bool CheckRank(uint64_t seed, int64_t max_elements, const Solver& solve) {
  Random random(seed);
  Segments in(random, max_elements / 2, Segments::kOneColumn);
  const bool by_position = !in.skip_nan && random.OneIn(2);
  if (!in.has_offsets && random.OneIn(3)) in.segments = kMaxInt32;  // With the same few ids.
  Buffer ranks({in.batch, in.rows, 1}, random.IntType());
  TestCall call = in.AsCall();
  call.options.insert({{"segments", in.segments}, {"by_position", by_position}});
  call.results = {{"ranks", &ranks}};
  solve(call);

  std::vector<int64_t> expected(ranks.Size(), INT32_MAX);
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    for (const Member& member : SortedMembers(in, entry, by_position))
      expected[entry * in.rows + member.row] = member.rank;
  }
  return ranks.HasInts(expected);
}

// Keys that are hard for a radix sort: all equal, crowded at any scale, in order or reversed.
uint64_t HardKey(Random& random, int kind, uint64_t base, int shift, int64_t row) {
  if (kind == 0) return base;
  if (kind <= 2) return base + ((kind == 1 ? row : -row) << shift % 32);
  if (kind == 3) return random.OneIn(100) ? random.Bits() : base + (random.Bits() >> shift);
  if (kind == 4) return base + (random.Bits() >> random.Below(64));
  return kind == 5 ? random.Below(shift) << shift : random.Bits();
}

bool CheckSort(uint64_t seed, int64_t max_elements, const Solver& solve) {
  Random random(seed);
  const int64_t batch = random.OneIn(3) ? random.Size(50) : 1;
  const int64_t most = max_elements / 2 / std::max<int64_t>(batch, 1);
  const int64_t rows = random.OneIn(2) ? random.Below(most) : random.Size(most);
  Buffer data({batch, rows, 1}, random.Type()), values = data, indices(data.dims, random.IntType());
  const int kind = random.Below(7), shift = random.Below(64), wanted = 1 + random.Below(3);
  const uint64_t base = random.Bits(), odds = random.OneIn(2) ? random.Size(1000) + 1 : INT64_MAX;
  for (int64_t i = 0; i < data.Size(); ++i) {
    data.Set(
        i, random.OneIn(odds) ? random.Special(data.type) : HardKey(random, kind, base, shift, i));
  }
  const bool smallest = random.OneIn(2);
  TestCall call;
  call.operands = {{"data", &data}};
  call.results = {{"indices", wanted & 1 ? &indices : nullptr},
                  {"values", wanted & 2 ? &values : nullptr}};
  call.options = {{"smallest", smallest}, {"skip_nan", false}};
  solve(call);

  for (int64_t first = 0; first < data.Size(); first += rows) {
    std::vector<std::pair<long double, int64_t>> sorted;
    for (int64_t i = 0; i < rows; ++i)
      sorted.push_back({Number(data.Get(first + i), data.type), i});
    const auto is_less = [](long double a, long double b) { return a < b || (a == a && b != b); };
    std::ranges::stable_sort(sorted, [&](const auto& a, const auto& b) {
      return smallest ? is_less(a.first, b.first) : is_less(b.first, a.first);
    });
    for (int64_t i = 0; i < rows; ++i) {
      if (wanted & 1 && indices.GetInt(first + i) != sorted[i].second) return false;
      if (wanted & 2 && values.Get(first + i) != data.Get(first + sorted[i].second)) return false;
    }
  }
  return true;
}

const Check kSort = Checks()[SortProblem::kName] = CheckSort;
const Check kTopK = Checks()[TopKBatch::kName] = CheckTopK;
const Check kRank = Checks()[RankBatch::kName] = CheckRank;

}  // namespace
}  // namespace segops::testing
