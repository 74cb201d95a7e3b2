// A row is offered in pieces of one size, the largest power of two that fits it. The last piece may
// overlap the one before, which is harmless, since offering a value twice changes nothing.
#include "cpu/extremum/strategies.h"
#include "cpu/grouping/ranges.h"
#include "cpu/grouping/row_ids.h"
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
  // The last piece is read first, because a load that partly overlaps a recent store is slow.
  const int64_t last = row_bytes - kBytes;
  const P last_piece = winner_at(last);
  for (int64_t i = 0; i < last; i += kBytes) {
    StoreBytes<kBytes>(best + i, winner_at(i));
    // Below a whole vector, a row has at most two pieces, or kBytes would be larger.
    if (kBytes < kVectorBytes) break;
  }
  StoreBytes<kBytes>(best + last, last_piece);
}

// Returns the better value in each lane. A tie keeps the earlier value, so the first of several
// NaNs wins, and so does the first of +0.0 and -0.0. Floats are compared directly unless `later`
// holds a NaN.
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

// The first table keeps its values in the output, and the others in their own memory. The flags
// come after that, and are needed only if empty segments get something else than the worst value.
struct ValueTable {
  SEGOPS_INLINE ValueTable(const ExtremumProblem& problem, Table table) {
    const int64_t row_bytes = problem.RowBytes();
    char* output = static_cast<char*>(problem.values) + table.segments.begin * row_bytes;
    values = table.is_first ? output : table.memory;
    char* flags = table.memory + (table.is_first ? 0 : table.Length() * row_bytes);
    is_used = problem.empty_value == problem.ordering.WorstBits() ? nullptr : flags;
  }

  char* values;
  char* is_used;
};

// Row i of a block is row sources[i] of `data`, or simply row i if `sources` is null. It goes to
// the segment ids[i], or is dropped if the table has no such segment.
struct Block {
  int64_t count;
  const char* data;
  const int32_t* sources;
  const int32_t* ids;
};

// Writes to each slot the first NaN that the block has for it, unless the slot holds a NaN already.
template <class Float>
void OfferNans(uint32_t width, Block block, Range segments, char* values) {
  const Float* data = reinterpret_cast<const Float*>(block.data);
  const uint32_t elements = block.count * width;
  for (uint32_t first = 0; first < elements; first += 64) {
    uint64_t nans = 0;
    for (uint32_t i = first; i < Min(first + 64, elements); i += kLanes<Float>) {
      const auto floats = LoadAtMost<Float>(data + i, elements - i);
      nans |= ToBits(floats != floats) << (i - first);
    }
    for (; nans != 0; nans &= nans - 1) {
      const uint32_t i = first + __builtin_ctzll(nans);
      const int64_t segment = block.ids[i / width];
      if (!segments.Contains(segment)) continue;
      Float& best =
          reinterpret_cast<Float*>(values)[(segment - segments.begin) * width + i % width];
      if (best == best) best = data[i];
    }
  }
}

// A short row takes only a few instructions, so even a branch on NaN for each row would slow it
// down noticeably. The float comparisons in this loop ignore NaNs, and a second pass handles them
// if there were any.
template <class Scorer, int kBytes, bool kSmallest>
SEGOPS_INLINE void OfferConsecutiveRows(const ExtremumProblem& problem, Block block, Range segments,
                                        char* values) {
  using Lanes = Piece<typename Scorer::Score, kBytes>;
  const Scorer scorer(problem.ordering);
  Lanes nans = {};
  const auto better = [&](Lanes earlier, Lanes later) __attribute__((always_inline)) {
    if constexpr (kComparesAsFloats<Scorer>) {
      using Floats = Piece<FloatOf<Scorer>, kBytes>;
      nans |= Lanes(Floats(later) != Floats(later));
      return Lanes(BetterFloats<kSmallest>(Floats(earlier), Floats(later)));
    } else {
      return BetterBits<kSmallest>(scorer, earlier, later);
    }
  };
  const uint32_t first_segment = segments.begin, length = segments.end - segments.begin;
  const auto offer = [&](int64_t row_bytes) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < block.count; ++i) {
      const uint32_t segment = block.ids[i] - first_segment;
      if (__builtin_expect(segment >= length, false)) continue;
      OfferRow<typename Scorer::Score, kBytes>(values + segment * row_bytes,
                                               block.data + i * row_bytes, row_bytes, better);
    }
  };
  // A row of exactly one piece gets a loop of its own, in which all sizes are constants.
  problem.RowBytes() == kBytes ? offer(kBytes) : offer(problem.RowBytes());
  if constexpr (kComparesAsFloats<Scorer>) {
    if (Any(nans) && !problem.ordering.skip_nan)
      OfferNans<FloatOf<Scorer>>(problem.width, block, segments, values);
  }
}

// Only floats depend on kSmallest.
template <class Scorer, int kBytes, bool kSmallest>
void OfferBlock(const ExtremumProblem& problem, Block block, Range segments, char* values) {
  if (block.sources == nullptr) {
    return OfferConsecutiveRows<Scorer, kBytes, kSmallest>(problem, block, segments, values);
  }
  const Scorer scorer(problem.ordering);
  const auto better = [&](auto earlier, auto later) __attribute__((always_inline)) {
    return BetterBits<kSmallest>(scorer, earlier, later);
  };
  const int64_t row_bytes = problem.RowBytes();
  const bool misses_cache = (segments.end - segments.begin) * row_bytes >= kMinPrefetchedValueBytes;
  for (int64_t i = 0; i < block.count; ++i) {
    if (misses_cache && i + kRowsAhead < block.count) {
      __builtin_prefetch(values + (block.ids[i + kRowsAhead] - segments.begin) * row_bytes);
      __builtin_prefetch(block.data + block.sources[i + kRowsAhead] * row_bytes);
    }
    OfferRow<typename Scorer::Score, kBytes>(values + (block.ids[i] - segments.begin) * row_bytes,
                                             block.data + block.sources[i] * row_bytes, row_bytes,
                                             better);
  }
}

