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
  JoinedOperand(const BatchAxes& batch, int array, const void* first, int64_t length,
                int64_t element_bytes)
      : batch_(batch),
        array_(array),
        first_(static_cast<const char*>(first)),
        element_bytes_(element_bytes),
        entry_bytes_(length * element_bytes) {
    for (int axis = 0; axis < batch.num_axes; length *= batch.sizes[axis++]) {
      is_consecutive_ &= batch.strides[axis].of[array] == length;
    }
  }

  // Returns the operand of `entries` as one array. A shared operand is copied only once, so no call
  // may ask for more entries than the first call did.
  void* Of(Range entries) {
    if (first_ == nullptr) return nullptr;
    if (is_consecutive_) return const_cast<char*>(first_) + entries.begin * entry_bytes_;
    if (has_copy_ && batch_.IsShared(array_)) return copy_;
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      std::memcpy(copy_ + (entry - entries.begin) * entry_bytes_,
                  first_ + batch_.StartOf(entry).of[array_] * element_bytes_, entry_bytes_);
    }
    has_copy_ = true;
    return copy_;
  }

 private:
  const BatchAxes& batch_;
  const int array_;
  const char* const first_;
  const int64_t element_bytes_, entry_bytes_;
  bool is_consecutive_ = true, has_copy_ = false;
  alignas(kCacheLine) char copy_[kJoinedElements * sizeof(int64_t)];
};

}  // namespace

int64_t EntriesToJoin(const ExtremumBatch& batch) {
  const ExtremumProblem& first = batch.first;
  const int64_t elements = Max(first.Elements(), first.Slots());
  const bool can_join = !first.grouping.has_offsets && !first.grouping.has_take &&
                        first.heads == 0 && batch.IsShared(ExtremumProblem::kFill) &&
                        Min(first.Elements(), first.Slots()) > 0 && elements <= kMaxElementsToJoin;
  return can_join ? Clamp(batch.size, 1, kJoinedElements / elements) : 1;
}

ExtremumProblem WithJoinedShape(ExtremumProblem problem, int64_t count) {
  problem.grouping.rows *= count;
  problem.grouping.data_rows *= count;
  problem.grouping.segments *= count;
  return problem;
}

void ReduceJoined(const ExtremumBatch& batch, Range entries,
                  const std::function<void(const ExtremumProblem&)>& reduce) {
  const ExtremumProblem first = batch.first;  // A copy, so that no store can change it.
  const Grouping& grouping = first.grouping;
  const int64_t id_count = grouping.ids_per_element ? first.Elements() : grouping.rows;
  const int64_t mask_count = grouping.mask_per_element ? first.Elements() : grouping.rows;
  JoinedOperand data(batch, ExtremumProblem::kData, first.data, first.Elements(),
                     first.ValueBytes());
  JoinedOperand ids(batch, Grouping::kIds, grouping.ids.data, id_count,
                    grouping.ids.is_64bit ? 8 : 4);
  JoinedOperand mask(batch, Grouping::kMask, grouping.mask, mask_count, 1);

  // In a joined problem, the segments and the rows of entry i come after those of i earlier
  // entries. These arrays hold what to add to each id, and what to subtract from each index.
  const int64_t at_once = Min(EntriesToJoin(batch), entries.end - entries.begin);
  int32_t segments_before[kJoinedElements], rows_before[kJoinedElements];
  for (int32_t i = 0; i < at_once; ++i) {
    std::fill_n(segments_before + i * id_count, id_count, i * grouping.segments);
    std::fill_n(rows_before + i * first.Slots(), first.Slots(), i * grouping.rows);
  }

  for (int64_t entry = entries.begin; entry < entries.end; entry += at_once) {
    const int64_t count = Min(at_once, entries.end - entry);
    ExtremumProblem problem = batch[entry];
    problem.data = data.Of({entry, entry + count});
    problem.grouping.ids.data = ids.Of({entry, entry + count});
    problem.grouping.mask = static_cast<const uint8_t*>(mask.Of({entry, entry + count}));

    // An id out of its own entry's range becomes -1, or it could name another entry's segment.
    int32_t narrowed[kJoinedElements], joined_ids[kJoinedElements];
    const int32_t* own =
        LoopsAt<RowIdLoops>().narrow_ids(problem.grouping, 0, count * id_count, narrowed);
    for (int64_t i = 0; i < count * id_count; ++i) {
      const uint32_t id = own[i];
      joined_ids[i] = (id + segments_before[i]) | -uint32_t{id >= uint32_t(grouping.segments)};
    }
    problem.grouping.ids = {joined_ids, false};
    problem.grouping.clip_ids = false;
    reduce(WithJoinedShape(problem, count));

    if (!first.has_indices) continue;
    // Makes each index relative to its own entry. An empty slot holds the row count of the joined
    // problem, and the Min turns that into the row count of one entry.
    problem.indices.Visit([&]<class Index>(Index* indices) {
      for (int64_t i = 0; i < count * first.Slots(); ++i) {
        indices[i] = Min<Index>(indices[i] - rows_before[i], grouping.rows);
      }
    });
  }
}

}  // namespace segops::cpu
