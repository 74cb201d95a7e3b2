// Random problems for any backend. An operation's check.cc draws one, has it solved, and compares
// the results with a naive answer.
#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ffi/call.h"
#include "random.h"

namespace segops::testing {

struct TestCall final : Call {
  std::string_view kernel;                                // The solver sets it.
  std::map<std::string_view, Buffer*> operands, results;  // Null ones are absent.
  std::map<std::string_view, int64_t> options;
  bool is_planned = false;  // Hides the data, as it is hidden when Python sizes scratch.
  // Shows only the first entry of the batch, which is what Python asks about under sharding.
  bool is_one_entry = false;

  int64_t Entries() const;

  std::optional<Array> FindOperand(std::string_view name) const override;
  std::optional<Array> FindResult(std::string_view name) const override;
  std::optional<int64_t> FindOption(std::string_view name) const override;
};

// Fills in the call's results. Returns false if the kernel declines it.
using Solver = std::function<bool(const TestCall&)>;
// May change a call before it is made.
using Adjuster = std::function<void(TestCall&)>;
// Whether a backend is meant to decline a call, which then leaves nothing to check.
using Excuse = std::function<bool(const TestCall&)>;
// Whether the results of a problem of up to about `max_elements` are right.
using Check = bool (*)(uint64_t seed, int64_t max_elements, const Solver&);

// Whether the backend takes lengths, and the offsets or lengths of joined entries.
inline bool takes_lengths = false;

// By the name of the kernel that they check.
std::map<std::string_view, Check>& Checks();

// Runs the check of each of `kernels`, with junk for scratch, and returns how many failed.
template <class Context>
int CheckAll(
    std::span<const Kernel<Context>> kernels, Context context, int seed, int64_t max_elements,
    const Adjuster& adjust = [](TestCall&) {},
    const Excuse& is_excused = [](const TestCall&) { return false; }) {
  int failed = 0;
  for (const Kernel<Context>& kernel : kernels) {
    bool was_excused = false;
    const auto solve = [&](TestCall call) {
      call.kernel = kernel.name;
      adjust(call);
      TestCall planned = call;
      planned.is_planned = true;
      const int64_t bytes = kernel.scratch_bytes(planned);
      was_excused = bytes == kDeclined && is_excused(call);
      if (bytes == kDeclined) return false;
      planned.is_one_entry = true;
      const int64_t entries = call.Entries();
      if (entries > 0 && bytes > entries * kernel.scratch_bytes(planned)) {
        std::printf("the batch needs more scratch than its entries for seed %d\n", seed);
        ++failed;
      }
      Buffer scratch({bytes}, kBytes);
      kernel.run(call, scratch.AsArray(), context);
      return true;
    };
    if (Checks().at(kernel.name)(seed, max_elements, solve) || was_excused) continue;
    std::printf("wrong %s for seed %d\n", std::string(kernel.name).c_str(), seed);
    ++failed;
  }
  return failed;
}

}  // namespace segops::testing
