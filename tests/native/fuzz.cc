#include "fuzz.h"

namespace segops::testing {
namespace {

std::optional<Array> Find(const std::map<std::string_view, Buffer*>& arrays,
                          std::string_view name) {
  const auto found = arrays.find(name);
  if (found == arrays.end() || found->second == nullptr) return std::nullopt;
  return found->second->AsArray();
}

}  // namespace

std::optional<Array> TestCall::FindOperand(std::string_view name) const {
  return Find(operands, name);
}

std::optional<Array> TestCall::FindResult(std::string_view name) const {
  return Find(results, name);
}

std::optional<int64_t> TestCall::FindOption(std::string_view name) const {
  return options.contains(name) ? std::optional(options.at(name)) : std::nullopt;
}

std::map<std::string_view, Check>& Checks() {
  static std::map<std::string_view, Check> checks;
  return checks;
}

}  // namespace segops::testing
