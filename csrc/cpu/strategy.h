// Lets tests and benchmarks overrule a kernel's choice of strategy.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ffi/call.h"

namespace segops::cpu {

// Returns the strategy whose number is `forced`, or `fastest` if `forced` is negative. Returns
// nothing if the forced one cannot run this problem. `names` has an entry for each strategy.
template <class Strategy, class CanRun>
std::optional<Strategy> ForcedOr(Strategy fastest, int64_t forced,
                                 std::span<const std::string_view> names, CanRun can_run) {
  if (forced < 0) return fastest;
  Require(forced < std::ssize(names), "there is no strategy with that number");
  const auto strategy = static_cast<Strategy>(forced);
  return can_run(strategy) ? std::optional(strategy) : std::nullopt;
}

}  // namespace segops::cpu
