#include "ffi/decode.h"

#include <algorithm>
#include <string>

namespace segops {
namespace {

using ffi::AnyBuffer;
using ffi::DataType;

void Require(bool holds, const char* requirement) {
  if (!holds) throw std::invalid_argument(std::string("jax_segops: ") + requirement);
}

AnyBuffer Arg(const ffi::RemainingArgs& args, size_t i) {
  auto buffer = args.get<AnyBuffer>(i);
  Require(buffer.has_value(), "an operand is missing");
  return *buffer;
}

AnyBuffer Result(const ffi::RemainingRets& results, size_t i) {
  auto buffer = results.get<AnyBuffer>(i);
  Require(buffer.has_value(), "a result is missing");
  return **buffer;
}

template <class T>
T Attribute(const ffi::Dictionary& attributes, const char* name) {
  auto value = attributes.get<T>(name);
  if (!value.has_value()) {
    throw std::invalid_argument(std::string("jax_segops: missing or mistyped attribute ") + name);
  }
  return *value;
}

ElementType TypeOf(const AnyBuffer& data) {
  const int bytes = static_cast<int>(ffi::ByteWidth(data.element_type()));
  switch (data.element_type()) {
    case DataType::PRED:
    case DataType::U8:
    case DataType::U16:
    case DataType::U32:
    case DataType::U64:
      return {Kind::kUnsigned, bytes};
    case DataType::S8:
    case DataType::S16:
    case DataType::S32:
    case DataType::S64:
      return {Kind::kSigned, bytes};
    case DataType::F16:
      return kFloat16;
    case DataType::BF16:
      return kBFloat16;
    case DataType::F32:
      return kFloat32;
    case DataType::F64:
      return kFloat64;
    case DataType::C64:
      return kComplex64;
    default:
      throw std::invalid_argument("jax_segops: data has an unsupported dtype");
  }
}

IntArray Ints(const AnyBuffer& buffer) {
  const DataType type = buffer.element_type();
  Require(type == DataType::S32 || type == DataType::S64, "ids and indices must be int32 or int64");
  return {buffer.untyped_data(), type == DataType::S64};
}

size_t Rank(const AnyBuffer& buffer) { return buffer.dimensions().size(); }

// Whether `buffer` has `rank` axes, and starts with the axes of `leading`.
bool HasShape(const AnyBuffer& buffer, const AnyBuffer& leading, size_t rank) {
  const auto dims = leading.dimensions();
  return Rank(buffer) == rank && std::equal(dims.begin(), dims.end(), buffer.dimensions().begin());
}

// Whether ids or a mask have an entry per element and not per row.
bool IsPerElement(const AnyBuffer& operand, const SegmentShape& shape, size_t rank) {
  Require(Rank(operand) == rank, "ids and mask must have the rank of data");
  const int64_t rows = operand.dimensions()[rank - 2], width = operand.dimensions()[rank - 1];
  Require(rows == shape.rows && (width == 1 || width == shape.width),
          "ids and mask must have an entry per row or per element of data");
  return width == shape.width;
}

int64_t BatchStride(const AnyBuffer& operand, size_t axis, int64_t size) {
  const auto dims = operand.dimensions();
  Require(dims[axis] == 1 || dims[axis] == size, "operands must broadcast to the result's batch");
  int64_t stride = dims[axis] == 1 ? 0 : 1;
  for (size_t i = axis + 1; i < dims.size(); ++i) stride *= dims[i];
  return stride;
}

// Adds a slower axis, as part of the last one if every operand runs on from one to the other.
void AddBatchAxis(SegmentBatch& batch, const SegmentBatch::Axis& axis) {
  batch.size *= axis.size;
  if (axis.size == 1) return;
  if (batch.num_axes > 0) {
    SegmentBatch::Axis& last = batch.axes[batch.num_axes - 1];
    if (axis.data_stride == last.data_stride * last.size &&
        axis.ids_stride == last.ids_stride * last.size &&
        axis.mask_stride == last.mask_stride * last.size) {
      last.size *= axis.size;
      return;
    }
  }
  Require(batch.num_axes < SegmentBatch::kMaxAxes, "too many differently broadcast batch axes");
  batch.axes[batch.num_axes++] = axis;
}

}  // namespace

SegmentBatch DecodeSegmentBatch(ffi::RemainingArgs args, ffi::RemainingRets results,
                                ffi::Dictionary attributes) {
  Require(args.size() <= 3 && results.size() <= 2, "too many operands or results");
  const AnyBuffer data = Arg(args, 0), ids = Arg(args, 1), indices = Result(results, 0);
  const size_t rank = Rank(data);
  Require(rank >= 2 && Rank(indices) == rank, "data and indices must have one rank, at least 2");

  SegmentBatch batch{};
  SegmentProblem& problem = batch.first;
  problem.ordering = {TypeOf(data), Attribute<bool>(attributes, "smallest"),
                      Attribute<bool>(attributes, "skip_nan")};
  Require(problem.ordering.type.kind != Kind::kComplex, "data must not be complex");

  SegmentShape& shape = problem.shape;
  shape = {data.dimensions()[rank - 2], data.dimensions()[rank - 1], indices.dimensions()[rank - 2],
           problem.ordering.type.bytes, false};
  Require(indices.dimensions()[rank - 1] == shape.width, "indices must have the width of data");
  Require(shape.rows <= kMaxInt32 && shape.segments <= kMaxInt32,
          "rows and segments must not exceed 2^31 - 1");
  shape.ids_per_element = IsPerElement(ids, shape, rank) && shape.width > 1;

  problem.data = data.untyped_data();
  problem.ids = Ints(ids);
  problem.clip_ids = Attribute<bool>(attributes, "clip_ids");
  problem.indices = Ints(indices);
  problem.empty_value = Attribute<int64_t>(attributes, "empty_value");

  const bool has_mask = args.size() == 3;
  if (has_mask) {
    const AnyBuffer mask = Arg(args, 2);
    Require(mask.element_type() == DataType::PRED, "mask must be bool");
    problem.mask = static_cast<const uint8_t*>(mask.untyped_data());
    problem.mask_per_element = IsPerElement(mask, shape, rank);
    Require(problem.mask_per_element || !shape.ids_per_element,
            "ids per element need a mask per element");
  }
  if (results.size() == 2) {
    const AnyBuffer values = Result(results, 1);
    Require(values.element_type() == data.element_type() && HasShape(values, indices, rank),
            "values must have the dtype of data and the shape of indices");
    problem.values = values.untyped_data();
  }

  batch.size = 1;
  for (size_t axis = rank - 2; axis-- > 0;) {
    const int64_t size = indices.dimensions()[axis];
    AddBatchAxis(batch, {size, BatchStride(data, axis, size), BatchStride(ids, axis, size),
                         has_mask ? BatchStride(Arg(args, 2), axis, size) : 0});
  }
  return batch;
}

NonzeroProblem DecodeNonzero(ffi::RemainingArgs args, ffi::RemainingRets results,
                             ffi::Dictionary attributes) {
  Require(args.size() == 2, "nonzero takes data and fill");
  const AnyBuffer data = Arg(args, 0), fill = Arg(args, 1), counts = Result(results, 0);
  const size_t batch_axes = Rank(counts), num_axes = results.size() - 1;
  Require(num_axes >= 1 && num_axes <= NonzeroProblem::kMaxAxes, "nonzero takes 1 to 64 axes");
  Require(HasShape(data, counts, batch_axes + num_axes),
          "data must have the axes of counts, then one per coordinate");
  Require(HasShape(fill, counts, batch_axes + 1) &&
              fill.dimensions().back() == static_cast<int64_t>(num_axes),
          "fill must have an entry per count and axis");

  NonzeroProblem problem;
  problem.type = TypeOf(data);
  problem.data = data.untyped_data();
  problem.batch = static_cast<int64_t>(counts.element_count());
  problem.elements = 1;
  problem.count_all = Attribute<bool>(attributes, "count_all");
  problem.fill = Ints(fill);
  problem.counts = Ints(counts);
  problem.num_axes = static_cast<int>(num_axes);
  const int64_t limit = problem.counts.is_64bit ? INT64_MAX : kMaxInt32;
  for (size_t axis = 0; axis < num_axes; ++axis) {
    const AnyBuffer coordinates = Result(results, axis + 1);
    Require(coordinates.element_type() == counts.element_type() &&
                HasShape(coordinates, counts, batch_axes + 1),
            "coordinates must have the dtype and the axes of counts, and one more");
    if (axis == 0) problem.size = coordinates.dimensions().back();
    Require(coordinates.dimensions().back() == problem.size, "coordinates must have one size");
    problem.coordinates[axis] = coordinates.untyped_data();
    problem.dims[axis] = data.dimensions()[batch_axes + axis];
    problem.elements *= problem.dims[axis];
    Require(problem.dims[axis] - 1 <= limit, "an index would overflow its dtype");
  }
  Require(problem.count_all ? problem.elements <= limit : problem.size <= limit,
          "a count would overflow its dtype");
  return problem;
}

void* DecodeScratch(const AnyBuffer& scratch, int64_t needed_bytes) {
  Require(scratch.element_type() == DataType::U8 &&
              static_cast<int64_t>(scratch.element_count()) >= needed_bytes,
          "scratch must be uint8 and as large as the module's scratch function says");
  return scratch.untyped_data();
}

}  // namespace segops
