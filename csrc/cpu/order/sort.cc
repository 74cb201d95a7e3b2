// Sorts each entry of a batch. Short entries are ranked by comparing all pairs, and long ones are
// radix sorted.
#include <algorithm>
#include <atomic>

#include "cpu/kernels.h"
#include "cpu/levels.h"
#include "cpu/order/members.h"
#include "cpu/threads.h"

namespace segops::cpu {
namespace {

template <class Bits, class Score>
void SortShortEntries(const SortProblem& problem, Range entries) {
  const auto& loops = LoopsAt<MemberLoops<Score>>();
  const int64_t rows = problem.rows, end = entries.end * rows, step = kRowBlock / rows * rows;
  Score scores[kRowBlock + kMemberPadding], ranks[kMaxCountedMembers + kMemberPadding];
  for (int64_t block = entries.begin * rows; block < end; block += step) {
    loops.score_rows(problem.column, block, Min(step, end - block), scores);
    for (int64_t first = block; first < Min(block + step, end); first += rows) {
      loops.count_ranks(scores + (first - block), rows, ranks);
      const Bits* const data = static_cast<const Bits*>(problem.column.data) + first;
      Bits* const values = static_cast<Bits*>(problem.values);
      for (int64_t i = 0; values && i < rows; ++i) values[first + ranks[i]] = data[i];
      if (!problem.has_indices) continue;
      problem.indices.Visit([&](auto* indices) {
        for (int64_t i = 0; i < rows; ++i) indices[first + ranks[i]] = i;
      });
    }
  }
}

// Zeros share a score, and so do NaNs. Each keeps its bits by being copied from the data again, in
// the order that they have there.
template <class Scorer, class Bits>
void RestoreTies(Scorer scorer, typename Scorer::Score score, const Bits* data, int64_t rows,
                 Bits* values) {
  int64_t next = 0, ties = 0;
  for (int64_t i = 0; i < rows; ++i) {
    next += scorer(data[i]) > score;
    ties += scorer(data[i]) == score;
  }
  for (const int64_t end = next + ties; next < end; next += scorer(*data++) == score) {
    values[next] = *data;
  }
}

// Bare scores that are as wide as the values can use the result as their spare list.
bool SortsInResult(const SortProblem& problem) {
  return problem.has_values && !problem.has_indices && problem.column.ValueBytes() >= 4;
}

template <class Item, class Scorer>
void SortLongEntry(const SortProblem& problem, Scorer scorer, int64_t entry, char* scratch,
                   Threads threads) {
  using Bits = typename Scorer::Bits;
  using Score = typename Scorer::Score;
  constexpr bool kHasRows = sizeof(Item) > sizeof(Score);
  const int64_t rows = problem.rows, first = entry * rows;
  const Bits* const data = static_cast<const Bits*>(problem.column.data) + first;
  Bits* const values = problem.values ? static_cast<Bits*>(problem.values) + first : nullptr;
  Item* const items = reinterpret_cast<Item*>(scratch);

  const Bits minus_zero = Bits{1} << (8 * sizeof(Bits) - 1);
  const Score nan_score = scorer(minus_zero - 1);
  std::atomic<bool> has_minus_zero = false, has_nan = false;
  threads.ForEachRange(rows, kElementsPerThread, [&, scorer](int64_t begin, int64_t end, int64_t) {
    Score minus_zeros = 0, nans = 0;
    for (int32_t i = begin; i < static_cast<int32_t>(end); ++i) {
      const Score score = scorer(data[i]);
      minus_zeros += data[i] == minus_zero;
      nans += score == nan_score;
      if constexpr (kHasRows) {
        items[i] = {score, i};
      } else {
        items[i] = score;
      }
    }
    if (Scorer::kIsFloat && minus_zeros > 0) has_minus_zero = true;
    if (Scorer::kIsFloat && nans > 0) has_nan = true;
  });

  const auto write = [&](const Item* sorted, Range places) {
    const int64_t count = places.end - places.begin;
    if constexpr (kHasRows) {
      (problem.indices + first + places.begin).Visit([=](auto* indices) {
        for (int64_t i = 0; i < count; ++i) indices[i] = sorted[i].row;
      });
    }
    if (values == nullptr) return;
    std::transform(sorted, sorted + count, values + places.begin,
                   [scorer](Score score) { return scorer.BitsOf(score); });
  };
  void* const spare = SortsInResult(problem) ? static_cast<void*>(values) : items + rows;
  RadixSort<Item>(items, static_cast<Item*>(spare), rows, std::ref(write), threads);
  if (values && has_minus_zero) RestoreTies(scorer, 0, data, rows, values);
  if (values && has_nan) RestoreTies(scorer, nan_score, data, rows, values);
}

EntryPlan PlanFor(const SortProblem& problem) {
  const int64_t item_bytes = problem.column.ordering.ScoreBytes() + 4 * problem.has_indices;
  const int64_t lists = problem.rows <= kMaxCountedMembers ? 0 : SortsInResult(problem) ? 1 : 2;
  return {problem.entries, lists * problem.rows * item_bytes,
          UsefulThreads(problem.entries * problem.rows * kUpdatesPerOrderedRow, 0)};
}

}  // namespace

int64_t ScratchBytes(const SortProblem& problem) { return PlanFor(problem).ScratchBytes(); }

void Run(const SortProblem& problem, void* scratch, Threads threads) {
  if (problem.entries == 0) return;
  VisitScorer(problem.column.ordering, [&]<class Scorer>(Scorer scorer) {
    using Score = typename Scorer::Score;
    const auto sort_long = problem.has_indices ? SortLongEntry<ScoredRow<Score>, Scorer>
                                               : SortLongEntry<Score, Scorer>;
    PlanFor(problem).ForEachRange(scratch, threads, [&](Range some, char* memory, Threads within) {
      if (problem.rows <= kMaxCountedMembers) {
        return SortShortEntries<typename Scorer::Bits, Score>(problem, some);
      }
      for (int64_t i = some.begin; i < some.end; ++i) sort_long(problem, scorer, i, memory, within);
    });
  });
}

}  // namespace segops::cpu
