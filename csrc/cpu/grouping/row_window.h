// Where the rows of a group lie in the data.
#pragma once

#include "cpu/grouping/groups.h"
#include "cpu/grouping/thresholds.h"
#include "cpu/simd/vector.h"
#include "segment/problem.h"

namespace segops::cpu {
namespace {

// Caches where in the data the rows at some consecutive positions lie, so that this is looked up
// once and not again for each column. It covers kRowsAhead extra rows, which are used only for
// prefetching.
class RowWindow {
 public:
  Range positions = {0, 0};
  int32_t rows[kRowBlock + kRowsAhead];
  // Each row's first element in the data, or -1 for a row that takes no part.
  int64_t starts[kRowBlock + kRowsAhead];

  __attribute__((noinline)) void MoveTo(int64_t first, int64_t end, const SegmentProblem& problem,
                                        Groups groups) {
    const SegmentShape shape = problem.shape;
    positions = {first, Min(first + kRowBlock, end)};
    const int64_t wanted = positions.end - first + kRowsAhead;
    const int32_t count = Min(wanted, end - first);
    for (int32_t i = 0; i < count; ++i) rows[i] = groups.rows ? groups.rows[first + i] : first + i;
    if (shape.has_take) {
      problem.take.Visit([&](const auto* take) {
        for (int32_t i = 0; i < count; ++i) {
          const uint64_t source = take[rows[i]];
          starts[i] = source < static_cast<uint64_t>(shape.data_rows) ? source * shape.width : -1;
        }
      });
    } else {
      for (int32_t i = 0; i < count; ++i) starts[i] = rows[i] * shape.width;
    }
    // Grouping by ids has already dropped the masked rows. Groups that come from offsets still
    // contain them.
    if (shape.has_offsets && shape.HasMaskPerRow()) {
      for (int32_t i = 0; i < count; ++i) starts[i] = problem.mask[rows[i]] ? starts[i] : -1;
    }
    Fill<int32_t>(rows + count, wanted - count, 0);
    Fill<int64_t>(starts + count, wanted - count, 0);
  }
};

}  // namespace
}  // namespace segops::cpu
