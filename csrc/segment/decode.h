// For operations that take segmented rows as the reduction does.
#pragma once

#include "ffi/call.h"
#include "segment/problem.h"

namespace segops {

// Decodes and checks the operands and the ordering, for a batch with the axes `batch_dims`. Leaves
// the results absent.
SegmentBatch DecodeSegmentedRows(const Call& call, std::span<const int64_t> batch_dims,
                                 int64_t segments);

}  // namespace segops
