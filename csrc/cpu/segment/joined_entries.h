// For a batch of short columns: hands many entries at a time to the key table, as one problem in
// which each has segments of its own. That costs far less per entry than any loop over entries.
#pragma once

#include "cpu/threads.h"
#include "segment/problem.h"

namespace segops::cpu {

bool JoiningPays(const SegmentBatch& batch);
void ReduceJoined(const SegmentBatch& batch, Range entries);

}  // namespace segops::cpu
