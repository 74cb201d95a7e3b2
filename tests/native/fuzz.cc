#include "fuzz.h"

namespace segops::testing {
namespace {

std::optional<Array> Find(const std::map<std::string_view, Buffer*>& arrays, std::string_view name,
                          const TestCall& call) {
  const auto found = arrays.find(name);
  if (found == arrays.end() || found->second == nullptr) return std::nullopt;
  Array array = found->second->AsArray();
  if (call.is_planned) array.data = nullptr;
  if (call.is_one_entry) array.dims = found->second->dims_of_one_entry;
  return array;
}

}  // namespace

int64_t TestCall::Entries() const {
  for (const auto& [name, result] : results) {
    if (result != nullptr) return result->dims[0];
  }
  return 0;
}

std::optional<Array> TestCall::FindOperand(std::string_view name) const {
  return Find(operands, name, *this);
}

std::optional<Array> TestCall::FindResult(std::string_view name) const {
  return Find(results, name, *this);
}

std::optional<int64_t> TestCall::FindOption(std::string_view name) const {
  return options.contains(name) ? std::optional(options.at(name)) : std::nullopt;
}

std::map<std::string_view, Check>& Checks() {
  static std::map<std::string_view, Check> checks;
  return checks;
}

}  // namespace segops::testing
