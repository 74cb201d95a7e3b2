// Checks of what only the CUDA kernels promise. Each prints why it fails.
#pragma once

#include <cstdint>

namespace segops::testing {

// A random sum of numbers that need rounding must be accurate. It must also have the same bits on
// the first `gpus` of the emulator, in any grid, and however its data is aligned.
bool SumKeepsItsPromises(uint64_t seed, int64_t max_elements, int gpus);

// The sum of one segment of `rows` times 0.1 must be accurate, and spread over many threads.
bool HubIsSharedAndAccurate(int64_t rows);

// Checks the option only_if_fewer_atomics on both sides of each of its thresholds.
bool DeclinesCallsThatSaveNoAtomics();

}  // namespace segops::testing
