// The CPU kernels as XLA FFI handlers.
#include <utility>

#include "cpu/threads.h"
#include "ffi/decode.h"
#include "nonzero_kernel.h"
#include "segment_argmax_kernel.h"

namespace segops::cpu {
namespace {

class XlaPool final : public Pool {
 public:
  explicit XlaPool(ffi::ThreadPool& pool) : pool_(pool) {}
  void Schedule(std::function<void()> task) override { pool_.Schedule(std::move(task)); }
  Threads AllThreads() { return Threads(this, pool_.num_threads()); }

 private:
  ffi::ThreadPool& pool_;
};

ffi::Error HandleSegmentArgmax(ffi::ThreadPool pool, ffi::RemainingArgs args,
                               ffi::Result<ffi::AnyBuffer> scratch, ffi::RemainingRets results,
                               ffi::Dictionary attributes) {
  return Guarded([&] {
    const SegmentBatch batch = DecodeSegmentBatch(args, results, attributes);
    void* memory = DecodeScratch(*scratch, SegmentScratchBytes(batch.first.shape, batch.size));
    SegmentArgmax(batch, memory, XlaPool(pool).AllThreads());
  });
}

ffi::Error HandleNonzero(ffi::ThreadPool pool, ffi::RemainingArgs args, ffi::Result<ffi::AnyBuffer>,
                         ffi::RemainingRets results, ffi::Dictionary attributes) {
  return Guarded(
      [&] { Nonzero(DecodeNonzero(args, results, attributes), XlaPool(pool).AllThreads()); });
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(SegopsSegmentArgmax, HandleSegmentArgmax,
                              BindKernel<ffi::ThreadPool>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(SegopsNonzero, HandleNonzero, BindKernel<ffi::ThreadPool>());

}  // namespace segops::cpu
