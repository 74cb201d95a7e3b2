// Ordering a segment starts by gathering its members. For top-k, they are then cut down to about k.
// A short list is ranked by comparing all pairs, and a long one is radix sorted.
#include "cpu/order/members.h"

#include <algorithm>
#include <functional>

#include "cpu/grouping/groups.h"
#include "cpu/levels.h"

namespace segops::cpu {
namespace {

// A segment that is too long for the stack keeps its two lists in scratch, at an offset given by
// its positions, so that no two segments overlap. The loops read past the end of a list, so there
// is also padding for each such segment.
int64_t ListCapacity(int64_t positions) {
  if (positions <= kMaxStackedMembers) return 0;
  return RoundUp(positions + (positions / kMaxStackedMembers + 1) * kMemberPadding, kCacheLine);
}

// Top-k gets a cheap bound by dealing the rows into buckets and taking the k-th highest of the
// buckets' best scores. At least k rows reach that bound, so all rows below it can be dropped. With
// about 1.5 * k buckets, not many more than k rows remain. The number of buckets is a power of two
// that fills whole vectors.
int64_t BucketsFor(int64_t k) {
  int64_t buckets = kWidestVectorBytes / sizeof(int32_t);
  while (2 * buckets < 3 * k) buckets *= 2;
  return buckets;
}

// The k-th highest of `count` scores, whose order it may change.
template <class Score>
Score KthBest(Score* scores, int64_t count, int64_t k) {
  if (count > kMaxCountedMembers) {
    std::nth_element(scores, scores + k - 1, scores + count, std::greater());
    return scores[k - 1];
  }
  Score ranks[kMaxCountedMembers + kMemberPadding], kth = 0;
  LoopsAt<MemberLoops<Score>>().count_ranks(scores, count, ranks);
  for (int64_t i = 0; i < count; ++i) kth |= ranks[i] == k - 1 ? scores[i] : 0;
  return kth;
}

template <class Score, class Index>
class Orderer {
  using Item = ScoredRow<Score>;

 public:
  Orderer(const OrderProblem& problem, Groups groups, int64_t segments, Places places,
          char* scratch)
      : problem_(problem),
        groups_(groups),
        last_position_(groups.ends[segments - 1] - 1),
        k_(places.k),
        results_(static_cast<Index*>(places.results.data)),
        scratch_(scratch) {}

  int64_t Length(int64_t segment) const {
    return groups_.ends[segment] - groups_.ends[segment - 1];
  }

  // Empty segments can far outnumber the rows, so they return before any set-up.
  SEGOPS_INLINE void Order(int64_t segment, Threads threads) const {
    if (Length(segment) > 0) return OrderRows(segment, threads);
    for (int64_t i = 0; i < k_; ++i) results_[segment * k_ + i] = problem_.grouping.rows;
  }

 private:
  __attribute__((noinline)) void OrderRows(int64_t segment, Threads threads) const {
    const Range positions = {groups_.ends[segment - 1], groups_.ends[segment]};
    if (Length(segment) > kMaxStackedMembers) {
      return Order(segment, positions, ListAt(0, positions.begin), ListAt(1, positions.begin),
                   threads);
    }
    alignas(kCacheLine) Item lists[2][kMaxStackedMembers + kMemberPadding];
    Order(segment, positions, lists[0], lists[1], threads);
  }

  Item* ListAt(int number, int64_t position) const {
    // The start is even, so that 64-bit scores are aligned. The padding leaves room for that.
    const int64_t start = RoundUp(position + position / kMaxStackedMembers * kMemberPadding, 2);
    return reinterpret_cast<Item*>(scratch_) + number * ListCapacity(last_position_ + 1) + start;
  }

