#pragma once

namespace segops::cuda {

// A key as it stands in a table, in the type that atomicMax takes. keys.cuh says what it holds.
using Key = unsigned long long;

}  // namespace segops::cuda
