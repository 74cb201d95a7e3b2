#include "cpu/segment/row_table_vectors.h"

namespace segops::cpu {
namespace {

void FoldIntoRowTable(const SegmentProblem& problem, Range rows, void* memory, bool is_new) {
  VisitScorer(problem.ordering, [&]<class Scorer>(Scorer scorer) {
    const RowTable<Scorer> table(problem, memory);
    if (is_new) table.Clear();
    const SegmentShape& shape = problem.shape;
    int32_t segments[kTableBlock], sources[kTableBlock];
    for (int64_t first = rows.begin; first < rows.end; first += kTableBlock) {
      const int64_t count = Min(kTableBlock, rows.end - first);
      OwnLoops<IdLoops>().segments_of_rows(problem, first, count, segments);
      if (shape.has_take) OwnLoops<IdLoops>().sources_of_rows(problem, first, count, sources);
      table.Offer(scorer, {first, first + count}, segments, shape.has_take ? sources : nullptr,
                  shape.data_rows * shape.width);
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