// Calls visit<kBytes>() with the size of the largest pieces that fit a row.
template <class Scorer, int kBytes = kVectorBytes, class Visit>
auto VisitPieceSize(int64_t row_bytes, const Visit& visit) {
  if constexpr (kBytes > sizeof(typename Scorer::Bits)) {
    if (row_bytes < kBytes) return VisitPieceSize<Scorer, kBytes / 2>(row_bytes, visit);
  }
  return visit.template operator()<kBytes>();
}

// Takes the next block off the front of `rows`. Consecutive rows come as they are if a sample shows
// few that lie outside `segments`, so the caller must still check their ids. Other rows are listed,
// because a branch that skipped many at random would often be mispredicted.
Block NextBlock(const ExtremumProblem& problem, Range& rows, Range segments, int32_t* ids,
                int32_t* sources) {
  const Grouping& grouping = problem.grouping;
  const RowIdLoops& loops = OwnLoops<RowIdLoops>();
  const char* const data = static_cast<const char*>(problem.data);
  const int64_t first = rows.begin, count = Min(kRowBlock, rows.end - first);
  const int32_t* const all_ids = loops.ids_of_rows(grouping, first, count, ids);
  const uint32_t first_segment = segments.begin, length = segments.end - segments.begin;
  const int64_t checked = grouping.has_take ? count : Min(count, kRowBlock / 16);
  int32_t dropped = 0;
  for (int64_t i = 0; i < checked; ++i) dropped += all_ids[i] - first_segment >= length;
  if (dropped <= !grouping.has_take) {
    rows.begin += count;
    if (!grouping.has_take) return {count, data + first * problem.RowBytes(), nullptr, all_ids};
    loops.sources_of_rows(grouping, first, count, sources);
    return {count, data, sources, all_ids};
  }
  const int64_t listed = ListRowsOfRange(grouping, rows, segments, sources, ids);
  for (int64_t i = 0; grouping.has_take && i < listed; ++i)
    sources[i] = grouping.take.Get(sources[i]);
  return {listed, data, sources, ids};
}

// A value table gets all its rows in one call.
void Fold(const ExtremumProblem& problem, Range rows, int64_t, Table memory) {
  const ValueTable table(problem, memory);
  VisitBits(problem.ValueBytes(), [&]<class Bits>(Bits) {
    Fill<Bits>(reinterpret_cast<Bits*>(table.values), memory.Length() * problem.width,
               problem.ordering.WorstBits());
  });
  if (table.is_used) Fill<char>(table.is_used, memory.Length(), false);

  const auto offer = VisitScorer(problem.ordering, [&]<class Wide>(Wide) {
    using Scorer = typename Wide::Narrow;
    return VisitPieceSize<Scorer>(problem.RowBytes(), [&]<int kBytes> {
      return problem.ordering.smallest ? OfferBlock<Scorer, kBytes, kComparesAsFloats<Scorer>>
                                       : OfferBlock<Scorer, kBytes, false>;
    });
  });
  const KeepSubnormals keep_subnormals;
  int32_t ids[kRowBlock], sources[kRowBlock];
  while (rows.begin < rows.end) {
    const Block block = NextBlock(problem, rows, memory.segments, ids, sources);
    offer(problem, block, memory.segments, table.values);
    for (int64_t i = 0; table.is_used && i < block.count; ++i) {
      if (memory.segments.Contains(block.ids[i]))
        table.is_used[block.ids[i] - memory.segments.begin] = true;
    }
  }
}

void Merge(const ExtremumProblem& problem, Range segments, Table first, Table later) {
  const ValueTable into(problem, first), from(problem, later);
  const int64_t begin = segments.begin - first.segments.begin,
                end = segments.end - first.segments.begin;
  VisitScorer(problem.ordering, [&]<class Wide>(Wide) {
    const typename Wide::Narrow scorer(problem.ordering);
    auto* best = reinterpret_cast<typename Wide::Bits*>(into.values);
    const auto* rivals = reinterpret_cast<const typename Wide::Bits*>(from.values);
    const int64_t width = problem.width;
    for (int64_t i = begin * width; i < end * width; ++i) {
      best[i] = scorer(rivals[i]) > scorer(best[i]) ? rivals[i] : best[i];
    }
  });
  for (int64_t i = begin; into.is_used && i < end; ++i) into.is_used[i] |= from.is_used[i];
}

// The values are in place already, so this only gives empty segments their fill value.
void Write(const ExtremumProblem& problem, Range segments, Table first) {
  const char* is_used = ValueTable(problem, first).is_used;
  if (is_used == nullptr) return;
  VisitBits(problem.ValueBytes(), [&]<class Bits>(Bits) {
    Bits* const values = static_cast<Bits*>(problem.values);
    const Bits empty = problem.empty_value;
    const int64_t width = problem.width;
    for (int64_t s = segments.begin; s < segments.end; ++s) {
      if (width == 1) {
        values[s] = is_used[s - first.segments.begin] ? values[s] : empty;
      } else if (!is_used[s - first.segments.begin]) {
        Fill(values + s * width, width, empty);
      }
    }
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(ValueTableLoops, {Fold, Merge, Write})

}  // namespace segops::cpu
