// Predicts how the CPU kernels scale, on a machine with few cores. scripts/simulate_cores.sh links
// this into the module `_cpu` in place of csrc/cpu/handler.cc. It also defines all of
// csrc/cpu/threads.cc, which the linker then leaves out, so the kernels are compiled unchanged. A
// change to how that file hands out chunks must be made here too.
//
// A loop's chunks run one after another on the calling thread. Each is timed, and goes to the
// virtual worker that is free first. Memory bandwidth and traffic between caches are not modelled,
// and neither is the order in which the chunks of nonzero take their turns.
#include <algorithm>
#include <chrono>
#include <vector>

#include "cpu/kernels.h"
#include "ffi/xla.h"

namespace segops::cpu {
namespace {

// In seconds: what waking a thread costs its caller, the delay until that thread runs, and the time
// for a counter to pass from one core to another.
constexpr double kSchedule = 3e-6, kWake = 30e-6, kHandOver = 0.1e-6;

// benchmarks/cores.py sets `cores` through ctypes, and reads the other two.
struct Simulation {
  double cores = 1;
  double work = 0;  // The time of all cores together.
  double span = 0;  // The time until the last core is done.
} simulation;

// The virtual clock is this far ahead of the real one.
thread_local double shift = 0;

double RealTime() {
  using Clock = std::chrono::steady_clock;
  static const Clock::time_point start = Clock::now();
  return std::chrono::duration<double>(Clock::now() - start).count();
}
double Now() { return RealTime() + shift; }
void SetClock(double time) { shift = time - RealTime(); }

ffi::Error HandleSimulated(ffi::ThreadPool, ffi::RemainingArgs operands,
                           ffi::Result<ffi::AnyBuffer> scratch, ffi::RemainingRets results,
                           Attributes attributes) {
  const double real = RealTime(), start = Now();
  ffi::Error error = Handle(Kernels(), Threads(nullptr, simulation.cores), operands, *scratch,
                            results, attributes);
  simulation.span += Now() - start;
  simulation.work += RealTime() - real;
  return error;
}

}  // namespace

int64_t Threads::TryInParallel(int64_t chunks, Call call, const void* body) const noexcept {
  // As in threads.cc, the caller first wakes the others one by one, and so starts last.
  const double start = Now();
  const int64_t count = Min(count_, chunks);
  std::vector<double> free_at(count);
  for (int64_t i = 1; i < count; ++i) free_at[i] = start + i * kSchedule + kWake;
  free_at[0] = start + (count - 1) * kSchedule;

  std::vector<int64_t> numbers(count, -1);
  int64_t workers = 0;
  double end = start, last_claim = start;
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const int64_t i = std::min_element(free_at.begin(), free_at.end()) - free_at.begin();
    if (numbers[i] < 0) numbers[i] = workers++;
    SetClock(last_claim = Max(free_at[i], last_claim + kHandOver));
    call(body, chunk, numbers[i]);
    end = Max(end, free_at[i] = Now());
  }
  SetClock(end + kHandOver);
  return workers;
}

void Relax(int64_t) {}

extern "C" __attribute__((visibility("default"))) void* SegopsSimulation() { return &simulation; }

XLA_FFI_DEFINE_HANDLER_SYMBOL(SegopsCpuHandler, HandleSimulated, BindHandler<ffi::ThreadPool>());

}  // namespace segops::cpu
