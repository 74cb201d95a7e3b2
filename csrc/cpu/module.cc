// The extension `_cpu`: the CPU kernels, for XLA and for Python.
#include <utility>

#include "cpu/kernels.h"
#include "cpu/levels.h"
#include "ffi/python.h"
#include "ffi/xla.h"

namespace segops::cpu {
namespace {

class XlaPool final : public Pool {
 public:
  explicit XlaPool(ffi::ThreadPool& pool) : pool_(pool) {}
  void Schedule(std::function<void()> task) override { pool_.Schedule(std::move(task)); }

 private:
  ffi::ThreadPool& pool_;
};

ffi::Error HandleOnPool(ffi::ThreadPool xla_pool, ffi::RemainingArgs operands,
                        ffi::Result<ffi::AnyBuffer> scratch, ffi::RemainingRets results,
                        ffi::Dictionary attributes) {
  XlaPool pool(xla_pool);
  return Handle(Kernels(), Threads(&pool, xla_pool.num_threads()), operands, *scratch, results,
                attributes);
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(SegopsCpuHandler, HandleOnPool, BindHandler<ffi::ThreadPool>());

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
