// The dtypes that kernels take, as NumPy and as XLA name them.
#pragma once

#include <string_view>

#include "common/element_type.h"
#include "ffi/call.h"
#include "xla/ffi/api/c_api.h"

namespace segops {

struct Dtype {
  std::string_view name;
  XLA_FFI_DataType number;
  ElementType type;
};

inline constexpr Dtype kDtypes[] = {
    {"float32", XLA_FFI_DataType_F32, kFloat32},
    {"int32", XLA_FFI_DataType_S32, kInt32},
    {"uint8", XLA_FFI_DataType_U8, {Kind::kUnsigned, 1}},
    {"bool", XLA_FFI_DataType_PRED, {Kind::kBool, 1}},
    {"int8", XLA_FFI_DataType_S8, {Kind::kSigned, 1}},
    {"int16", XLA_FFI_DataType_S16, {Kind::kSigned, 2}},
    {"int64", XLA_FFI_DataType_S64, {Kind::kSigned, 8}},
    {"uint16", XLA_FFI_DataType_U16, {Kind::kUnsigned, 2}},
    {"uint32", XLA_FFI_DataType_U32, {Kind::kUnsigned, 4}},
    {"uint64", XLA_FFI_DataType_U64, {Kind::kUnsigned, 8}},
    {"float16", XLA_FFI_DataType_F16, kFloat16},
    {"bfloat16", XLA_FFI_DataType_BF16, kBFloat16},
    {"float64", XLA_FFI_DataType_F64, kFloat64},
    {"complex64", XLA_FFI_DataType_C64, kComplex64},
};

template <class Key>
ElementType TypeWith(Key Dtype::* field, Key key) {
  for (const Dtype& dtype : kDtypes) {
    if (dtype.*field == key) return dtype.type;
  }
  Refuse("an array has an unsupported dtype");
}

}  // namespace segops
