// The search has three steps. It marks each nonzero element with a bit, lists the offsets of the
// set bits, and turns each offset into a coordinate on every axis.
#include "cpu/nonzero/search_loops.h"

#include "cpu/levels.h"
#include "cpu/simd/bit_lists.h"
#include "cpu/simd/offset_divider.h"
#include "cpu/simd/vector.h"

namespace segops::cpu {
namespace {

// Stores that bypass the caches.

// Like memcpy, but on x86 it writes whole cache lines with stores that bypass the caches, so the
// CPU need not read those lines first. Call FinishStreaming before another thread reads the copy.
SEGOPS_INLINE void StreamCopy(void* destination, const void* source, int64_t bytes) {
  char* to = static_cast<char*>(destination);
  const char* from = static_cast<const char*>(source);
  int64_t i = 0;
#if defined(__SSE2__)
  i = Min<int64_t>(-reinterpret_cast<uintptr_t>(to) % kCacheLine, bytes);
  std::memcpy(to, from, i);
  for (const int64_t end = bytes - (bytes - i) % kCacheLine; i < end; i += kVectorBytes) {
#if defined(__AVX512F__)
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + i), LoadAs<__m512i>(from + i));
#elif defined(__AVX2__)
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + i), LoadAs<__m256i>(from + i));
#else
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i), LoadAs<__m128i>(from + i));
#endif
  }
#endif
  std::memcpy(to + i, from + i, bytes - i);
}

SEGOPS_INLINE void FinishStreaming() {
#if defined(__SSE2__)
  _mm_sfence();
#endif
}

template <class Bits>
SEGOPS_INLINE uint64_t MarkWord(const Bits* data, Bits nonzero_bits) {
  for (int i = 0; i < 64; i += kCacheLine / sizeof(Bits)) {
    __builtin_prefetch(data + i + kPrefetchBytes / kNonzeroStreams / sizeof(Bits));
  }
  const auto bits_at = [=](int i) { return Load<Bits>(data + i) & nonzero_bits; };
  // Arm tests for set bits in one instruction, while x86 can only compare for equality.
#if defined(__aarch64__)
  return ToWord<Bits>([=](int i) { return bits_at(i) != 0; });
#else
  return ~ToWord<Bits>([=](int i) { return bits_at(i) == 0; });
#endif
}

int64_t MarkNonzeros(const NonzeroProblem& problem, int64_t entry, int64_t first, int64_t count,
                     uint64_t* words) {
  return VisitBits(problem.type.bytes, [=, &problem]<class Bits>(Bits) {
    const Bits* data = static_cast<const Bits*>(problem.data) + entry * problem.elements + first;
    const Bits nonzero_bits = problem.type.NonzeroBits();
    const int64_t part = count / (64 * kNonzeroStreams);
    int64_t hits = 0, i = 64 * kNonzeroStreams * part;
    for (int64_t first_word = 0; first_word < part; ++first_word) {
      for (int64_t w = first_word; w < kNonzeroStreams * part; w += part) {
        hits += CountBits(words[w] = MarkWord(data + 64 * w, nonzero_bits));
      }
    }
    for (; i + 64 <= count; i += 64) {
      hits += CountBits(words[i / 64] = MarkWord(data + i, nonzero_bits));
    }
    if (i == count) return hits;
    // Fewer than 64 elements are left. The loads may run on into the next batch entry, but not past
    // the end of the data. The bits of those extra elements are cleared afterwards.
    const int64_t available = (problem.batch - entry) * problem.elements - first - i;
    uint64_t zeros = 0;
    for (int lane = 0; lane < count - i; lane += kLanes<Bits>) {
      const auto bits = LoadAtMost<Bits>(data + i + lane, available - lane);
      zeros |= ToBits((bits & nonzero_bits) == 0) << lane;
    }
    return hits + CountBits(words[i / 64] = ~zeros & ~(~uint64_t{0} << (count - i)));
  });
}

