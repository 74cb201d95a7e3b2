// XLA buffers to plain problems, for every backend. Anyone can call a handler through
// jax.ffi.ffi_call, so everything that a kernel relies on is checked here.
#pragma once

#include <cstdint>
#include <exception>
#include <new>
#include <stdexcept>

#include "common/nonzero_problem.h"
#include "common/segment_problem.h"
#include "xla/ffi/api/ffi.h"

namespace segops {

namespace ffi = xla::ffi;

// Every handler takes a backend's context, the operands, scratch, the results and the attributes.
template <class Context>
auto BindKernel() {
  return ffi::Ffi::Bind()
      .Ctx<Context>()
      .RemainingArgs()
      .template Ret<ffi::AnyBuffer>()
      .RemainingRets()
      .Attrs();
}

// The decoders throw std::invalid_argument for what no kernel can take.

// (data[..., rows, width], ids, optional mask) -> (indices[..., segments, width], optional values)
SegmentBatch DecodeSegmentBatch(ffi::RemainingArgs args, ffi::RemainingRets results,
                                ffi::Dictionary attributes);

// (data[batch..., dims...], fill[batch..., axes]) -> (counts[batch...], [batch..., size] per axis)
NonzeroProblem DecodeNonzero(ffi::RemainingArgs args, ffi::RemainingRets results,
                             ffi::Dictionary attributes);

void* DecodeScratch(const ffi::AnyBuffer& scratch, int64_t needed_bytes);

// Runs `body` and turns any exception into an error, since none may reach XLA.
template <class Body>
ffi::Error Guarded(Body body) noexcept {
  try {
    body();
    return ffi::Error::Success();
  } catch (const std::invalid_argument& error) {
    return ffi::Error::InvalidArgument(error.what());
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
}

}  // namespace segops
