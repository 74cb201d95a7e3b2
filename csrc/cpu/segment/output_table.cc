// Each thread owns a part of the output.

#include "cpu/segment/output_table.h"

#include "cpu/levels.h"
#include "cpu/segment/thresholds.h"

namespace segops::cpu {

void ReduceWithOutputTable(const SegmentBatch& batch, Range entries, Threads threads) {
  // Parts by column share no work, so they come first.
  const SegmentShape& shape = batch.first.shape;
  const int64_t column_parts = Clamp(shape.width / kCacheLine, 1, threads.count());
  const int64_t segment_parts = Min(threads.count() / column_parts, kMaxRanges);
  threads.ForEach(column_parts * segment_parts, [&](int64_t part, int64_t) {
    const auto share = [](int64_t total, int64_t i, int64_t parts) {
      return Range{total * i / parts, total * (i + 1) / parts};
    };
    LoopsAt<OutputTableLoops>().reduce(batch, entries,
                                       share(shape.segments, part / column_parts, segment_parts),
                                       share(shape.width, part % column_parts, column_parts));
  });
}

}  // namespace segops::cpu
