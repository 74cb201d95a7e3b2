// A row is covered by pieces of one size, the last of which may overlap the one before: offering a
// value twice changes nothing.
#include "cpu/segment/id_blocks.h"
#include "cpu/segment/thresholds.h"
#include "cpu/segment/value_table.h"
#include "cpu/simd/floats.h"

namespace segops::cpu {
namespace {

// Up to kBytes of a row, in the narrowest register that holds them.
template <class Scorer, int kBytes, bool kSmallest>
struct Piece {
  using Lane = typename Scorer::Score;
  using Lanes = Vector<Lane, Max(kBytes, 16) / sizeof(Lane)>;

  Lanes bits;

  SEGOPS_INLINE static Piece At(const char* from) { return {LoadBytes<Lanes, kBytes>(from)}; }
  SEGOPS_INLINE void StoreTo(char* to) const { StoreBytes<kBytes>(to, bits); }

  // A tie keeps the earlier one, and so the first NaN and the first zero.
  SEGOPS_INLINE Piece Or(Piece later, Scorer scorer) const {
    if constexpr (kComparesAsFloats<Scorer>) {
      using Floats = Vector<FloatOf<Scorer>, sizeof(Lanes) / sizeof(Lane)>;
      const Floats rivals = Floats(later.bits);
      if (__builtin_expect(!Any(rivals != rivals), true))
        return {Lanes(BetterFloats<kSmallest>(Floats(bits), rivals))};
    }
    return {scorer.OfLanes(later.bits) > scorer.OfLanes(bits) ? later.bits : bits};
  }
};

template <class P, int kBytes, class Scorer>
SEGOPS_INLINE void OfferRow(Scorer scorer, char* best, const char* row, int64_t row_bytes) {
  // Read first, since a load that overlaps a fresh store would wait for it.
  const int64_t last = row_bytes - kBytes;
  const P last_piece = P::At(best + last).Or(P::At(row + last), scorer);
  for (int64_t i = 0; i < last; i += kBytes) {
    P::At(best + i).Or(P::At(row + i), scorer).StoreTo(best + i);
    if (kBytes < kVectorBytes) break;  // A row of more pieces would have larger ones.
  }
  last_piece.StoreTo(best + last);
}

// The rows of a block that go to a table, and where they come from.
struct Block {
  int64_t count;
  alignas(kCacheLine) int32_t segments[kTableBlock + kValueRowsAhead];
  alignas(kCacheLine) int32_t sources[kTableBlock + kValueRowsAhead];
};

// Only floats depend on kSmallest.
template <class Scorer, int kBytes, bool kSmallest>
void OfferBlock(const SegmentProblem& problem, const Block& block, char* table) {
  const Scorer scorer(problem.ordering);
  const char* data = static_cast<const char*>(problem.data);
  const int64_t count = block.count, width_bytes = problem.shape.width * problem.shape.value_bytes;
  const bool is_far = problem.shape.segments * width_bytes >= kMinPrefetchedValueTableBytes;
  const auto offer = [&](int64_t row_bytes) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; ++i) {
      if (is_far) __builtin_prefetch(table + block.segments[i + kValueRowsAhead] * row_bytes);
      if (row_bytes >= kMinPrefetchedRowBytes) {
        __builtin_prefetch(data + block.sources[i + kValueRowsAhead] * row_bytes);
      }
      OfferRow<Piece<Scorer, kBytes, kSmallest>, kBytes>(
          scorer, table + block.segments[i] * row_bytes, data + block.sources[i] * row_bytes,
          row_bytes);
    }
  };
  width_bytes == kBytes ? offer(kBytes) : offer(width_bytes);
}

using BlockLoop = void (*)(const SegmentProblem&, const Block&, char* table);

// The loop with the largest pieces that fit a row.
template <class Scorer, int kBytes = kVectorBytes>
BlockLoop LoopFor(int64_t row_bytes, bool smallest) {
  if constexpr (kBytes > sizeof(typename Scorer::Bits)) {
    if (row_bytes < kBytes) return LoopFor<Scorer, kBytes / 2>(row_bytes, smallest);
  }
  return smallest ? OfferBlock<Scorer, kBytes, kComparesAsFloats<Scorer>>
                  : OfferBlock<Scorer, kBytes, false>;
}

