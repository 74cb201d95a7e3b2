// What the kernels need of a machine, and what it has. None of this starts a CUDA context.
#pragma once

namespace segops::cuda {

// As 1000 * major + 10 * minor. The driver's is the newest CUDA that it supports, or 0 without one.
int ToolkitVersion();
int DriverVersion();

// As in sm_75.
int OldestArchitecture();

}  // namespace segops::cuda
