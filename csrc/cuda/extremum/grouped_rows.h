// Reduces a call by grouping its rows, so that data is read once and results are written once.
#pragma once

#include "cuda/scratch.h"
#include "extremum/problem.h"

namespace segops::cuda {

// Only whole rows can be grouped, so ids and a mask must have at most one entry per row. The
// kernels for weights, which have no key table to fall back on, also apply a mask per element. All
// kernels count the bytes of a row in 32 bits.
inline bool CanGroup(const ExtremumProblem& problem) {
  return (problem.grouping.KeepsRowsWhole() || problem.heads > 0) &&
         problem.RowBytes() <= kMaxInt32;
}

int64_t GroupedRowsScratchBytes(const ExtremumBatch& batch);
void ReduceWithGroupedRows(const ExtremumBatch& batch, Scratch scratch, cudaStream_t stream);

}  // namespace segops::cuda
