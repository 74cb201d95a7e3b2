// Compiled once per instruction set. The table below is its only external symbol: the linker
// would merge any other with its twins, and could hand AVX code to a CPU without it.
#include "cpu/loops.h"

#include "cpu/vector/group_loops.h"
#include "cpu/vector/id_loops.h"
#include "cpu/vector/in_place_loops.h"
#include "cpu/vector/nonzero_loops.h"
#include "cpu/vector/row_table_loops.h"
#include "cpu/vector/table_loops.h"
#include "cpu/vector/tiny_loops.h"

namespace segops::cpu {

extern const Loops SEGOPS_LOOPS;
const Loops SEGOPS_LOOPS = {
    .name = SEGOPS_LEVEL,
    .vector_bytes = kVectorBytes,
    .reduce_tiny = ReduceTiny,
    .reduce_in_place = ReducePartsInPlace,
    .fold_into_table = FoldIntoTable,
    .write_tables = WriteTables,
    .fold_into_row_table = FoldIntoRowTable,
    .write_row_tables = WriteRowTables,
    .segments_of_rows = SegmentsOfRows,
    .reduce_groups = ReduceGroups,
    .search_tiny = SearchTiny,
    .mark_nonzeros = MarkNonzeros,
    .write_nonzeros = WriteNonzeros,
};

}  // namespace segops::cpu
