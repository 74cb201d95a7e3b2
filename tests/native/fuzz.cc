#include "fuzz.h"

namespace segops::testing {
namespace {

std::optional<Array> Find(const std::map<std::string_view, Buffer*>& arrays, std::string_view name,
                          bool is_planned) {
  const auto found = arrays.find(name);
  if (found == arrays.end() || found->second == nullptr) return std::nullopt;
  Array array = found->second->AsArray();
  if (is_planned) array.data = nullptr;
  return array;
}

}  // namespace

std::optional<Array> TestCall::FindOperand(std::string_view name) const {
  return Find(operands, name, is_planned);
}

std::optional<Array> TestCall::FindResult(std::string_view name) const {
  return Find(results, name, is_planned);
}

std::optional<int64_t> TestCall::FindOption(std::string_view name) const {
  return options.contains(name) ? std::optional(options.at(name)) : std::nullopt;
}

std::map<std::string_view, Check>& Checks() {
  static std::map<std::string_view, Check> checks;
  return checks;
}

}  // namespace segops::testing
