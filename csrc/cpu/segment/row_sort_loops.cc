#include "cpu/levels.h"
#include "cpu/segment/id_blocks.h"
#include "cpu/segment/row_sort.h"

namespace segops::cpu {

SEGOPS_DEFINE_LOOPS(RowSortLoops, .segments_of_rows = SegmentsOfRows)

}  // namespace segops::cpu
