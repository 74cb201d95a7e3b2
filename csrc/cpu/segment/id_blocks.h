// Turns ids of any width and layout into int32, a block at a time, so that the loops that reduce
// need only one form. Whatever is out of range in the result is to be dropped.
#pragma once

#include "cpu/segment/thresholds.h"
#include "cpu/simd/vector.h"
#include "segment/problem.h"

namespace segops::cpu {
namespace {

inline const int32_t* NarrowIds(const SegmentProblem& problem, int64_t first, int64_t count,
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

inline void SegmentsOfRows(const SegmentProblem& problem, int64_t first, int64_t count,
                           int32_t* segments) {
  const int32_t* ids = NarrowIds(problem, first, count, segments);
  const uint32_t dropped = problem.shape.segments;
  for (int64_t i = 0; i < count; ++i) segments[i] = Min<uint32_t>(ids[i], dropped);
  if (problem.mask == nullptr || problem.mask_per_element) return;
  const uint8_t* mask = problem.mask + first;
  for (int64_t i = 0; i < count; ++i) segments[i] = mask[i] ? segments[i] : dropped;
}

}  // namespace
}  // namespace segops::cpu