// Writes the coordinates of the flat indices first + offsets[i], starting with the last axis. It
// overwrites `offsets`: after each axis, they hold the quotients that carry over to the axis
// before.
template <class Index>
SEGOPS_INLINE void WriteCoordinates(const NonzeroProblem& problem, int64_t position, int64_t first,
                                    uint16_t* offsets, int64_t count, bool stream) {
  static_assert(kNonzeroBlock <= OffsetDivider::kMaxOffset);
  alignas(kCacheLine) Index staged[kNonzeroBlock];
  for (int axis = problem.num_axes - 1; axis >= 0; --axis) {
    Index* destination = static_cast<Index*>(problem.coordinates[axis]) + position;
    Index* coordinates = stream ? staged : destination;
    if (axis == 0) {
      for (int64_t i = 0; i < count; ++i) coordinates[i] = static_cast<Index>(first) + offsets[i];
    } else {
      const int64_t dim = problem.dims[axis], start = first % dim;
      const OffsetDivider divider(start, dim);
      for (int64_t i = 0; i < count; ++i) {
        const Index carry = divider.Quotient(offsets[i]);
        coordinates[i] = static_cast<Index>(start) + offsets[i] - carry * static_cast<Index>(dim);
        offsets[i] = carry;
      }
      first /= dim;
    }
    if (stream) StreamCopy(destination, staged, count * sizeof(Index));
  }
}

void WriteNonzeros(const NonzeroProblem& problem, int64_t entry, int64_t first, int64_t count,
                   const uint64_t* words, int64_t hits, int64_t position) {
  static_assert(kNonzeroBlock <= 64 * kMaxListedWords);
  alignas(kCacheLine) uint16_t offsets[kNonzeroBlock + 64];
  const bool sparse = hits * 64 <= kSparseBitsPerWord * count;
  const bool stream = hits >= kMinHitsToStream &&
                      problem.batch * problem.size * problem.num_axes >= kMinIndicesToStream;
  const int64_t stop = Min(position + hits, problem.size);
  for (int64_t i = 0; position < stop; i += kNonzeroBlock) {
    const int64_t block_words = CeilDiv(Min(kNonzeroBlock, count - i), 64);
    const int64_t listed = sparse ? ListSparse(words + i / 64, block_words, offsets)
                                  : ListDense(words + i / 64, block_words, offsets);
    const int64_t kept = Min(listed, stop - position), at = entry * problem.size + position;
    // The index types are unsigned because an intermediate sum may overflow even though the
    // coordinate fits, and only unsigned overflow is well defined.
    if (problem.counts.is_64bit) {
      WriteCoordinates<uint64_t>(problem, at, first + i, offsets, kept, stream);
    } else {
      WriteCoordinates<uint32_t>(problem, at, first + i, offsets, kept, stream);
    }
    position += kept;
  }
  if (stream) FinishStreaming();
}

// Searches batch entries of only a few elements each. There can be very many of them, so this loop
// avoids any setup per entry and any unpredictable branch.
template <class Bits, class Index>
void SearchTinyEntries(const NonzeroProblem& problem, Range entries) {
  const int64_t elements = problem.elements, size = problem.size;
  const Bits nonzero_bits = problem.type.NonzeroBits();
  int64_t stride = 1;
  for (int axis = problem.num_axes - 1; axis >= 0; stride *= problem.dims[axis--]) {
    Index coordinates[kMaxTinyNonzero], hits[kMaxTinyNonzero + 1] = {};
    for (int64_t i = 0; i < elements; ++i) coordinates[i] = i / stride % problem.dims[axis];
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const Bits* data = static_cast<const Bits*>(problem.data) + entry * elements;
      int64_t found = 0;
      for (int64_t i = 0; i < elements; ++i) {
        hits[found] = coordinates[i];
        found += (data[i] & nonzero_bits) != 0;
      }
      hits[found] = problem.Fill(axis, entry);
      Index* result = static_cast<Index*>(problem.coordinates[axis]) + entry * size;
      for (int64_t i = 0; i < size; ++i) result[i] = hits[Min(i, found)];
      problem.SetCount(entry, found);
    }
  }
}

void SearchTiny(const NonzeroProblem& problem, Range entries) {
  VisitBits(problem.type.bytes, [&]<class Bits>(Bits) {
    problem.counts.Visit(
        [&]<class Index>(Index*) { SearchTinyEntries<Bits, Index>(problem, entries); });
  });
}

}  // namespace

SEGOPS_DEFINE_LOOPS(NonzeroLoops, .search_tiny = SearchTiny, .mark_nonzeros = MarkNonzeros,
                    .write_nonzeros = WriteNonzeros)

}  // namespace segops::cpu
