// A thread reduces a few columns of one segment in registers, and writes their results.
// Neighbouring threads take neighbouring columns, so a warp reads whole stretches of a row.
//
// A segment of more than kChunkRows rows is called long. It would keep one thread busy while the
// others sat idle, so an earlier launch reduces long segments in chunks, and combines the chunks'
// winners in a small table of keys.
#include "cuda/extremum/keys.cuh"
#include "cuda/extremum/strategies.h"
#include "cuda/grouping/groups.cuh"
#include "cuda/pack.cuh"
#include "extremum/problem.h"

namespace segops::cuda {
namespace {

// The weights of one column of a reduction. Without kHasWeights, it leaves values as they are and
// compiles to nothing.

template <class Bits, bool kHasWeights>
class Weights {
  using Number = NumberOf<Bits>;

 public:
  SEGOPS_DEVICE Weights(const ExtremumProblem& problem, uint32_t column)
      : problem_(problem), column_(column), head_(HeadOf(column, problem.width, problem.heads)) {}

  SEGOPS_DEVICE Number Of(uint32_t row) const {
    if (!kHasWeights) return 1;
    const uint64_t first = uint64_t{row} * static_cast<uint32_t>(problem_.heads);
    return __ldg(static_cast<const Number*>(problem_.weights) + (first + head_));
  }

  // The product, rounded to the type of the data.
  SEGOPS_DEVICE Bits Times([[maybe_unused]] Number weight, Bits value) const {
    if constexpr (kHasWeights) {
      const bool is_bfloat16 = IsBFloat16(problem_.ordering.type);
      return ToBits<Bits>(weight * ToNumber(value, is_bfloat16), is_bfloat16);
    } else {
      return value;
    }
  }

  // Whether a mask per element leaves out this column of `row`.
  SEGOPS_DEVICE bool IsMasked(uint32_t row) const {
    const Grouping& grouping = problem_.grouping;
    return kHasWeights && grouping.mask_per_element &&
           !grouping.mask[row * problem_.width + column_];
  }

 private:
  const ExtremumProblem& problem_;
  uint32_t column_, head_;
};

// A thread takes 16 bytes of a row. For 8-bit values it takes only 4, because 16 keys would not fit
// in its registers.
template <class Bits>
constexpr int kPackColumns = sizeof(Bits) == 1 ? 4 : kWidestLoadBytes / sizeof(Bits);

// With four blocks per multiprocessor a thread can use 64 registers, and with three it can use 80.
// Only the kernels for 32-bit values fit in 64 registers. Narrower values have more keys per pack,
// and 64-bit values have wider keys. Weights need registers too, and get those of one more block.
template <class Bits, bool kHasWeights>
[[maybe_unused]] constexpr int kResidentBlocks = (sizeof(Bits) == 4 ? 4 : 3) - kHasWeights;

SEGOPS_DEVICE bool IsLong(Range members) { return members.end - members.begin > kChunkRows; }

// The list of members is cut into chunks of kChunkRows, without regard to segments.
int64_t ChunksOf(int64_t rows) { return rows > kChunkRows ? CeilDiv(rows, kChunkRows) : 0; }

struct LongSegments {
  LongSegments(Scratch& scratch, const ExtremumBatch& batch)
      : chunks(ChunksOf(batch.first.grouping.rows)),
        table_rows(Min(chunks, batch.first.grouping.segments)),
        width(batch.first.width),
        table(scratch, batch.size * table_rows * width, batch.first.ValueBytes()) {}

  // Where a long segment's row of the table starts. No two long segments start in the same chunk,
  // so the table needs only a row per chunk or a row per segment, whichever are fewer.
  SEGOPS_DEVICE int64_t FirstSlot(int64_t entry, int64_t segment, Range members) const {
    const int64_t row = table_rows == chunks ? members.begin / kChunkRows : segment;
    return (entry * table_rows + row) * width;
  }

  int64_t chunks, table_rows;  // Of each entry.
  int64_t width;
  KeyTable table;
};

// A mask per element does not say which rows to group. Weights applies it instead.
Batch<Grouping> GroupingsOfRows(const ExtremumBatch& batch) {
  Batch<Grouping> groupings = GroupingsOf(batch);
  if (!groupings.first.mask_per_row) {
    groupings.first.mask = nullptr;
    groupings.first.mask_per_element = false;
  }
  return groupings;
}

struct Layout {
  Layout(Scratch& scratch, const ExtremumBatch& batch)
      : long_segments(scratch, batch), groups(scratch, GroupingsOfRows(batch)) {}