void ListRows(const SegmentProblem& problem, int64_t first, int64_t count, Range own,
              Block& block) {
  OwnLoops<IdLoops>().segments_of_rows(problem, first, count, block.segments);
  OwnLoops<IdLoops>().sources_of_rows(problem, first, count, block.sources);
  const uint32_t begin = own.begin, length = own.end - own.begin;
  int32_t listed = 0;
  for (int64_t i = 0; i < count; ++i) listed += block.segments[i] - begin < length;
  if (listed < count) {
    listed = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int32_t segment = block.segments[i];
      block.segments[listed] = segment;
      block.sources[listed] = block.sources[i];
      listed += segment - begin < length;
    }
  }
  block.count = listed;
  Fill(block.segments + listed, kValueRowsAhead, 0);
  Fill(block.sources + listed, kValueRowsAhead, 0);
}

// Single floats that only their ids can drop. Listing them first would take as long as this loop.
template <class Float, bool kSmallest>
void OfferSingleFloats(const SegmentProblem& problem, Range rows, ValueTable table) {
  const uint32_t segments = problem.shape.segments;
  Float* const best = static_cast<Float*>(table.values);
  int32_t buffer[kTableBlock];
  for (int64_t first = rows.begin; first < rows.end; first += kTableBlock) {
    const int64_t count = Min(kTableBlock, rows.end - first);
    const int32_t* ids = OwnLoops<IdLoops>().narrow_ids(problem, first, count, buffer);
    const Float* data = static_cast<const Float*>(problem.data) + first;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t segment = ids[i];
      const Float rival = data[i];
      if (segment >= segments) continue;
      if (table.is_used) table.is_used[segment] = true;
      if (__builtin_expect(rival == rival, true)) {
        best[segment] = BetterFloats<kSmallest>(best[segment], rival);
      } else if (!problem.ordering.skip_nan && best[segment] == best[segment]) {
        best[segment] = rival;
      }
    }
  }
}

void OfferListedRows(const SegmentProblem& problem, Range rows, Range segments, ValueTable table) {
  const BlockLoop offer = VisitScorer(problem.ordering, [&]<class Scorer>(Scorer) {
    return LoopFor<typename Scorer::Narrow>(problem.shape.width * problem.shape.value_bytes,
                                            problem.ordering.smallest);
  });
  Block block;
  for (int64_t first = rows.begin; first < rows.end; first += kTableBlock) {
    ListRows(problem, first, Min(kTableBlock, rows.end - first), segments, block);
    offer(problem, block, static_cast<char*>(table.values));
    for (int64_t i = 0; table.is_used && i < block.count; ++i)
      table.is_used[block.segments[i]] = true;
  }
}

void Fold(const SegmentProblem& problem, Range rows, Range segments, ValueTable table) {
  const SegmentShape& shape = problem.shape;
  const int64_t length = segments.end - segments.begin;
  VisitBits(shape.value_bytes, [&]<class Bits>(Bits) {
    Fill<Bits>(static_cast<Bits*>(table.values) + segments.begin * shape.width,
               length * shape.width, problem.ordering.WorstBits());
  });
  if (table.is_used) Fill<uint8_t>(table.is_used + segments.begin, length, false);

  const KeepSubnormals keep_subnormals;
  const bool ids_decide =
      length == shape.segments && !problem.mask && !shape.has_take && !shape.has_offsets;
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer) {
    if constexpr (kComparesAsFloats<Scorer>) {
      if (shape.width == 1 && ids_decide) {
        return problem.ordering.smallest
                   ? OfferSingleFloats<FloatOf<Scorer>, true>(problem, rows, table)
                   : OfferSingleFloats<FloatOf<Scorer>, false>(problem, rows, table);
      }
    }
    OfferListedRows(problem, rows, segments, table);
  });
}

void Merge(const SegmentProblem& problem, Range segments, ValueTable table, ValueTable later) {
  VisitScorer(problem.ordering, [&]<class Wide>(Wide) {
    const typename Wide::Narrow scorer(problem.ordering);
    auto* best = static_cast<typename Wide::Bits*>(table.values);
    const auto* rivals = static_cast<const typename Wide::Bits*>(later.values);
    const int64_t end = segments.end * problem.shape.width;
    for (int64_t i = segments.begin * problem.shape.width; i < end; ++i) {
      best[i] = scorer(rivals[i]) > scorer(best[i]) ? rivals[i] : best[i];
    }
  });
  for (int64_t i = segments.begin; table.is_used && i < segments.end; ++i)
    table.is_used[i] |= later.is_used[i];
}

}  // namespace

SEGOPS_DEFINE_LOOPS(ValueTableLoops, .fold = Fold, .merge = Merge)

}  // namespace segops::cpu
