// Lets the CUDA handlers run on XLA's CPU backend, which has no stream to give them.
#pragma once

#include <cuda_runtime.h>

#include "xla/ffi/api/ffi.h"

template <>
struct xla::ffi::CtxDecoding<xla::ffi::PlatformStream<cudaStream_t>> {
  using Type = cudaStream_t;

  template <class... Context>
  static std::optional<Type> Decode(Context&&...) {
    return Type{};
  }
};
