// The extension `_cuda`: the CUDA kernels, for XLA and for Python.
#include "cuda/gpu.h"
#include "cuda/kernels.h"
#include "ffi/python.h"
#include "ffi/xla.h"

namespace segops::cuda {
namespace {

ffi::Error HandleInStream(cudaStream_t stream, ffi::RemainingArgs operands,
                          ffi::Result<ffi::AnyBuffer> scratch, ffi::RemainingRets results,
                          Attributes attributes) {
  return Handle(Kernels(), stream, operands, *scratch, results, attributes);
}

}  // namespace

// The kernels neither allocate nor synchronise, so XLA may capture them in a CUDA graph.
XLA_FFI_DEFINE_HANDLER_SYMBOL(SegopsCudaHandler, HandleInStream,
                              BindHandler<ffi::PlatformStream<cudaStream_t>>(),
                              {ffi::Traits::kCmdBufferCompatible});

PYBIND11_MODULE(_cuda, module, pybind11::mod_gil_not_used()) {
  DefineModule(module, Kernels(), SegopsCudaHandler);
  module.attr("built_with") = BuiltWith();
  module.def("why_kernels_cannot_run", WhyKernelsCannotRun);
}

}  // namespace segops::cuda
