// What an extension module shows to jax_segops/_ffi.py. Each backend defines the two handlers.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>

#include "common/segment_problem.h"
#include "xla/ffi/api/c_api.h"

extern "C" XLA_FFI_Handler SegopsSegmentArgmax, SegopsNonzero;

namespace segops {

inline void ExportKernels(pybind11::module_& module,
                          int64_t (*segment_scratch_bytes)(const SegmentShape&, int64_t batch),
                          int64_t (*nonzero_scratch_bytes)(int64_t elements, int64_t batch)) {
  namespace py = pybind11;
  py::dict handlers;
  handlers["segment_argmax"] = py::capsule(reinterpret_cast<void*>(SegopsSegmentArgmax));
  handlers["nonzero"] = py::capsule(reinterpret_cast<void*>(SegopsNonzero));
  module.attr("handlers") = handlers;
  module.attr("max_batch_axes") = SegmentBatch::kMaxAxes;
  module.attr("ffi_version") = py::make_tuple(XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR);
  module.def("segment_scratch_bytes", [=](int64_t rows, int64_t width, int64_t segments,
                                          int value_bytes, bool ids_per_element, int64_t batch) {
    return segment_scratch_bytes({rows, width, segments, value_bytes, ids_per_element}, batch);
  });
  module.def("nonzero_scratch_bytes", nonzero_scratch_bytes);
}

}  // namespace segops