  LongSegments long_segments;
  Groups groups;
};

// Each thread takes kColumns columns.
template <class Bits, int kColumns, bool kHasWeights>
struct Reduction {
  using Keys = FullKey<Bits>[kColumns];

  ExtremumBatch batch;
  KeyCodec<Bits> codec;
  Groups groups;
  LongSegments long_segments;

  // Calls `body(entry, item, column)` for this thread's share of the work. Each batch entry has
  // `items` items, which are either segments or chunks.
  template <class Body>
  SEGOPS_DEVICE void ForEachTask(int64_t items, Body body) const {
    for (int64_t task = GridThread(); task < Tasks(items); task += GridThreads()) {
      const auto [batch_item, pack] = Divide(task, batch.first.width / kColumns);
      const auto [entry, item] = Divide(batch_item, items);
      body(entry, static_cast<int32_t>(item), static_cast<int32_t>(pack * kColumns));
    }
  }

  SEGOPS_INLINE int64_t Tasks(int64_t items) const {
    return batch.size * items * (batch.first.width / kColumns);
  }

  // Raises `best` to the keys of `members`, from `column` on.
  SEGOPS_DEVICE void Raise(Keys& best, int64_t entry, Range members, int64_t column) const {
    // The address is an integer because data without rows may be a null pointer, to which nothing
    // may be added. Testing for that case would need one register more than a thread has.
    const ExtremumProblem problem = batch[entry];
    const uintptr_t data = reinterpret_cast<uintptr_t>(problem.data) + column * sizeof(Bits);
    const Weights<Bits, kHasWeights> weights(problem, column);
    const uint32_t row_bytes = batch.first.width * sizeof(Bits);
    const Member* const list = groups.MembersOf(entry);
    const uint32_t end = members.end;
    SEGOPS_NO_UNROLL
    for (uint32_t first = members.begin; first < end; first += kRowsInFlight) {
      Member rows[kRowsInFlight];
      Pack<Bits, kColumns> values[kRowsInFlight];
      NumberOf<Bits> factors[kRowsInFlight];
      for (int r = 0; r < kRowsInFlight; ++r) {
        const int32_t position = first + r;
        rows[r] = {position, first + r < end ? position : -1};
        if (list != nullptr && first + r < end) rows[r] = (list + first)[r];
      }
      for (int r = 0; r < kRowsInFlight; ++r) {
        if (rows[r].source < 0) continue;
        factors[r] = weights.Of(rows[r].row);
        const uint64_t offset = uint64_t{row_bytes} * static_cast<uint32_t>(rows[r].source);
        values[r] = LoadPack<kColumns>(reinterpret_cast<const Bits*>(data + offset));
      }
      for (int r = 0; r < kRowsInFlight; ++r) {
        if (rows[r].source < 0 || (kColumns == 1 && weights.IsMasked(rows[r].row))) continue;
        for (int c = 0; c < kColumns; ++c) {
          const Bits product = weights.Times(factors[r], values[r].items[c]);
          best[c] = Max(best[c], codec.KeyOf(product, rows[r].row));
        }
      }
    }
  }
};

// A long segment is longer than a chunk, so it cannot lie strictly inside one. It is therefore
// enough to look at the segments of each chunk's first and last member.
template <class Bits, int kColumns, bool kHasWeights>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Bits, kHasWeights>)
    ReduceChunks(const __grid_constant__ Reduction<Bits, kColumns, kHasWeights> call,
                 TablePass pass) {
  call.ForEachTask(call.long_segments.chunks, [&](int64_t entry, int32_t chunk, int32_t column) {
    const Grouping grouping = call.batch[entry].grouping;
    const uint32_t begin = chunk * kChunkRows;
    const uint32_t end = Min<int64_t>(begin + kChunkRows, grouping.rows);
    const int32_t first = call.groups.SegmentAt(grouping, entry, begin);
    const int32_t last = call.groups.SegmentAt(grouping, entry, end - 1);
    SEGOPS_NO_UNROLL
    for (int side = 0; side < (first == last ? 1 : 2); ++side) {
      const int32_t segment = side == 0 ? first : last;
      if (segment < 0) continue;
      const Range members = call.groups.RangeOf(entry, segment);
      if (!IsLong(members)) continue;
      FullKey<Bits> best[kColumns] = {};
      const Range within = {Max<int64_t>(members.begin, begin), Min<int64_t>(members.end, end)};
      call.Raise(best, entry, within, column);
      const int64_t slot = call.long_segments.FirstSlot(entry, segment, members) + column;
      Candidate<int> candidates[kColumns];
      for (int c = 0; c < kColumns; ++c) candidates[c] = {c, pass.OfferOf(best[c], slot + c)};
      Offer(pass.raised + slot, candidates);
    }
  });
}

template <class Bits, int kColumns, bool kHasWeights>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Bits, kHasWeights>)
    ReduceSegments(const __grid_constant__ Reduction<Bits, kColumns, kHasWeights> call) {
  call.ForEachTask(call.groups.segments, [&](int64_t entry, int32_t segment, int32_t column) {
    const Range members = call.groups.RangeOf(entry, segment);
    FullKey<Bits> best[kColumns] = {};
    if (IsLong(members)) {
      const int64_t slot = call.long_segments.FirstSlot(entry, segment, members) + column;
      for (int c = 0; c < kColumns; ++c) {
        best[c] = call.long_segments.table.template At<Bits>(slot + c);
      }
    } else {
      call.Raise(best, entry, members, column);
    }

    const ExtremumProblem problem = call.batch[entry];
    const int64_t slot = segment * problem.width + column;
    if (problem.has_indices) {
      uint32_t rows[kColumns];
      for (int c = 0; c < kColumns; ++c) rows[c] = call.codec.RowOf(best[c]);
      problem.indices.Visit([&](auto* indices) { StorePack(indices + slot, rows); });
    }
    if (problem.values != nullptr) {
      Bits values[kColumns];
      const Weights<Bits, kHasWeights> weights(problem, column);
      for (int c = 0; c < kColumns; ++c) {
        values[c] = call.codec.ValueOf(best[c], problem, [&](uint32_t row) {
          return weights.Times(weights.Of(row), problem.Element<Bits>(row, column + c));
        });
      }
      StorePack(static_cast<Bits*>(problem.values) + slot, values);
    }
  });
}

