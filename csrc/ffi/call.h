// Describes a kernel call as named arrays and options, without depending on XLA or Python. The
// calls come from jax_segops/_dispatch.py.
//
// Anyone can call a kernel directly through jax.ffi.ffi_call, so each problem's Decode must check
// everything that its kernels rely on. The functions here report a bad call by throwing
// std::invalid_argument.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "common/base.h"
#include "common/element_type.h"

namespace segops {

[[noreturn]] void Refuse(std::string_view problem, std::string_view subject = "");

inline void Require(bool holds, const char* requirement) {
  if (!holds) Refuse(requirement);
}

// An operand or a result, stored in row-major order.
struct Array {
  ElementType type;
  std::span<const int64_t> dims;
  void* data;  // Null when only the size of the scratch is asked for.

  size_t Rank() const { return dims.size(); }
  int64_t Size() const;
  // Whether this array has `rank` axes, and its shape starts with the shape of `leading`.
  bool Extends(const Array& leading, size_t rank) const;
  IntArray Ints() const;
};

class Call {
 public:
  virtual std::optional<Array> FindOperand(std::string_view name) const = 0;
  virtual std::optional<Array> FindResult(std::string_view name) const = 0;
  virtual std::optional<int64_t> FindOption(std::string_view name) const = 0;

  Array Operand(std::string_view name) const;
  Array Result(std::string_view name) const;
  int64_t Option(std::string_view name) const;
  // Tests and benchmarks can ask for a strategy by its number. It is -1 in all other calls.
  int64_t ForcedStrategy() const { return FindOption("strategy").value_or(-1); }

 protected:
  ~Call() = default;
};

}  // namespace segops
