// Three launches: mark and count each tile's nonzeros, add up the counts, write the coordinates.
// Only the first reads the input. Short entries take a single launch.

#include "cuda/device.cuh"
#include "cuda/nonzero/search.h"
#include "cuda/nonzero/thresholds.h"

namespace segops::cuda {
namespace {

// A tile has a 32-bit word of marks per thread.
constexpr int kTileElements = kBlockThreads * 32;

struct Tiles {
  int64_t per_entry;
  int64_t* hits;  // Each tile's own, and after the scan those before it.
  uint32_t* words;
};

__device__ __forceinline__ void WriteHit(const NonzeroProblem& problem, int64_t entry,
                                         int64_t position, int64_t element) {
  SEGOPS_NO_UNROLL
  for (int axis = problem.num_axes - 1; axis > 0; --axis) {
    const int64_t carry = Quotient(element, problem.dims[axis]);
    problem.Coordinates(axis, entry).Set(position, element - carry * problem.dims[axis]);
    element = carry;
  }
  problem.Coordinates(0, entry).Set(position, element);
}

__device__ __forceinline__ void WritePadding(const NonzeroProblem& problem, int64_t entry,
                                             int64_t position) {
  SEGOPS_NO_UNROLL
  for (int axis = 0; axis < problem.num_axes; ++axis) {
    problem.Coordinates(axis, entry).Set(position, problem.Fill(axis, entry));
  }
}

// The whole grid pads each entry from `first_padding(entry)` on.
template <class FirstPadding>
__device__ __forceinline__ void PadAll(const NonzeroProblem& problem, FirstPadding first_padding) {
  for (int64_t i = GridThread(); i < problem.batch * problem.size; i += GridThreads()) {
    const int64_t entry = Quotient(i, problem.size), position = i - entry * problem.size;
    if (position >= first_padding(entry)) WritePadding(problem, entry, position);
  }
}

template <class Bits>
SEGOPS_KERNEL SearchShortEntries(const __grid_constant__ NonzeroProblem problem) {
  const Bits nonzero_bits = static_cast<Bits>(problem.type.NonzeroBits());
  for (int64_t entry = GridThread() / kWarpSize; entry < problem.batch;
       entry += GridThreads() / kWarpSize) {
    const Bits* data = static_cast<const Bits*>(problem.data) + entry * problem.elements;
    int64_t found = 0;
    for (int first = 0; first < problem.elements; first += kLoadsInFlight * kWarpSize) {
      uint32_t marks = 0;
      for (int load = 0, i = first + Lane(); load < kLoadsInFlight; ++load, i += kWarpSize) {
        marks |= uint32_t{i < problem.elements && (data[i] & nonzero_bits) != 0} << load;
      }
      const int loads = Min<int>(kLoadsInFlight, CeilDiv(problem.elements - first, kWarpSize));
      SEGOPS_NO_UNROLL
      for (int load = 0; load < loads; ++load) {
        const bool hit = marks >> load & 1;
        const unsigned hits = __ballot_sync(kAllLanes, hit);
        const int64_t position = found + __popc(hits & ((1u << Lane()) - 1));
        if (hit && position < problem.size)
          WriteHit(problem, entry, position, first + load * kWarpSize + Lane());
        found += __popc(hits);
      }
    }
    if (Lane() == 0) problem.SetCount(entry, found);
    for (int64_t i = found + Lane(); i < Min(problem.size, problem.elements); i += kWarpSize) {
      WritePadding(problem, entry, i);
    }
  }
  if (problem.size > problem.elements) PadAll(problem, [&](int64_t) { return problem.elements; });
}

template <class Bits>
SEGOPS_KERNEL MarkTiles(const __grid_constant__ NonzeroProblem problem, Tiles tiles) {
  constexpr int kPack = 16 / sizeof(Bits), kLanesPerWord = 32 / kPack;
  constexpr int kStride = kBlockThreads * kPack,
                kLoads = Min(kTileElements / kStride, kLoadsInFlight);
  using Loaded = Pack<Bits, kPack>;
  const Bits nonzero_bits = static_cast<Bits>(problem.type.NonzeroBits());
  for (int64_t tile = blockIdx.x; tile < problem.batch * tiles.per_entry; tile += gridDim.x) {
    const Bits* data =
        static_cast<const Bits*>(problem.data) + tile / tiles.per_entry * problem.elements;
    const int64_t begin = tile % tiles.per_entry * kTileElements;
    int hits = 0;
    const bool is_whole = begin + kTileElements <= problem.elements &&
                          reinterpret_cast<uintptr_t>(data) % sizeof(Loaded) == 0;
    SEGOPS_NO_UNROLL
    for (int round = threadIdx.x * kPack; round < kTileElements; round += kLoads * kStride) {
      uint32_t words[kLoads];
      const auto mark = [&](const Loaded& pack) {
        uint32_t word = 0;
        for (int i = 0; i < kPack; ++i) word |= uint32_t{(pack.items[i] & nonzero_bits) != 0} << i;
        return word;
      };
      if (is_whole) {  // No branch lies between these loads, so they are in flight together.
        const Loaded* packs = reinterpret_cast<const Loaded*>(data + begin + round);
        for (int load = 0; load < kLoads; ++load) words[load] = mark(packs[load * kBlockThreads]);
      } else {
        for (int load = 0; load < kLoads; ++load) {
          const int64_t first = Min(begin + round + load * kStride, problem.elements);
          words[load] = mark(LoadPack<kPack>(data + first, problem.elements - first));
        }
      }
      for (int load = 0; load < kLoads; ++load) {
        const int offset = round + load * kStride;
        hits += __popc(words[load]);
        uint32_t word = words[load] << offset % 32;
        for (int lanes = 1; lanes < kLanesPerWord; lanes *= 2)
          word |= __shfl_xor_sync(kAllLanes, word, lanes);
        if (offset % 32 == 0) tiles.words[tile * kBlockThreads + offset / 32] = word;
      }
    }
    const int total = ScanBlock(hits).total;
    if (threadIdx.x == 0) tiles.hits[tile] = total;
  }
}

SEGOPS_KERNEL
ScanTiles(const __grid_constant__ NonzeroProblem problem, Tiles tiles) {
  const int64_t share = CeilDiv(tiles.per_entry, kBlockThreads);
  const int64_t begin = threadIdx.x * share, end = Min(begin + share, tiles.per_entry);
  for (int64_t entry = blockIdx.x; entry < problem.batch; entry += gridDim.x) {
    int64_t* hits = tiles.hits + entry * tiles.per_entry;
    int64_t own = 0;
    for (int64_t i = begin; i < end; ++i) own += hits[i];
    Scan<int64_t> scan = ScanBlock(own);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t in_tile = hits[i];
      hits[i] = scan.before;
      scan.before += in_tile;
    }
    if (threadIdx.x == 0) problem.SetCount(entry, scan.total);
  }
}

SEGOPS_KERNEL
ExpandTiles(const __grid_constant__ NonzeroProblem problem, Tiles tiles) {
  // Hits are listed here first, so that the writes to global memory coalesce.
  static_assert(kTileElements <= 1 << 16);
  __shared__ uint16_t offsets[kTileElements];
  for (int64_t tile = blockIdx.x; tile < problem.batch * tiles.per_entry; tile += gridDim.x) {
    const int64_t position = tiles.hits[tile];
    if (position >= problem.size) continue;
    uint32_t word = tiles.words[tile * kBlockThreads + threadIdx.x];
    Scan<int> scan = ScanBlock(__popc(word));  // Also waits for the last tile's readers.
    for (; word != 0; word &= word - 1) {
      offsets[scan.before++] = static_cast<uint16_t>(threadIdx.x * 32 + __ffs(word) - 1);
    }
    __syncthreads();
    const int64_t entry = tile / tiles.per_entry, begin = tile % tiles.per_entry * kTileElements;
    for (int i = threadIdx.x; i < scan.total && position + i < problem.size; i += kBlockThreads) {
      WriteHit(problem, entry, position + i, begin + offsets[i]);
    }
  }
  PadAll(problem, [&](int64_t entry) { return problem.counts.Get(entry); });
}

}  // namespace

