// The CUDA kernels as XLA FFI handlers. They neither allocate nor synchronise, so XLA may capture
// them in a CUDA graph.
#include "cuda/kernels.h"
#include "ffi/decode.h"

namespace segops::cuda {
namespace {

using Stream = ffi::PlatformStream<cudaStream_t>;

ffi::Error HandleSegmentArgmax(cudaStream_t stream, ffi::RemainingArgs args,
                               ffi::Result<ffi::AnyBuffer> scratch, ffi::RemainingRets results,
                               ffi::Dictionary attributes) {
  return Guarded([&] {
    const SegmentBatch batch = DecodeSegmentBatch(args, results, attributes);
    const int64_t needed = SegmentScratchBytes(batch.first.shape, batch.size);
    SegmentArgmax(batch, DecodeScratch(*scratch, needed), stream);
  });
}

ffi::Error HandleNonzero(cudaStream_t stream, ffi::RemainingArgs args,
                         ffi::Result<ffi::AnyBuffer> scratch, ffi::RemainingRets results,
                         ffi::Dictionary attributes) {
  return Guarded([&] {
    const NonzeroProblem problem = DecodeNonzero(args, results, attributes);
    const int64_t needed = NonzeroScratchBytes(problem.elements, problem.batch);
    Nonzero(problem, DecodeScratch(*scratch, needed), stream);
  });
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(SegopsSegmentArgmax, HandleSegmentArgmax, BindKernel<Stream>(),
                              {ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(SegopsNonzero, HandleNonzero, BindKernel<Stream>(),
                              {ffi::Traits::kCmdBufferCompatible});

}  // namespace segops::cuda
