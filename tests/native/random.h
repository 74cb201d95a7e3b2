// Seeded random inputs. Buffers have their exact sizes, so that AddressSanitizer sees any access
// past them.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "ffi/call.h"

namespace segops::testing {

inline constexpr ElementType kOrderedTypes[] = {{Kind::kUnsigned, 1},
                                                {Kind::kUnsigned, 2},
                                                {Kind::kUnsigned, 4},
                                                {Kind::kUnsigned, 8},
                                                {Kind::kSigned, 1},
                                                {Kind::kSigned, 2},
                                                {Kind::kSigned, 4},
                                                {Kind::kSigned, 8},
                                                kFloat16,
                                                kBFloat16,
                                                kFloat32,
                                                kFloat64};

inline constexpr ElementType kBytes = {Kind::kUnsigned, 1};

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t Bits() { return engine_(); }
  int64_t Below(int64_t limit) { return limit <= 0 ? 0 : engine_() % limit; }
  bool OneIn(int64_t odds) { return Below(odds) == 0; }
  ElementType Type() { return kOrderedTypes[Below(std::size(kOrderedTypes))]; }

  ElementType IntType() { return {Kind::kSigned, OneIn(3) ? 8 : 4}; }
  // Far out of any range, or made to wrap into it.
  uint64_t Wild() {
    const uint64_t bits = Bits();
    return bits << Below(64);
  }

  // Of any magnitude, and often next to a power of two, where vectors, blocks and chunks end.
  int64_t Size(int64_t limit) {
    limit = std::max<int64_t>(limit, 1);
    const int64_t power = int64_t{1} << Below(std::log2(limit) + 1);
    if (OneIn(4)) return 1 + Below(limit);
    return std::clamp<int64_t>(OneIn(2) ? power + Below(3) - 1 : power + Below(power),
                               OneIn(8) ? 0 : 1, limit);
  }

  // Zero, the extremes, infinity or a NaN.
  uint64_t Special(ElementType type) {
    const uint64_t sign = uint64_t{1} << (8 * type.bytes - 1);
    const uint64_t magnitudes[] = {0, 0, 1, sign - 1, type.infinity, type.infinity + 1};
    return magnitudes[Below(6)] | (OneIn(2) ? sign : 0);
  }

 private:
  std::mt19937_64 engine_;
};

using Shape = std::vector<int64_t>;

// An array of little-endian bit patterns, filled with junk at first. Its first axis is the batch.
struct Buffer {
  Buffer(Shape dims, ElementType type)
      : dims(dims),
        dims_of_one_entry(dims),
        type(type),
        memory(Array{type, dims, nullptr}.Size() * type.bytes, 0x5a) {
    dims_of_one_entry[0] = 1;
  }

  Array AsArray() { return {type, dims, memory.data()}; }
  int64_t Size() const { return memory.size() / type.bytes; }

  // The position of an element in an array of three axes, of which the outer two may broadcast.
  int64_t Broadcast(int64_t entry, int64_t row, int64_t column) const {
    return ((dims[0] == 1 ? 0 : entry) * dims[1] + row) * dims[2] + (dims[2] == 1 ? 0 : column);
  }

  void Set(int64_t i, uint64_t value) {
    VisitBits(type.bytes,
              [&](auto bits) { std::memcpy(&memory[i * sizeof bits], &value, sizeof bits); });
  }

  uint64_t Get(int64_t i) const {
    return VisitBits(type.bytes, [&](auto bits) -> uint64_t {
      std::memcpy(&bits, &memory[i * sizeof bits], sizeof bits);
      return bits;
    });
  }

  int64_t GetInt(int64_t i) const { return type.bytes == 8 ? int64_t(Get(i)) : int32_t(Get(i)); }

  bool HasInts(const std::vector<int64_t>& expected) const {
    for (int64_t i = 0; i < Size(); ++i) {
      if (GetInt(i) != expected[i]) return false;
    }
    return true;
  }

  Shape dims, dims_of_one_entry;
  ElementType type;
  std::vector<uint8_t> memory;
};

// The bits of a normal number or a zero that `type` holds exactly. The type is a float or int32.
inline uint64_t BitsOfWhole(double number, ElementType type) {
  if (type == kInt32) return static_cast<uint32_t>(static_cast<int64_t>(number));
  if (type == kFloat64) return std::bit_cast<uint64_t>(number);
  const uint32_t bits = std::bit_cast<uint32_t>(static_cast<float>(number));
  if (type != kFloat16) return type == kFloat32 ? bits : bits >> 16;
  const uint32_t magnitude = number == 0 ? 0 : ((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10);
  return (bits >> 31 << 15) | magnitude;
}

// Small whole numbers, whose products and sums are exact in any order.
struct WholeNumbers : Buffer {
  WholeNumbers(Shape dims, ElementType type, Random& random) : Buffer(dims, type) {
    for (int64_t i = 0; i < Size(); ++i) {
      numbers.push_back(random.Below(7) - 3);
      Set(i, BitsOfWhole(numbers.back(), type));
    }
  }

  double At(int64_t entry, int64_t row, int64_t column) const {
    return numbers[Broadcast(entry, row, column)];
  }

  std::vector<int8_t> numbers;
};

// A long double holds every 64-bit integer and every double exactly.
inline long double Number(uint64_t bits, ElementType type) {
  const int unused = 64 - 8 * type.bytes;
  const int64_t sign_extended = static_cast<int64_t>(bits << unused) >> unused;
  if (type.kind != Kind::kFloat) return type.kind == Kind::kSigned ? sign_extended * 1.0L : bits;
  const uint64_t one = type.infinity & -type.infinity;
  const uint64_t fraction = bits % one, exponent = (bits & type.infinity) / one;
  const long double magnitude =
      exponent == type.infinity / one
          ? (fraction ? NAN : INFINITY)
          : std::ldexp(1.0L * (exponent ? one + fraction : fraction), std::max<int>(exponent, 1));
  return sign_extended < 0 ? -magnitude : magnitude;
}

}  // namespace segops::testing
