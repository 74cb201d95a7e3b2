#include "grouping/decode.h"

#include <algorithm>

namespace segops {
namespace {

int64_t StrideOf(const std::optional<Array>& array, Dims batch, size_t axis) {
  if (!array) return 0;
  const Dims dims = array->dims;
  Require(dims[axis] == 1 || dims[axis] == batch[axis],
          "operands must broadcast to the result's batch");
  int64_t stride = dims[axis] == 1 ? 0 : 1;
  for (size_t i = axis + 1; i < dims.size(); ++i) stride *= dims[i];
  return stride;
}

std::optional<Array> FindOffsetsOrLengths(const Call& call) {
  const std::optional<Array> lengths = call.FindOperand("lengths");
  return lengths ? lengths : call.FindOperand("offsets");
}

// Whether the ids or the mask have one value per element of the data.
bool IsPerElement(const Array& operand, int64_t rows, int64_t width) {
  Require(RowsOf(operand) == rows && (WidthOf(operand) == 1 || WidthOf(operand) == width),
          "ids and mask must have an entry per row or per element of data");
  return WidthOf(operand) == width;
}

}  // namespace

Grouping DecodeGrouping(const Call& call, const Array& data, int64_t segments) {
  const int64_t width = WidthOf(data);
  Grouping grouping = {};
  grouping.rows = grouping.data_rows = RowsOf(data);
  grouping.segments = segments;
  if (const auto take = call.FindOperand("take")) {
    Require(WidthOf(*take) == 1, "take must have one column");
    grouping.rows = RowsOf(*take);
    grouping.take = take->Ints();
    grouping.has_take = true;
  }
  Require(segments >= 0 && std::max({grouping.rows, grouping.data_rows, segments}) <= kMaxInt32,
          "rows and segments must not exceed 2^31 - 1");

  if (const auto offsets = FindOffsetsOrLengths(call)) {
    const int64_t lists = call.FindOption("joined_entries").value_or(1);
    Require(lists > 0 && lists <= kMaxInt32 && segments % lists == 0 && grouping.rows % lists == 0,
            "joined entries must have equal shares of the rows and the segments");
    grouping.are_lengths = call.FindOperand("lengths").has_value();
    Require(RowsOf(*offsets) == segments + lists * !grouping.are_lengths && WidthOf(*offsets) == 1,
            "offsets must be one column, with one more entry than there are segments, and lengths "
            "one with as many");
    grouping.offsets = offsets->Ints();
    // With about a row for each segment, lengths become ids as fast as they become offsets.
    grouping.has_offsets = lists == 1 && !(grouping.are_lengths && grouping.rows < 2 * segments);
    grouping.lists_to_expand = grouping.has_offsets ? 0 : lists;
  } else {
    const Array ids = call.Operand("ids");
    grouping.ids_per_element = IsPerElement(ids, grouping.rows, width) && width > 1;
    grouping.ids = ids.Ints();
    grouping.clip_ids = call.Option("clip_ids") != 0;
  }

  if (const auto mask = call.FindOperand("mask")) {
    Require(mask->type.bytes == 1, "mask must be bool");
    grouping.mask = static_cast<const uint8_t*>(mask->data);
    grouping.mask_per_row = WidthOf(*mask) == 1;
    grouping.mask_per_element = IsPerElement(*mask, grouping.rows, width);
    Require(grouping.mask_per_element || !grouping.ids_per_element,
            "ids per element need a mask per element");
  }
  return grouping;
}

// Two neighbouring axes are merged into one if, for every array, a step along the outer axis equals
// a full pass along the inner one.
BatchAxes DecodeBatchAxes(const Call& call, const Array& result, const OwnArrays& own) {
  std::optional<Array> arrays[Strides::kMaxArrays];
  arrays[Grouping::kOffsets] = FindOffsetsOrLengths(call);
  if (!arrays[Grouping::kOffsets]) arrays[Grouping::kIds] = call.Operand("ids");
  arrays[Grouping::kTake] = call.FindOperand("take");
  arrays[Grouping::kMask] = call.FindOperand("mask");
  std::ranges::copy(own, arrays + Grouping::kNumArrays);
  for (const auto& array : arrays) {
    Require(!array || array->Rank() == result.Rank(), "all arrays must have one rank");
  }

  const Dims dims = BatchOf(result);
  BatchAxes batch = {};
  batch.size = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    Strides step;
    for (int i = 0; i < Strides::kMaxArrays; ++i) step.of[i] = StrideOf(arrays[i], dims, axis);
    batch.size *= dims[axis];
    if (dims[axis] == 1) continue;
    const int last = batch.num_axes - 1;
    if (last >= 0 && step == Strides{}.Plus(batch.sizes[last], batch.strides[last])) {
      batch.sizes[last] *= dims[axis];
      continue;
    }
    Require(batch.num_axes < BatchAxes::kMaxAxes, "too many differently broadcast batch axes");
    batch.sizes[batch.num_axes] = dims[axis];
    batch.strides[batch.num_axes++] = step;
  }
  return batch;
}

int64_t DecodeHeads(const Array& weights, int64_t rows, int64_t width, ElementType type) {
  Require(weights.type == SumTypeOf(type),
          "weights must have the dtype of data, or float32 for 16-bit floats");
  const int64_t heads = WidthOf(weights);
  Require(RowsOf(weights) == rows && heads > 0 && width % heads == 0,
          "weights must have a row per row, whose length divides the width of data");
  return heads;
}

Ordering DecodeOrdering(const Call& call, const Array& data) {
  Require(data.type.kind != Kind::kComplex, "data must not be complex");
  return {data.type, call.Option("smallest") != 0, call.Option("skip_nan") != 0};
}

}  // namespace segops