  void Order(int64_t segment, Range positions, Item* list, Item* spare_list,
             Threads threads) const {
    // Until the radix sort, the memory of each list holds its scores and then its rows.
    const auto side_by_side = [&](void* memory) -> Members<Score> {
      Score* const scores = static_cast<Score*>(memory);
      return {scores, reinterpret_cast<int32_t*>(scores + Length(segment) + kMemberPadding)};
    };
    const Members<Score> members = side_by_side(list), spare = side_by_side(spare_list);
    const bool wants_ranks = k_ == Places::kAllRanks;
    // Top-k cuts a long segment down as it goes, so that its list stays in the cache.
    const int64_t full = kMinRowsPerBucket * buckets_;
    const int64_t step = wants_ranks ? kMaxInt32 : Max(kMinRowsPerCut, full);
    int64_t count = 0;
    std::optional<Score> bound;
    for (int64_t first = positions.begin; first < positions.end; first += step) {
      const Members<Score> added = {members.scores + count, members.rows + count};
      const int64_t found = loops_.gather(
          problem_, groups_, {first, Min(first + step, positions.end)}, last_position_, added);
      count += bound ? loops_.prune(added, found, *bound, 0) : found;
      if (wants_ranks || count < full) continue;
      loops_.deal(members.scores, count, buckets_, spare.scores);
      bound = KthBest(spare.scores, buckets_, k_);
      count = loops_.prune(members, count, *bound, k_);
    }
    Index* const best = wants_ranks ? nullptr : results_ + segment * k_;
    if (count < k_) std::fill(best + count, best + k_, problem_.grouping.rows);
    const auto place = [&](int64_t rank, int32_t row) {
      if (wants_ranks) {
        results_[row] = rank;
      } else if (rank < k_) {
        best[rank] = row;
      }
    };

    if (count <= 1) {
      if (count == 1) place(0, members.rows[0]);
    } else if (count <= kMaxCountedMembers) {
      loops_.count_ranks(members.scores, count, spare.scores);
      if (wants_ranks) {
        for (int64_t i = 0; i < count; ++i) results_[members.rows[i]] = spare.scores[i];
      } else {  // Sorting all and copying k avoids an unpredictable branch on each rank.
        for (int64_t i = 0; i < count; ++i) spare.rows[spare.scores[i]] = members.rows[i];
        std::copy_n(spare.rows, Min(count, k_), best);
      }
    } else {
      threads.ForEachRange(count, kElementsPerThread, [=](int64_t begin, int64_t end, int64_t) {
        for (int64_t i = begin; i < end; ++i) spare_list[i] = {members.scores[i], members.rows[i]};
      });
      const auto write = [&](const Item* sorted, Range ranks) {
        for (int64_t rank = ranks.begin; rank < ranks.end; ++rank) place(rank, sorted++->row);
      };
      RadixSort<Item>(spare_list, list, count, std::ref(write), threads);
    }
  }

  const MemberLoops<Score>& loops_ = LoopsAt<MemberLoops<Score>>();
  const OrderProblem& problem_;
  const Groups groups_;
  const int64_t last_position_;
  const int64_t k_, buckets_ = BucketsFor(k_);
  Index* const results_;
  char* const scratch_;
};

template <class Orderer>
void OrderAll(const Orderer& orderer, Groups groups, int64_t segments, Threads threads) {
  const GroupWalk walk(groups, segments);
  const int64_t chunk_steps = threads.ChunkOf(walk.Steps()),
                chunks = CeilDiv(walk.Steps(), chunk_steps);
  const int64_t long_length = SharedLength(walk.Steps(), threads);
  const bool shares = threads.count() > 1 && walk.Steps() >= long_length;
  threads.ForEach(chunks, [&](int64_t number, int64_t) {
    // A chunk takes the segments that end in it.
    const GroupChunk chunk = walk.Chunk(number, chunks);
    for (int64_t s = chunk.head.segments.begin; s < chunk.whole.segments.end; ++s) {
      if (!shares || orderer.Length(s) < long_length) orderer.Order(s, threads.AtMost(1));
    }
  });
  for (int64_t s = 0; shares && s < segments; ++s) {
    if (orderer.Length(s) >= long_length) orderer.Order(s, threads);
  }
}

}  // namespace

int64_t OrderScratchBytes(const OrderProblem& problem, int64_t positions) {
  return 2 * ListCapacity(positions) * (problem.ordering.ScoreBytes() + sizeof(int32_t));
}

int64_t GroupAndOrderScratchBytes(const OrderProblem& problem) {
  return Max(RowSortScratchBytes(problem.grouping),
             GroupsBytes(problem.grouping) + OrderScratchBytes(problem, problem.grouping.rows));
}

void OrderGroups(const OrderProblem& problem, Groups groups, int64_t segments, Places places,
                 char* scratch, Threads threads) {
  VisitScore(problem, [&]<class Score>(Score) {
    places.results.Visit([&]<class Index>(Index*) {
      OrderAll(Orderer<Score, Index>(problem, groups, segments, places, scratch), groups, segments,
               threads);
    });
  });
}

}  // namespace segops::cpu
