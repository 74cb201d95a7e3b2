// Reduces a call by grouping its rows, so that data is read once and results are written once.
#pragma once

#include "cuda/scratch.h"
#include "extremum/problem.h"

namespace segops::cuda {

// Only whole rows can be grouped, so ids and a mask must have at most one entry per row. The
// kernels count the bytes of a row in 32 bits.
inline bool CanGroup(const SegmentShape& shape) {
  return !shape.ids_per_element && !(shape.mask_per_element && shape.width > 1) &&
         shape.width * shape.value_bytes <= kMaxInt32;
}

int64_t GroupedRowsScratchBytes(const SegmentBatch& batch);
void ReduceWithGroupedRows(const SegmentBatch& batch, Scratch scratch, cudaStream_t stream);

}  // namespace segops::cuda
