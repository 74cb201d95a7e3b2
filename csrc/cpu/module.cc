// The extension `_cpu`, which exposes the CPU kernels to Python.
#include "cpu/kernels.h"
#include "cpu/levels.h"
#include "ffi/python.h"

namespace segops::cpu {

extern "C" XLA_FFI_Handler SegopsCpuHandler;

PYBIND11_MODULE(_cpu, module, pybind11::mod_gil_not_used()) {
  DefineModule(module, Kernels(), SegopsCpuHandler);
  module.def("instruction_sets", [] {
    pybind11::list names;
    for (const Level level : SupportedLevels()) names.append(NameOf(level));
    return names;
  });
  module.def("instruction_set", [] { return NameOf(ActiveLevel()); });
  module.def("use_instruction_set", UseLevel);
}

}  // namespace segops::cpu
