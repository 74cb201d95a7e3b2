// The numbers that choose between the strategies of a sum, or size their steps. They affect how
// sums are rounded, so none may depend on the number of threads.
#pragma once

#include "cpu/grouping/thresholds.h"

namespace segops::cpu {

// Rows with heads of at least this many columns are faster to add up in registers than in a table,
// if they are grouped already or must be fetched by `take` anyway.
inline constexpr int64_t kMinGroupedSumWidth = 32;

// A row of a table is set aside once it holds this many terms.
inline constexpr int64_t kTermsPerSpill = 256;
// The further tables that let several threads work must be cleared and merged, even by a single
// thread. So together they take at most this share of the rows' size, and this many bytes a row.
inline constexpr int64_t kRowBytesPerTableByte = 4, kMaxTableBytesPerRow = 32, kMaxSumTables = 16;

// The sums of a dot product's lanes hold at most this many terms each.
inline constexpr int64_t kTermsPerLane = 512;

}  // namespace segops::cpu
