// Runs a kernel for XLA. Each backend has a single handler, and the call's `kernel` attribute tells
// it which kernel to run.
#pragma once

#include <algorithm>
#include <exception>
#include <new>
#include <span>
#include <stdexcept>

#include "ffi/dtypes.h"
#include "ffi/kernel.h"
#include "xla/ffi/api/ffi.h"

namespace segops {

namespace ffi = xla::ffi;

class XlaCall final : public Call {
 public:
  XlaCall(ffi::RemainingArgs operands, ffi::RemainingRets results, ffi::Dictionary attributes)
      : operands_(operands),
        results_(results),
        attributes_(attributes),
        operand_names_(Text("operands")),
        result_names_(Text("results")) {}

  std::optional<Array> FindOperand(std::string_view name) const override {
    const std::optional<size_t> position = PositionOf(name, operand_names_);
    if (!position || *position >= operands_.size()) return std::nullopt;
    return AsArray(Checked(operands_.get<ffi::AnyBuffer>(*position)));
  }

  std::optional<Array> FindResult(std::string_view name) const override {
    const std::optional<size_t> position = PositionOf(name, result_names_);
    if (!position || *position >= results_.size()) return std::nullopt;
    return AsArray(*Checked(results_.get<ffi::AnyBuffer>(*position)));
  }

  std::optional<int64_t> FindOption(std::string_view name) const override {
    const auto value = attributes_.get<int64_t>(name);
    return value.has_value() ? std::optional(*value) : std::nullopt;
  }

  std::string_view Text(std::string_view name) const {
    const auto value = attributes_.get<std::string_view>(name);
    if (!value.has_value()) Refuse("missing or mistyped attribute ", name);
    return *value;
  }

  static Array AsArray(const ffi::AnyBuffer& buffer) {
    const auto dims = buffer.dimensions();
    return {TypeWith(&Dtype::number, static_cast<XLA_FFI_DataType>(buffer.element_type())),
            {dims.begin(), dims.size()},
            buffer.untyped_data()};
  }

 private:
  template <class T>
  static T Checked(ffi::ErrorOr<T> buffer) {
    Require(buffer.has_value(), "operands and results must be arrays");
    return *buffer;
  }

  static std::optional<size_t> PositionOf(std::string_view name, std::string_view names) {
    for (size_t position = 0, begin = 0; begin < names.size(); ++position) {
      const size_t end = std::find(names.begin() + begin, names.end(), ' ') - names.begin();
      if (names.substr(begin, end - begin) == name) return position;
      begin = end + 1;
    }
    return std::nullopt;
  }

  ffi::RemainingArgs operands_;
  ffi::RemainingRets results_;
  ffi::Dictionary attributes_;
  std::string_view operand_names_, result_names_;
};

// A handler takes XLA's context for the backend, the operands, scratch, results and attributes.
template <class XlaContext>
auto BindHandler() {
  return ffi::Ffi::Bind()
      .Ctx<XlaContext>()
      .RemainingArgs()
      .template Ret<ffi::AnyBuffer>()
      .RemainingRets()
      .Attrs();
}

// Turns any exception into an error, since none may reach XLA.
template <class Context>
ffi::Error Handle(std::span<const Kernel<Context>> kernels, Context context,
                  ffi::RemainingArgs operands, const ffi::AnyBuffer& scratch,
                  ffi::RemainingRets results, ffi::Dictionary attributes) noexcept {
  try {
    const XlaCall call(operands, results, attributes);
    FindKernel(kernels, call.Text("kernel")).run(call, XlaCall::AsArray(scratch), context);
    return ffi::Error::Success();
  } catch (const std::invalid_argument& error) {
    return ffi::Error::InvalidArgument(error.what());
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
}

}  // namespace segops
