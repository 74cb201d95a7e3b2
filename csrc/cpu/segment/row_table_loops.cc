#include "cpu/segment/row_table_vectors.h"

namespace segops::cpu {
namespace {

void FoldIntoRowTable(const SegmentProblem& problem, Range rows, void* memory, bool is_new) {
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    const RowTable<Scorer> table(problem, memory);
    if (is_new) table.Clear();
    int32_t segments[kTableBlock];
    for (int64_t first = rows.begin; first < rows.end; first += kTableBlock) {
      const int64_t count = Min(kTableBlock, rows.end - first);
      SegmentsOfRows(problem, first, count, segments);
      table.Offer(scorer, {first, first + count}, segments, problem.shape.Elements());
    }
  });
}

void WriteRowTables(const SegmentProblem& problem, char* memory, int64_t count, Range segments) {
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer) {
    const RowTable<Scorer> first(problem, memory);
    for (int64_t i = 1; i < count; ++i) {
      first.Merge({problem, memory + i * RowTableBytes(problem.shape)}, segments);
    }
    first.WriteResults(segments);
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(RowTableLoops, .fold = FoldIntoRowTable, .write = WriteRowTables)

}  // namespace segops::cpu
