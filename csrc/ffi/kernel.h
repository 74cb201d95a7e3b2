// A Kernel is one backend's implementation of an operation. `Context` is what it runs on: threads
// on a CPU, or a stream on a GPU.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "ffi/call.h"

namespace segops {

// `scratch_bytes` returns this if the kernel declines a call, which plain JAX then computes.
inline constexpr int64_t kDeclined = -1;

template <class Context>
struct Kernel {
  std::string_view name;
  // The scratch that a call needs. It may depend only on shapes and options, because all pointers
  // are null when Python asks for it. A batch of n entries must need at most n times as much as one
  // entry.
  int64_t (*scratch_bytes)(const Call&);
  void (*run)(const Call&, const Array& scratch, Context);

  // These two are empty unless the kernel has several strategies.
  // A call can force one, with its position in this list as the option "strategy". The kernel
  // declines the call if that strategy cannot run it.
  std::span<const std::string_view> strategies;
  // Names the strategy that a call takes. The call must not be one that the kernel declines.
  std::string (*describe)(const Call&);
};

template <class Context>
const Kernel<Context>& FindKernel(std::span<const Kernel<Context>> kernels, std::string_view name) {
  for (const Kernel<Context>& kernel : kernels) {
    if (kernel.name == name) return kernel;
  }
  Refuse("there is no kernel named ", name);
}

template <class Problem>
std::string NoStrategy(const Problem&) {
  return "";
}

// `Decoded` has a kName, and a static Decode that takes a Call. It is a `Problem`, or derived from
// one.
template <class Context, class Problem, int64_t (*kScratchBytes)(const Problem&),
          void (*kRun)(const Problem&, void* scratch, Context),
          std::string (*kDescribe)(const Problem&) = NoStrategy, class Decoded = Problem>
constexpr Kernel<Context> Export(std::span<const std::string_view> strategies = {}) {
  const auto run = [](const Call& call, const Array& scratch, Context context) {
    const Problem problem = Decoded::Decode(call);
    const int64_t needed = kScratchBytes(problem);
    Require(needed != kDeclined, "the kernel declines this call");
    Require(scratch.type.bytes == 1 && scratch.Size() >= needed,
            "scratch must be bytes, as many as scratch_bytes says");
    kRun(problem, scratch.data, context);
  };
  return {Decoded::kName, [](const Call& call) { return kScratchBytes(Decoded::Decode(call)); },
          run, strategies, [](const Call& call) { return kDescribe(Decoded::Decode(call)); }};
}

}  // namespace segops