template <class Bits, int kColumns, bool kHasWeights>
void Reduce(const ExtremumBatch& batch, const Layout& layout, cudaStream_t stream) {
  const Reduction<Bits, kColumns, kHasWeights> call = {batch, KeyCodec<Bits>(batch.first),
                                                       layout.groups, layout.long_segments};
  layout.long_segments.table.ForEachPass([&](TablePass pass) {
    const Grid grid = GridOf(call.Tasks(layout.long_segments.chunks));
    Launch<ReduceChunks<Bits, kColumns, kHasWeights>>(stream, grid, call, pass);
  });
  Launch<ReduceSegments<Bits, kColumns, kHasWeights>>(
      stream, GridOf(call.Tasks(layout.groups.segments)), call);
}

template <class Bits>
bool RowsAreWholePacks(const ExtremumProblem& problem) {
  constexpr int kColumns = kPackColumns<Bits>;
  // The columns of a pack share a weight, and take part together.
  return problem.width / Max<int64_t>(problem.heads, 1) % kColumns == 0 &&
         problem.grouping.KeepsRowsWhole() &&
         IsPackAligned<kColumns>(static_cast<const Bits*>(problem.data)) &&
         IsPackAligned<kColumns>(static_cast<const Bits*>(problem.values)) &&
         IsPackAligned<kColumns>(static_cast<const int64_t*>(problem.indices.data));
}

template <class Bits, bool kHasWeights>
void ReduceAs(const ExtremumBatch& batch, const Layout& layout, cudaStream_t stream) {
  RowsAreWholePacks<Bits>(batch.first)
      ? Reduce<Bits, kPackColumns<Bits>, kHasWeights>(batch, layout, stream)
      : Reduce<Bits, 1, kHasWeights>(batch, layout, stream);
}

}  // namespace

int64_t GroupedRowsScratchBytes(const ExtremumBatch& batch) { return BytesOf<Layout>(batch); }

void ReduceWithGroupedRows(const ExtremumBatch& batch, Scratch scratch, cudaStream_t stream) {
  const Layout layout(scratch, batch);
  scratch.Clear(stream);
  layout.groups.Fill(GroupingsOfRows(batch), stream);
  VisitBits(batch.first.ValueBytes(), [&]<class Bits>(Bits) {
    if constexpr (sizeof(Bits) > 1) {
      if (batch.first.heads > 0) return ReduceAs<Bits, true>(batch, layout, stream);
    }
    ReduceAs<Bits, false>(batch, layout, stream);
  });
}

}  // namespace segops::cuda
