// Each thread takes consecutive rows, and the threads' tables are merged in the same order. Earlier
// rows thus always arrive first, and ties are settled without comparing row numbers.
#include "cpu/order/place_table.h"

#include "cpu/entries.h"
#include "cpu/levels.h"
#include "cpu/order/members.h"
#include "cpu/order/thresholds.h"

namespace segops::cpu {
namespace {

int64_t StrideOf(const SegmentShape& shape, int64_t k) {
  const int64_t bytes = k * shape.ScoreBytes();
  return RoundUp(bytes, bytes <= kNarrowPlaceBytes ? kNarrowPlaceBytes : kWidePlaceBytes) /
         shape.ScoreBytes();
}

int64_t TableBytes(const SegmentShape& shape, int64_t k) {
  return RoundUp((shape.segments + 1) * (2 * StrideOf(shape, k) + 1) * shape.ScoreBytes(),
                 kCacheLine);
}

int64_t PaidTables(const SegmentShape& shape, int64_t k) {
  return Min(shape.rows / (kMinRowsPerPlace * shape.segments * k),
             2 * shape.InputBytes() / TableBytes(shape, k));
}

int64_t UsefulTables(const SegmentShape& shape, int64_t k) {
  return TableCount(PaidTables(shape, k), shape.rows);
}

}  // namespace

bool PlaceTablePays(const SegmentShape& shape, int64_t k) {
  // If all k places fit in the narrowest vector, inserting a row costs no more than grouping it
  // would. The table is then worthwhile unless most segments are empty.
  if (k * shape.ScoreBytes() <= kNarrowPlaceBytes) {
    return shape.segments <= kMaxSegmentsPerRowForPlaces * shape.rows;
  }
  // An insertion takes time in proportion to k, so a larger k needs more rows for each place.
  return k <= kMaxPlacesInTable && PaidTables(shape, k) > 0 &&
         2 * shape.rows >= shape.segments * k * k;
}

int64_t PlaceTableScratchBytes(const SegmentShape& shape, int64_t k) {
  return UsefulTables(shape, k) * TableBytes(shape, k);
}

void SelectWithPlaceTable(const SegmentProblem& problem, int64_t k, IntArray indices, char* scratch,
                          Threads threads) {
  const SegmentShape& shape = problem.shape;
  const auto& loops = LoopsAt<PlaceTableLoops>();
  const int64_t tables = threads.AtMost(UsefulTables(shape, k)).count(),
                stride = StrideOf(shape, k);
  const auto table = [&](int64_t number) {
    return PlaceTable{scratch + number * TableBytes(shape, k), k, stride};
  };
  threads.ForEach(tables, [&](int64_t number, int64_t) {
    loops.fold(problem, ShareOf(shape.rows, number, tables), table(number));
  });
  threads.AtMost(tables * shape.segments * k / kElementsPerThread)
      .ForEachRange(
          shape.segments, CeilDiv(kRowBlock, k), [&](int64_t begin, int64_t end, int64_t) {
            for (int64_t later = 1; later < tables; ++later)
              loops.merge(problem, {begin, end}, table(0), table(later));
            VisitScore(shape, [&]<class Score>(Score) {
              for (int64_t segment = begin; segment < end; ++segment) {
                const Score* rows = reinterpret_cast<Score*>(scratch) + (2 * segment + 1) * stride;
                for (int64_t i = 0; i < k; ++i) indices.Set(segment * k + i, rows[i]);
              }
            });
          });
}

}  // namespace segops::cpu
