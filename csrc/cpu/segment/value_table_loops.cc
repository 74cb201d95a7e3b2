// A row is covered by pieces of one size, the last of which may overlap the one before: offering a
// value twice changes nothing.
#include "cpu/segment/id_blocks.h"
#include "cpu/segment/thresholds.h"
#include "cpu/segment/value_table.h"
#include "cpu/simd/floats.h"

namespace segops::cpu {
namespace {

// Up to kBytes of a row, in the narrowest register that holds them.
template <class Lane, int kBytes>
using Piece = Vector<Lane, Max(kBytes, 16) / sizeof(Lane)>;

// Replaces each piece of `best` by better(that piece, the same piece of `row`).
template <class Lane, int kBytes, class Better>
SEGOPS_INLINE void OfferRow(char* best, const char* row, int64_t row_bytes, const Better& better) {
  using P = Piece<Lane, kBytes>;
  const auto winner_at = [&](int64_t i) __attribute__((always_inline)) -> P {
    return better(LoadBytes<P, kBytes>(best + i), LoadBytes<P, kBytes>(row + i));
  };
  // Read first, since a load that overlaps a fresh store would wait for it.
  const int64_t last = row_bytes - kBytes;
  const P last_piece = winner_at(last);
  for (int64_t i = 0; i < last; i += kBytes) {
    StoreBytes<kBytes>(best + i, winner_at(i));
    if (kBytes < kVectorBytes) break;  // A row of more pieces would have larger ones.
  }
  StoreBytes<kBytes>(best + last, last_piece);
}

// A tie keeps the earlier one, and so the first NaN and the first zero.
template <bool kSmallest, class Scorer, class Lanes>
SEGOPS_INLINE Lanes BetterBits(Scorer scorer, Lanes earlier, Lanes later) {
  if constexpr (kComparesAsFloats<Scorer>) {
    using Floats = Piece<FloatOf<Scorer>, sizeof(Lanes)>;
    const Floats rivals = Floats(later);
    if (__builtin_expect(!Any(rivals != rivals), true))
      return Lanes(BetterFloats<kSmallest>(Floats(earlier), rivals));
  }
  return scorer.OfLanes(later) > scorer.OfLanes(earlier) ? later : earlier;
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
  const auto better = [&](auto earlier, auto later) __attribute__((always_inline)) {
    return BetterBits<kSmallest>(scorer, earlier, later);
  };
  const auto offer = [&](int64_t row_bytes) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; ++i) {
      if (is_far) __builtin_prefetch(table + block.segments[i + kValueRowsAhead] * row_bytes);
      if (row_bytes >= kMinPrefetchedRowBytes) {
        __builtin_prefetch(data + block.sources[i + kValueRowsAhead] * row_bytes);
      }
      OfferRow<typename Scorer::Score, kBytes>(table + block.segments[i] * row_bytes,
                                               data + block.sources[i] * row_bytes, row_bytes,
                                               better);
    }
  };
  width_bytes == kBytes ? offer(kBytes) : offer(width_bytes);
}

