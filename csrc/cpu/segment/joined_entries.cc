#include "cpu/segment/joined_entries.h"

#include <algorithm>

#include "cpu/segment/id_blocks.h"
#include "cpu/segment/key_table.h"

namespace segops::cpu {

bool JoiningPays(const SegmentBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  if (shape.width != 1 || shape.has_offsets || shape.has_take || batch.num_axes != 1) return false;
  const Strides& step = batch.strides[0];
  const bool rows_run_on =
      step.data == shape.rows && (!shape.mask_per_element || step.mask == shape.rows);
  const int64_t limit = shape.has_indices ? kMaxRowsToJoin : kMaxRowsToJoinForValues;
  return rows_run_on && step.fill == 0 && Min(shape.rows, shape.segments) > 0 &&
         Max(shape.rows, shape.segments) <= limit && batch.size >= kMinEntriesToJoin;
}

void ReduceJoined(const SegmentBatch& batch, Range entries) {
  const int32_t rows = batch.first.shape.rows, segments = batch.first.shape.segments;
  const int64_t at_once = Min(kJoinedRows / Max(rows, segments), entries.end - entries.begin);
  // Where each row's entry has its segments, and each segment's its rows.
  int32_t first_segments[kJoinedRows], first_rows[kJoinedRows];
  for (int32_t i = 0; i < at_once; ++i) {
    std::fill_n(first_segments + i * rows, rows, i * segments);
    std::fill_n(first_rows + i * segments, segments, i * rows);
  }
  const auto narrow_ids = LoopsAt<IdLoops>().narrow_ids;
  const bool shares_ids = batch.strides[0].ids == 0;

  int32_t ids[kJoinedRows], buffer[kJoinedRows];
  alignas(kCacheLine) char table[OneKeyTableBytesUpTo(kJoinedRows)];
  for (int64_t entry = entries.begin; entry < entries.end; entry += at_once) {
    const int64_t count = Min(at_once, entries.end - entry);
    SegmentProblem joined = batch[entry];
    if (!shares_ids || entry == entries.begin) {
      const int32_t* own = narrow_ids(joined, 0, shares_ids ? rows : count * rows, buffer);
      if (shares_ids) {
        for (int64_t i = 0; i < count * rows; ++i) buffer[i] = own[i % rows];
        own = buffer;
      }
      for (int64_t i = 0; i < count * rows; ++i) {
        const uint32_t id = own[i];
        ids[i] = (id + first_segments[i]) | -uint32_t{id >= static_cast<uint32_t>(segments)};
      }
    }
    joined.ids = {ids, false};
    joined.clip_ids = false;
    joined.shape.rows = joined.shape.data_rows = count * rows;
    joined.shape.segments = count * segments;
    ReduceWithKeyTable(joined, table, Threads(nullptr, 1));
    if (!joined.shape.has_indices) continue;
    // An empty slot's index lies past its entry's rows, as it lies past all.
    joined.indices.Visit([&]<class Index>(Index* indices) {
      for (int64_t i = 0; i < count * segments; ++i)
        indices[i] = Min<Index>(indices[i] - first_rows[i], rows);
    });
  }
}

}  // namespace segops::cpu
