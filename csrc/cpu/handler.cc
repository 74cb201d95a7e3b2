// The function through which XLA calls the CPU kernels.
#include <utility>

#include "cpu/kernels.h"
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
                        Attributes attributes) {
  XlaPool pool(xla_pool);
  return Handle(Kernels(), Threads(&pool, xla_pool.num_threads()), operands, *scratch, results,
                attributes);
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(SegopsCpuHandler, HandleOnPool, BindHandler<ffi::ThreadPool>());

}  // namespace segops::cpu
