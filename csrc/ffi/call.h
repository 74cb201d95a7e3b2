// Describes a kernel call as named arrays and options, without depending on XLA or Python. The
// calls come from jax_segops/_dispatch.py.
//
// Anyone can call a kernel directly through jax.ffi.ffi_call, so each problem's Decode must check
// everything that its kernels rely on. The functions here report a bad call by throwing
// std::invalid_argument.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "common/base.h"
#include "common/element_type.h"

namespace segops {

[[noreturn, gnu::cold]] inline void Refuse(std::string_view problem,
                                           std::string_view subject = "") {
  throw std::invalid_argument(std::string("jax_segops: ").append(problem).append(subject));
}

inline void Require(bool holds, const char* requirement) {
  if (!holds) Refuse(requirement);
}

// An operand or a result, stored in row-major order.
struct Array {
  ElementType type;
  std::span<const int64_t> dims;
  void* data;  // Null when only the size of the scratch is asked for.

  size_t Rank() const { return dims.size(); }
  int64_t Size() const {
    return std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
  }
  // Whether this array has `rank` axes, and its shape starts with the shape of `leading`.
  bool Extends(const Array& leading, size_t rank) const {
    return Rank() == rank && leading.Rank() <= rank &&
           std::equal(leading.dims.begin(), leading.dims.end(), dims.begin());
  }
  IntArray Ints() const {
    Require(type.kind == Kind::kSigned && type.bytes >= 4,
            "ids and indices must be int32 or int64");
    return {data, type.bytes == 8};
  }
};

class Call {
 public:
  virtual std::optional<Array> FindOperand(std::string_view name) const = 0;
  virtual std::optional<Array> FindResult(std::string_view name) const = 0;
  virtual std::optional<int64_t> FindOption(std::string_view name) const = 0;

  Array Operand(std::string_view name) const {
    return Present(FindOperand(name), "missing operand ", name);
  }
  Array Result(std::string_view name) const {
    return Present(FindResult(name), "missing result ", name);
  }
  int64_t Option(std::string_view name) const {
    return Present(FindOption(name), "missing or mistyped option ", name);
  }
  // Tests and benchmarks can ask for a strategy by its number. It is -1 in all other calls.
  int64_t ForcedStrategy() const { return FindOption("strategy").value_or(-1); }

 protected:
  ~Call() = default;

 private:
  template <class T>
  static T Present(const std::optional<T>& found, std::string_view problem, std::string_view name) {
    if (!found) Refuse(problem, name);
    return *found;
  }
};

// A Kernel is one backend's implementation of an operation. `Context` is what it runs on: threads
// on a CPU, or a stream on a GPU.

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
