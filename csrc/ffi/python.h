// The Python interface of an extension module, used by jax_segops/_extensions.py and
// jax_segops/_dispatch.py.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ffi/call.h"
#include "ffi/dtypes.h"

namespace segops {

// A hash of the sources, which cmake/Extension.cmake defines.
const char* Fingerprint();

// A call that has not been made yet, so its arrays are only a dtype and a shape each.
class PlannedCall final : public Call {
 public:
  using Arrays = std::map<std::string, std::pair<std::string, std::vector<int64_t>>, std::less<>>;
  using Options = std::map<std::string, int64_t, std::less<>>;

  PlannedCall(const Arrays& operands, const Arrays& results, const Options& options)
      : operands_(operands), results_(results), options_(options) {}

  std::optional<Array> FindOperand(std::string_view name) const override {
    return Find(operands_, name);
  }

  std::optional<Array> FindResult(std::string_view name) const override {
    return Find(results_, name);
  }

  std::optional<int64_t> FindOption(std::string_view name) const override {
    const auto found = options_.find(name);
    return found == options_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  static std::optional<Array> Find(const Arrays& arrays, std::string_view name) {
    const auto found = arrays.find(name);
    if (found == arrays.end()) return std::nullopt;
    const auto& [dtype, dims] = found->second;
    return Array{TypeWith<std::string_view>(&Dtype::name, dtype), dims, nullptr};
  }

  const Arrays &operands_, &results_;
  const Options& options_;
};

template <class Context>
void DefineModule(pybind11::module_& module, std::span<const Kernel<Context>> kernels,
                  XLA_FFI_Handler* handler) {
  // The name of each kernel, and the names of its strategies.
  pybind11::dict names;
  for (const Kernel<Context>& kernel : kernels) {
    names[pybind11::str(kernel.name)] =
        std::vector(kernel.strategies.begin(), kernel.strategies.end());
  }
  module.attr("kernels") = names;
  module.attr("fingerprint") = Fingerprint();
  module.attr("handler") = pybind11::capsule(reinterpret_cast<void*>(handler));
  module.attr("ffi_version") = pybind11::make_tuple(XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR);
  // Returns the bytes of scratch that a call needs and its strategy, or None if it is declined.
  module.def("plan",
             [=](std::string_view name, const PlannedCall::Arrays& operands,
                 const PlannedCall::Arrays& results,
                 const PlannedCall::Options& options) -> pybind11::object {
               const Kernel<Context>& kernel = FindKernel(kernels, name);
               const PlannedCall call(operands, results, options);
               const int64_t bytes = kernel.scratch_bytes(call);
               if (bytes == kDeclined) return pybind11::none();
               return pybind11::make_tuple(bytes, kernel.describe(call));
             });
}

}  // namespace segops
