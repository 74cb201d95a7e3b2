// Runs a kernel for XLA. Each backend has a single handler, and the call's `kernel` attribute tells
// it which kernel to run.
#pragma once

#include <algorithm>
#include <exception>
#include <new>
#include <span>
#include <stdexcept>

#include "ffi/call.h"
#include "ffi/dtypes.h"
#include "xla/ffi/api/ffi.h"

// Gives a handler its attributes as they are. XLA's Dictionary takes longer to find a few of them
// than a small kernel takes to run.
template <>
struct xla::ffi::AttrDecoding<const XLA_FFI_Attrs*> {
  using Type = const XLA_FFI_Attrs*;
  static std::optional<Type> Decode(XLA_FFI_AttrType, const void* attributes, DiagnosticEngine&) {
    return static_cast<Type>(attributes);
  }
};

namespace segops {

namespace ffi = xla::ffi;
using Attributes = const XLA_FFI_Attrs*;

class XlaCall final : public Call {
 public:
  XlaCall(ffi::RemainingArgs operands, ffi::RemainingRets results, Attributes attributes)
      : operands_(operands),
        results_(results),
        attributes_(attributes),
        operand_names_(Text("operands")),
        result_names_(Text("results")) {}

  std::optional<Array> FindOperand(std::string_view name) const override {
    const size_t position = PositionOf(name, operand_names_);
    if (position >= operands_.size()) return std::nullopt;
    return AsArray(Checked(operands_.get<ffi::AnyBuffer>(position)));
  }

  std::optional<Array> FindResult(std::string_view name) const override {
    const size_t position = PositionOf(name, result_names_);
    if (position >= results_.size()) return std::nullopt;
    return AsArray(*Checked(results_.get<ffi::AnyBuffer>(position)));
  }

  std::optional<int64_t> FindOption(std::string_view name) const override {
    return FindAttribute<int64_t>(name);
  }

  std::string_view Text(std::string_view name) const {
    const auto value = FindAttribute<std::string_view>(name);
    if (!value) Refuse("missing or mistyped attribute ", name);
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
  std::optional<T> FindAttribute(std::string_view name) const {
    for (int64_t i = 0; i < attributes_->size; ++i) {
      if (name != std::string_view(attributes_->names[i]->ptr, attributes_->names[i]->len))
        continue;
      ffi::DiagnosticEngine unused;
      return ffi::AttrDecoding<T>::Decode(attributes_->types[i], attributes_->attrs[i], unused);
    }
    return std::nullopt;
  }

  template <class T>
  static T Checked(ffi::ErrorOr<T> buffer) {
    Require(buffer.has_value(), "operands and results must be arrays");
    return *buffer;
  }

  // Returns SIZE_MAX if the name is absent from `names`, which have spaces between them.
  static size_t PositionOf(std::string_view name, std::string_view names) {
    for (size_t position = 0, begin = 0, end; begin < names.size(); ++position, begin = end + 1) {
      end = std::find(names.begin() + begin, names.end(), ' ') - names.begin();
      if (names.substr(begin, end - begin) == name) return position;
    }
    return SIZE_MAX;
  }

  ffi::RemainingArgs operands_;
  ffi::RemainingRets results_;
  Attributes attributes_;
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
      .template Attrs<Attributes>();
}

// Turns any exception into an error, since none may reach XLA.
template <class Context>
ffi::Error Handle(std::span<const Kernel<Context>> kernels, Context context,
                  ffi::RemainingArgs operands, const ffi::AnyBuffer& scratch,
                  ffi::RemainingRets results, Attributes attributes) noexcept {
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
