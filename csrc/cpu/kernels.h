#pragma once

#include <span>

#include "cpu/threads.h"
#include "ffi/kernel.h"

namespace segops::cpu {

std::span<const Kernel<Threads>> Kernels();

}  // namespace segops::cpu