// Calls visit<kBytes>() with the size of the largest pieces that fit a row.
template <class Scorer, int kBytes = kVectorBytes, class Visit>
auto VisitPieceSize(int64_t row_bytes, const Visit& visit) {
  if constexpr (kBytes > sizeof(typename Scorer::Bits)) {
    if (row_bytes < kBytes) return VisitPieceSize<Scorer, kBytes / 2>(row_bytes, visit);
  }
  return visit.template operator()<kBytes>();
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

void OfferListedRows(const SegmentProblem& problem, Range rows, Range segments, ValueTable table) {
  const auto offer = VisitScorer(problem.ordering, [&]<class Wide>(Wide) {
    using Scorer = typename Wide::Narrow;
    return VisitPieceSize<Scorer>(problem.shape.width * problem.shape.value_bytes, [&]<int kBytes> {
      return problem.ordering.smallest ? OfferBlock<Scorer, kBytes, kComparesAsFloats<Scorer>>
                                       : OfferBlock<Scorer, kBytes, false>;
    });
  });
  Block block;
  for (int64_t first = rows.begin; first < rows.end; first += kTableBlock) {
    ListRows(problem, first, Min(kTableBlock, rows.end - first), segments, block);
    offer(problem, block, static_cast<char*>(table.values));
    for (int64_t i = 0; table.is_used && i < block.count; ++i)
      table.is_used[block.segments[i]] = true;
  }
}

// Offers consecutive rows. Returns whether it passed over a NaN, as comparing floats does.
template <class Scorer, int kBytes, bool kSmallest>
bool OfferByIds(const SegmentProblem& problem, const int32_t* ids, const char* rows, int64_t count,
                char* table) {
  using Lane =
      std::conditional_t<kComparesAsFloats<Scorer>, FloatOf<Scorer>, typename Scorer::Score>;
  using P = Piece<Lane, kBytes>;
  const Scorer scorer(problem.ordering);
  const uint32_t segments = problem.shape.segments;
  const int64_t width_bytes = problem.shape.width * sizeof(Lane);
  decltype(P{} != P{}) nans = {};
  const auto better = [&](P earlier, P later) __attribute__((always_inline)) {
    if constexpr (kComparesAsFloats<Scorer>) {
      nans |= later != later;
      return BetterFloats<kSmallest>(earlier, later);
    } else {
      return BetterBits<kSmallest>(scorer, earlier, later);
    }
  };
  const auto offer = [&](int64_t row_bytes) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t segment = ids[i];
      if (__builtin_expect(segment >= segments, false)) continue;
      OfferRow<Lane, kBytes>(table + segment * row_bytes, rows + i * row_bytes, row_bytes, better);
    }
  };
  width_bytes == kBytes ? offer(kBytes) : offer(width_bytes);
  return Any(nans);
}

// Gives each slot that holds a number the first NaN that these rows have for it.
template <class Float>
void OfferNans(const SegmentShape& shape, const int32_t* ids, const Float* rows, int64_t count,
               Float* table) {
  const uint32_t width = shape.width, elements = count * width;
  const auto offer = [&](uint32_t i) {
    const uint32_t segment = ids[i / width];
    if (segment >= shape.segments) return;
    Float& best = table[int64_t{segment} * width + i % width];
    if (best == best) best = rows[i];
  };
  uint32_t i = 0;
  for (; i + 64 <= elements; i += 64) {
    uint64_t nans = 0;
    for (int lane = 0; lane < 64; lane += kLanes<Float>) {
      const auto values = LoadAs<Vector<Float>>(rows + i + lane);
      nans |= ToBits(values != values) << lane;
    }
    for (; nans != 0; nans &= nans - 1) offer(i + __builtin_ctzll(nans));
  }
  for (; i < elements; ++i) {
    if (rows[i] != rows[i]) offer(i);
  }
}

template <class Scorer>
void OfferUnlistedRows(const SegmentProblem& problem, Range rows, ValueTable table) {
  const SegmentShape& shape = problem.shape;
  const int64_t row_bytes = shape.width * shape.value_bytes;
  const auto offer = VisitPieceSize<Scorer>(row_bytes, [&]<int kBytes> {
    return problem.ordering.smallest ? OfferByIds<Scorer, kBytes, kComparesAsFloats<Scorer>>
                                     : OfferByIds<Scorer, kBytes, false>;
  });
  int32_t buffer[kTableBlock];
  for (int64_t first = rows.begin; first < rows.end; first += kTableBlock) {
    const int64_t count = Min(kTableBlock, rows.end - first);
    const int32_t* ids = OwnLoops<IdLoops>().narrow_ids(problem, first, count, buffer);
    const char* data = static_cast<const char*>(problem.data) + first * row_bytes;
    [[maybe_unused]] const bool met_nan =
        offer(problem, ids, data, count, static_cast<char*>(table.values));
    if constexpr (kComparesAsFloats<Scorer>) {
      using Float = FloatOf<Scorer>;
      if (met_nan && !problem.ordering.skip_nan) {
        OfferNans(shape, ids, reinterpret_cast<const Float*>(data), count,
                  static_cast<Float*>(table.values));
      }
    }
    for (int64_t i = 0; table.is_used && i < count; ++i) {
      if (uint32_t(ids[i]) < shape.segments) table.is_used[ids[i]] = true;
    }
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
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer) {
    if constexpr (Scorer::kIsFloat) {
      if (length == shape.segments && NeedsNoList(problem))
        return OfferUnlistedRows<typename Scorer::Narrow>(problem, rows, table);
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
