// A stable sort of members, best first, by one byte of their scores at a time.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "cpu/order/members.h"
#include "cpu/order/thresholds.h"

namespace segops::cpu {

// Calls `body(first, length)` for blocks that cover `range`, with the length as a constant.
template <class Body>
SEGOPS_INLINE void ForEachSortBlock(Range range, Body body) {
  int64_t first = range.begin;
  for (; first + kSortBlock <= range.end; first += kSortBlock) {
    body(first, std::integral_constant<int, kSortBlock>());
  }
  for (; first < range.end; ++first) body(first, std::integral_constant<int, 1>());
}

// Returns the sorted rows, which lie in `members` or in `spare`.
template <class Score>
const int32_t* RadixSort(Members<Score> members, Members<Score> spare, int64_t count,
                         Threads threads) {
  constexpr int kDigits = 256;
  const int64_t parts = Min(threads.count(), kMaxSortThreads);
  int32_t starts[kMaxSortThreads][kDigits];
  using Bits = std::make_unsigned_t<Score>;
  Bits varying_by_part[kMaxSortThreads], sizes_by_part[kMaxSortThreads], varying = 0, sizes = 0;
  threads.ForEach(parts, [&, members](int64_t part, int64_t) {
    const auto [begin, end] = ShareOf(count, part, parts);
    Score differences = 0, magnitudes = 0;
    for (int64_t i = begin; i < end; ++i) {
      const Score score = members.scores[i];
      differences |= score ^ members.scores[0];
      magnitudes |= score < 0 ? ~score : score;
    }
    varying_by_part[part] = differences;
    sizes_by_part[part] = magnitudes;
  });
  for (int64_t part = 0; part < parts; ++part) {
    varying |= varying_by_part[part];
    sizes |= sizes_by_part[part];
  }
  // Adding this makes all scores non-negative and less than twice as large as it. So small integers
  // agree in their high bytes whatever their signs, and a byte in which all agree needs no pass.
  const Bits bias = Bits{1} << std::bit_width(sizes);
  varying &= 2 * bias - 1;

  for (int shift = 0; shift < 8 * static_cast<int>(sizeof(Score)); shift += 8) {
    if ((varying >> shift) % kDigits == 0) continue;
    const auto digit_of = [=](Score score) {
      return ~(static_cast<Bits>(score) + bias) >> shift & (kDigits - 1);
    };
    threads.ForEach(parts, [=, &starts](int64_t part, int64_t) {
      int32_t* const counts = starts[part];
      std::fill_n(counts, kDigits, 0);
      ForEachSortBlock(ShareOf(count, part, parts), [=](int64_t first, auto length) {
        Score scores[length];
        std::copy_n(members.scores + first, length(), scores);
        for (const Score score : scores) ++counts[digit_of(score)];
      });
    });
    int32_t start = 0;
    for (int digit = 0; digit < kDigits; ++digit) {
      for (int64_t part = 0; part < parts; ++part) {
        start += std::exchange(starts[part][digit], start);
      }
    }
    threads.ForEach(parts, [=, &starts](int64_t part, int64_t) {
      int32_t* const next = starts[part];
      ForEachSortBlock(ShareOf(count, part, parts), [=](int64_t first, auto length) {
        Score scores[length];
        int32_t rows[length], places[length];
        for (int i = 0; i < length; ++i) scores[i] = members.scores[first + i];
        for (int i = 0; i < length; ++i) rows[i] = members.rows[first + i];
        for (int i = 0; i < length; ++i) places[i] = next[digit_of(scores[i])]++;
        for (int i = 0; i < length; ++i) {
          spare.scores[places[i]] = scores[i];
          spare.rows[places[i]] = rows[i];
        }
      });
    });
    std::swap(members, spare);
  }
  return members.rows;
}

}  // namespace segops::cpu
