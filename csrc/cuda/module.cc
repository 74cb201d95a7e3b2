#include <pybind11/pybind11.h>

#include "cuda/kernels.h"
#include "ffi/exports.h"

PYBIND11_MODULE(_cuda, module) {
  segops::ExportKernels(module, segops::cuda::SegmentScratchBytes,
                        segops::cuda::NonzeroScratchBytes);
}