int64_t ScratchBytes(const NonzeroProblem& problem) {
  if (problem.elements <= kMaxShortRow) return 0;
  return problem.batch * CeilDiv(problem.elements, kTileElements) *
         (sizeof(int64_t) + kTileElements / 8);
}

void Run(const NonzeroProblem& problem, void* scratch, cudaStream_t stream) {
  const int64_t padding_blocks = BlocksFor(problem.batch * problem.size);
  VisitBits(problem.type.bytes, [&]<class Bits>(Bits) {
    if (problem.elements <= kMaxShortRow) {
      const int64_t blocks = Max(BlocksFor(problem.batch * kWarpSize), padding_blocks);
      return Launch(SearchShortEntries<Bits>, blocks, stream, problem);
    }
    const int64_t per_entry = CeilDiv(problem.elements, kTileElements);
    const int64_t count = problem.batch * per_entry;
    int64_t* hits = static_cast<int64_t*>(scratch);
    const Tiles tiles = {per_entry, hits, reinterpret_cast<uint32_t*>(hits + count)};
    Launch(MarkTiles<Bits>, count, stream, problem, tiles);
    Launch(ScanTiles, problem.batch, stream, problem, tiles);
    Launch(ExpandTiles, Max(count, padding_blocks), stream, problem, tiles);
  });
}

}  // namespace segops::cuda
