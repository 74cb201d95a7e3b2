#include "cpu/extremum/joined_entries.h"

#include <algorithm>
#include <cstring>

#include "cpu/extremum/thresholds.h"
#include "cpu/grouping/row_ids.h"

namespace segops::cpu {
namespace {

// Presents one operand of several entries as a single array. Usually the entries already follow
// each other in memory. They are copied if they do not, as when the batch shares the operand.
class JoinedOperand {
 public:
  JoinedOperand(const BatchAxes& batch, int64_t Strides::* stride, const void* first,
                int64_t length, int64_t element_bytes)
      : batch_(batch),
        stride_(stride),
        first_(static_cast<const char*>(first)),
        element_bytes_(element_bytes),
        entry_bytes_(length * element_bytes) {
    for (int axis = 0; axis < batch.num_axes; length *= batch.sizes[axis++]) {
      is_consecutive_ &= batch.strides[axis].*stride == length;
    }
  }

  // Returns the operand of `entries` as one array. A shared operand is copied only once, so no call
  // may ask for more entries than the first call did.
  void* Of(Range entries) {
    if (first_ == nullptr) return nullptr;
    if (is_consecutive_) return const_cast<char*>(first_) + entries.begin * entry_bytes_;
    if (has_copy_ && batch_.IsShared(stride_)) return copy_;
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      std::memcpy(copy_ + (entry - entries.begin) * entry_bytes_,
                  first_ + batch_.StartOf(entry).*stride_ * element_bytes_, entry_bytes_);
    }
    has_copy_ = true;
    return copy_;
  }

 private:
  const BatchAxes& batch_;
  int64_t Strides::* const stride_;
  const char* const first_;
  const int64_t element_bytes_, entry_bytes_;
  bool is_consecutive_ = true, has_copy_ = false;
  alignas(kCacheLine) char copy_[kJoinedElements * sizeof(int64_t)];
};

}  // namespace

int64_t EntriesToJoin(const SegmentBatch& batch) {
  const SegmentShape& shape = batch.first.shape;
  const int64_t elements = Max(shape.Elements(), shape.Slots());
  const bool can_join = !shape.has_offsets && !shape.has_take && shape.heads == 0 &&
                        batch.IsShared(&Strides::fill) &&
                        Min(shape.Elements(), shape.Slots()) > 0 && elements <= kMaxElementsToJoin;
  return can_join ? Clamp(batch.size, 1, kJoinedElements / elements) : 1;
}

SegmentProblem WithJoinedShape(SegmentProblem problem, int64_t count) {
  problem.shape.rows *= count;
  problem.shape.data_rows *= count;
  problem.shape.segments *= count;
  return problem;
}

void ReduceJoined(const SegmentBatch& batch, Range entries,
                  const std::function<void(const SegmentProblem&)>& reduce) {
  const SegmentProblem& first = batch.first;
  const SegmentShape shape = first.shape;
  const int64_t id_count = shape.ids_per_element ? shape.Elements() : shape.rows;
  const int64_t mask_count = shape.mask_per_element ? shape.Elements() : shape.rows;
  JoinedOperand data(batch, &Strides::data, first.data, shape.Elements(), shape.value_bytes);
  JoinedOperand ids(batch, &Strides::ids, first.ids.data, id_count, first.ids.is_64bit ? 8 : 4);
  JoinedOperand mask(batch, &Strides::mask, first.mask, mask_count, 1);

  // In a joined problem, the segments and the rows of entry i come after those of i earlier
  // entries. These arrays hold what to add to each id, and what to subtract from each index.
  const int64_t at_once = Min(EntriesToJoin(batch), entries.end - entries.begin);
  int32_t segments_before[kJoinedElements], rows_before[kJoinedElements];
  for (int32_t i = 0; i < at_once; ++i) {
    std::fill_n(segments_before + i * id_count, id_count, i * shape.segments);
    std::fill_n(rows_before + i * shape.Slots(), shape.Slots(), i * shape.rows);
  }

  for (int64_t entry = entries.begin; entry < entries.end; entry += at_once) {
    const int64_t count = Min(at_once, entries.end - entry);
    SegmentProblem problem = batch[entry];
    problem.data = data.Of({entry, entry + count});
    problem.ids.data = ids.Of({entry, entry + count});
    problem.mask = static_cast<const uint8_t*>(mask.Of({entry, entry + count}));

    // An id out of its own entry's range becomes -1, or it could name another entry's segment.
    int32_t narrowed[kJoinedElements], joined_ids[kJoinedElements];
    const int32_t* own = LoopsAt<RowIdLoops>().narrow_ids(problem, 0, count * id_count, narrowed);
    for (int64_t i = 0; i < count * id_count; ++i) {
      const uint32_t id = own[i];
      joined_ids[i] = (id + segments_before[i]) | -uint32_t{id >= uint32_t(shape.segments)};
    }
    problem.ids = {joined_ids, false};
    problem.clip_ids = false;
    reduce(WithJoinedShape(problem, count));

    if (!shape.has_indices) continue;
    // Makes each index relative to its own entry. An empty slot holds the row count of the joined
    // problem, and the Min turns that into the row count of one entry.
    problem.indices.Visit([&]<class Index>(Index* indices) {
      for (int64_t i = 0; i < count * shape.Slots(); ++i) {
        indices[i] = Min<Index>(indices[i] - rows_before[i], shape.rows);
      }
    });
  }
}

}  // namespace segops::cpu
