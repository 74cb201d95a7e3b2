#include "cpu/segment/id_blocks.h"
#include "cpu/segment/thresholds.h"
#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

const int32_t* NarrowIds(const SegmentProblem& problem, int64_t first, int64_t count,
                         int32_t* buffer) {
  if (!problem.ids.is_64bit && !problem.clip_ids) {
    return static_cast<const int32_t*>(problem.ids.data) + first;
  }
  // A copy, which stores to `buffer` cannot alias.
  const SegmentProblem local = problem;
  local.ids.Visit([&](const auto* ids) {
    for (int64_t i = 0; i < count; ++i) buffer[i] = local.SegmentOf(ids[first + i]);
  });
  return buffer;
}

// Gives -1 before the first segment, and the number of segments after the last.
void ExpandOffsets(const SegmentProblem& problem, int64_t first, int64_t count, int32_t* ids) {
  const int32_t* offsets = static_cast<const int32_t*>(problem.ids.data);
  const int64_t segments = problem.shape.segments;
  for (int64_t i = 0, passed = 0; i < count;) {
    // A search, since there may be any number of empty segments to pass.
    int64_t step = 1;
    for (; passed + step <= segments + 1 && offsets[passed + step - 1] <= first + i; step *= 2) {
      passed += step;
    }
    for (step /= 2; step > 0; step /= 2) {
      if (passed + step <= segments + 1 && offsets[passed + step - 1] <= first + i) passed += step;
    }
    const int64_t end = passed > segments ? count : Min(offsets[passed] - first, count);
    for (; i < end; ++i) ids[i] = passed - 1;
  }
}

void SegmentsOfRows(const SegmentProblem& problem, int64_t first, int64_t count,
                    int32_t* segments) {
  const SegmentShape shape = problem.shape;
  if (shape.has_offsets) ExpandOffsets(problem, first, count, segments);
  const int32_t* ids = shape.has_offsets ? segments : NarrowIds(problem, first, count, segments);
  const uint32_t dropped = shape.segments;
  for (int64_t i = 0; i < count; ++i) segments[i] = Min<uint32_t>(ids[i], dropped);
  if (shape.has_take) {
    (problem.take + first).Visit([=]<class Index>(const Index* take) {
      using Unsigned = std::make_unsigned_t<Index>;
      for (int64_t i = 0; i < count; ++i) {
        segments[i] = Unsigned(take[i]) < Unsigned(shape.data_rows) ? segments[i] : dropped;
      }
    });
  }
  if (problem.mask == nullptr || (shape.mask_per_element && shape.width > 1)) return;
  const uint8_t* mask = problem.mask + first;
  for (int64_t i = 0; i < count; ++i) segments[i] = mask[i] ? segments[i] : dropped;
}

void SourcesOfRows(const SegmentProblem& problem, int64_t first, int64_t count, int32_t* sources) {
  if (!problem.shape.has_take) {
    for (int32_t i = 0; i < static_cast<int32_t>(count); ++i) sources[i] = first + i;
    return;
  }
  (problem.take + first).Visit([=, rows = problem.shape.data_rows]<class Index>(const Index* take) {
    using Unsigned = std::make_unsigned_t<Index>;
    for (int64_t i = 0; i < count; ++i)
      sources[i] = Unsigned(take[i]) < Unsigned(rows) ? take[i] : 0;
  });
}

bool FindEnds(const SegmentProblem& problem, Range rows, Range segments, int32_t* ends) {
  constexpr int kStep = kLanes<int32_t>;
  int32_t block[1 + kTableBlock + kStep];  // After the last segment of the block before.
  block[0] = segments.begin;
  for (int64_t first = rows.begin; first < rows.end; first += kTableBlock) {
    const int64_t count = Min(kTableBlock, rows.end - first);
    SegmentsOfRows(problem, first, count, block + 1);
    Fill(block + 1 + count, kStep, block[count]);
    for (int64_t i = 0; i < count; i += kStep) {
      uint64_t changes = ToBits(Load<int32_t>(block + i) != Load<int32_t>(block + i + 1));
      for (; changes != 0; changes &= changes - 1) {
        const int64_t at = i + __builtin_ctzll(changes);
        if (block[at + 1] < block[at] || block[at + 1] > segments.end) return false;
        SEGOPS_NO_UNROLL
        for (int32_t ended = block[at]; ended < block[at + 1]; ++ended) ends[ended] = first + at;
      }
    }
    block[0] = block[count];
  }
  return true;
}

}  // namespace

SEGOPS_DEFINE_LOOPS(IdLoops, .narrow_ids = NarrowIds, .segments_of_rows = SegmentsOfRows,
                    .sources_of_rows = SourcesOfRows, .find_ends = FindEnds)

}  // namespace segops::cpu
