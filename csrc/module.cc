#include <pybind11/pybind11.h>

#include "cpu/loops.h"
#include "ffi/exports.h"
#include "segment_argmax_kernel.h"

PYBIND11_MODULE(_cpu, module) {
  // The CPU's nonzero needs no scratch.
  segops::ExportKernels(module, segops::cpu::SegmentScratchBytes,
                        [](int64_t, int64_t) { return int64_t{0}; });
  module.def("instruction_sets", [] {
    pybind11::list names;
    for (const auto* loops : segops::cpu::SupportedLoops()) names.append(loops->name);
    return names;
  });
  module.def("instruction_set", [] { return segops::cpu::ActiveLoops().name; });
  module.def("use_instruction_set", segops::cpu::UseLoops);
}
