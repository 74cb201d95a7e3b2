// Seeded random problems, each checked against a naive answer. Buffers have their exact sizes, so
// that AddressSanitizer sees any access past them.
#pragma once

#include <cstdint>
#include <functional>

#include "common/nonzero_problem.h"
#include "common/segment_problem.h"

namespace segops::testing {

// Each draws a problem of up to about `max_elements`, has `solve` fill in its results, and returns
// whether they are right.
bool CheckSegments(uint64_t seed, int64_t max_elements,
                   const std::function<void(const SegmentBatch&)>& solve);
bool CheckNonzero(uint64_t seed, int64_t max_elements,
                  const std::function<void(const NonzeroProblem&)>& solve);

}  // namespace segops::testing
