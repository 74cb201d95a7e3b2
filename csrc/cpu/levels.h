// Instruction sets, and the choice among them at run time.
//
// A level is an instruction set that the inner loops are compiled for. Each file named *_loops.cc
// is compiled once per level, and exports a struct of its functions through SEGOPS_DEFINE_LOOPS.
// Everything else in such a file must have internal linkage or be forced inline. Otherwise the
// linker would keep just one of the levels' copies of a symbol, and a CPU without AVX could end up
// running the AVX copy.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace segops::cpu {

enum class Level { kBaseline, kAvx2, kAvx512 };

inline constexpr int64_t kAvx2VectorBytes = 32, kWidestVectorBytes = 64;

const char* NameOf(Level level);
// The levels that this CPU can run, slowest first.
std::span<const Level> SupportedLevels();
// The fastest supported level, unless UseLevel chose another.
Level ActiveLevel();
// Throws std::invalid_argument unless `name` is supported.
void UseLevel(std::string_view name);
// The level for loops that put one row into a vector. A row that fits AVX2's vectors is up to twice
// as fast there as in the wider ones of AVX-512.
Level LevelForRows(int64_t row_bytes);

template <class Loops, Level kLevel>
const Loops& CompiledLoops();

template <class Loops>
const Loops& LoopsAt([[maybe_unused]] Level level = ActiveLevel()) {
#ifdef SEGOPS_X86_LEVELS
  if (level == Level::kAvx512) return CompiledLoops<Loops, Level::kAvx512>();
  if (level == Level::kAvx2) return CompiledLoops<Loops, Level::kAvx2>();
#endif
  return CompiledLoops<Loops, Level::kBaseline>();
}

#ifdef SEGOPS_LEVEL
// Lets one *_loops.cc file call the loops of another, at the level that it is itself compiled for.
template <class Loops>
__attribute__((always_inline)) inline const Loops& OwnLoops() {
  return CompiledLoops<Loops, Level::SEGOPS_LEVEL>();
}
#endif

}  // namespace segops::cpu

#define SEGOPS_DEFINE_LOOPS(Loops, ...)                      \
  template <>                                                \
  const Loops& CompiledLoops<Loops, Level::SEGOPS_LEVEL>() { \
    static constexpr Loops kLoops = {__VA_ARGS__};           \
    return kLoops;                                           \
  }
