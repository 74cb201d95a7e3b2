// A stable sort of members, best first, by one byte of their scores at a time.
#pragma once

#include <algorithm>
#include <utility>

#include "cpu/order/members.h"
#include "cpu/order/thresholds.h"

namespace segops::cpu {

// Returns the sorted rows, which lie in `members` or in `spare`.
template <class Score>
const int32_t* RadixSort(Members<Score> members, Members<Score> spare, int64_t count,
                         Threads threads) {
  constexpr int kDigits = 256;
  const int64_t parts = Min(threads.count(), kMaxSortThreads);
  int32_t starts[kMaxSortThreads][kDigits];
  for (int shift = 0; shift < 8 * static_cast<int>(sizeof(Score)); shift += 8) {
    const auto digit_of = [shift](Score score) {
      return ~Unsigned(score) >> shift & (kDigits - 1);
    };
    threads.ForEach(parts, [&](int64_t part, int64_t) {
      const auto [begin, end] = ShareOf(count, part, parts);
      std::fill_n(starts[part], kDigits, 0);
      for (int64_t i = begin; i < end; ++i) ++starts[part][digit_of(members.scores[i])];
    });
    int32_t start = 0;
    // A pass is skipped if all scores have the same digit, as in the low bytes of narrow values.
    bool is_constant = false;
    for (int digit = 0; digit < kDigits; ++digit) {
      const int32_t before = start;
      for (int64_t part = 0; part < parts; ++part)
        start += std::exchange(starts[part][digit], start);
      is_constant |= start - before == count;
    }
    if (is_constant) continue;
    threads.ForEach(parts, [&, members, spare](int64_t part, int64_t) {
      const auto [begin, end] = ShareOf(count, part, parts);
      for (int64_t i = begin; i < end; ++i) {
        const int32_t place = starts[part][digit_of(members.scores[i])]++;
        spare.scores[place] = members.scores[i];
        spare.rows[place] = members.rows[i];
      }
    });
    std::swap(members, spare);
  }
  return members.rows;
}

}  // namespace segops::cpu
