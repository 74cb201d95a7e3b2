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

const Check kTopK = Checks()[TopKBatch::kName] = CheckTopK;
const Check kRank = Checks()[RankBatch::kName] = CheckRank;

}  // namespace
}  // namespace segops::testing
