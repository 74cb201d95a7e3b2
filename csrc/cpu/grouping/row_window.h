// Where the rows of a group lie in the data.
#pragma once

#include "cpu/grouping/groups.h"
#include "cpu/grouping/thresholds.h"
#include "cpu/simd/vector.h"
#include "grouping/grouping.h"

namespace segops::cpu {
namespace {

// Caches where in the data the rows at some consecutive positions lie, so that this is looked up
// once and not again for each column. It covers some extra rows, which are used only for
// prefetching.
class RowWindow {
 public:
  Range positions = {0, 0};
  int32_t rows[kRowBlock + 2 * kRowSquare];
  // Each row's first element in the data, or -1 for a row that takes no part.
  int64_t starts[kRowBlock + 2 * kRowSquare];

  // Which row to prefetch while row `i` is read.
  SEGOPS_INLINE int64_t Ahead(int64_t i) const { return ahead_[i]; }

  __attribute__((noinline)) void MoveTo(int64_t first, int64_t end, const Grouping& shared,
                                        int64_t width, Groups groups) {
    const Grouping grouping = shared;  // A copy, so the compiler knows that no store changes it.
    positions = {first, Min(first + kRowBlock, end)};
    ahead_ = groups.rows || grouping.has_take ? kAhead.if_scattered : kAhead.if_consecutive;
    const int64_t wanted = RoundUp(positions.end - first, kRowSquare) + kRowSquare;
    const int32_t count = Min(wanted, end - first);
    for (int32_t i = 0; i < count; ++i) rows[i] = groups.rows ? groups.rows[first + i] : first + i;
    if (grouping.has_take) {
      grouping.take.Visit([&](const auto* take) {
        for (int32_t i = 0; i < count; ++i) {
          const uint64_t source = take[rows[i]];
          starts[i] = source < static_cast<uint64_t>(grouping.data_rows) ? source * width : -1;
        }
      });
    } else {
      for (int32_t i = 0; i < count; ++i) starts[i] = rows[i] * width;
    }
    // Grouping by ids has already dropped the masked rows. Groups that come from offsets still
    // contain them.
    if (grouping.has_offsets && grouping.mask_per_row) {
      for (int32_t i = 0; i < count; ++i) starts[i] = grouping.mask[rows[i]] ? starts[i] : -1;
    }
    Fill<int32_t>(rows + count, wanted - count, 0);
    Fill<int64_t>(starts + count, wanted - count, 0);
  }

 private:
  struct Tables {
    uint16_t if_scattered[kRowBlock], if_consecutive[kRowBlock];
  };
  // Memory delivers consecutive rows faster as several streams than as one. So they are prefetched
  // in squares, each of which is visited column by column.
  static constexpr Tables kAhead = [] {
    Tables ahead;
    for (int i = 0; i < kRowBlock; ++i) {
      const int transposed = i % kRowStreams * kRowStreams + i / kRowStreams % kRowStreams;
      ahead.if_scattered[i] = i + kRowsAhead;
      ahead.if_consecutive[i] = i - i % kRowSquare + kRowSquare + transposed;
    }
    return ahead;
  }();

  const uint16_t* ahead_ = nullptr;
};

}  // namespace
}  // namespace segops::cpu
