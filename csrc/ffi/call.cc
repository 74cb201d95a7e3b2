#include "ffi/call.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>

namespace segops {
namespace {

template <class T>
T Present(const std::optional<T>& found, std::string_view problem, std::string_view name) {
  if (!found) Refuse(problem, name);
  return *found;
}

}  // namespace

void Refuse(std::string_view problem, std::string_view subject) {
  throw std::invalid_argument(std::string("jax_segops: ").append(problem).append(subject));
}

int64_t Array::Size() const {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
}

bool Array::Extends(const Array& leading, size_t rank) const {
  return Rank() == rank && leading.Rank() <= rank &&
         std::equal(leading.dims.begin(), leading.dims.end(), dims.begin());
}

IntArray Array::Ints() const {
  Require(type.kind == Kind::kSigned && type.bytes >= 4, "ids and indices must be int32 or int64");
  return {data, type.bytes == 8};
}

Array Call::Operand(std::string_view name) const {
  return Present(FindOperand(name), "missing operand ", name);
}

Array Call::Result(std::string_view name) const {
  return Present(FindResult(name), "missing result ", name);
}

int64_t Call::Option(std::string_view name) const {
  return Present(FindOption(name), "missing or mistyped option ", name);
}

}  // namespace segops
