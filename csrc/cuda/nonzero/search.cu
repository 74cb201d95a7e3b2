// The search takes two launches. The first reads the input, stores a bit for each element, and
// counts the nonzeros of each span. The second turns the bits into coordinates, and pads the
// output. Short batch entries are searched in a single launch instead.

#include "cuda/kernels.h"
#include "cuda/pack.cuh"
#include "cuda/scratch.h"
#include "cuda/spans.cuh"

namespace segops::cuda {
namespace {

// For entries of up to this many elements, one launch with a warp per entry is faster than two
// launches over tiles that would be mostly empty.
constexpr int64_t kMaxShortEntry = Tuned(1024, 70);

// A thread starts this many loads before it uses any, which hides the wait for memory.
constexpr int kLoadsInFlight = 8;

// A block takes one tile at a time, which has a 32-bit word of marks for each thread.
constexpr int kTileElements = kBlockThreads * 32;

struct Marks {
  Marks(Scratch& scratch, const NonzeroProblem& problem)
      : tiles(CeilDiv(problem.elements, kTileElements)),
        spans(tiles, 1),
        span_hits(scratch.Take<int64_t>(problem.batch * spans.count)),
        words(scratch.Take<uint32_t>(problem.batch * tiles * kBlockThreads)) {}

  SEGOPS_DEVICE uint32_t* WordsOf(int64_t entry, int64_t tile) const {
    return words + (entry * tiles + tile) * kBlockThreads;
  }

  int64_t tiles;  // Of each entry.
  Spans spans;    // Of those tiles.
  int64_t* span_hits;
  uint32_t* words;
};

SEGOPS_DEVICE void WriteHit(const NonzeroProblem& problem, int64_t entry, int64_t position,
                            int64_t element) {
  SEGOPS_NO_UNROLL
  for (int axis = problem.num_axes - 1; axis > 0; --axis) {
    const auto [carry, coordinate] = Divide(element, problem.dims[axis]);
    problem.Coordinates(axis, entry).Set(position, coordinate);
    element = carry;
  }
  problem.Coordinates(0, entry).Set(position, element);
}

// Pads every `step`-th position from `begin` up to `end`.
SEGOPS_DEVICE void Pad(const NonzeroProblem& problem, int64_t entry, int64_t begin, int64_t end,
                       int64_t step) {
  SEGOPS_NO_UNROLL
  for (int axis = 0; axis < problem.num_axes; ++axis) {
    const IntArray coordinates = problem.Coordinates(axis, entry);
    const int64_t fill = problem.Fill(axis, entry);
    SEGOPS_NO_UNROLL
    for (int64_t i = begin; i < end; i += step) coordinates.Set(i, fill);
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
        if (hit && position < problem.size) {
          WriteHit(problem, entry, position, first + load * kWarpSize + Lane());
        }
        found += __popc(hits);
      }
    }
    if (Lane() == 0) problem.SetCount(entry, found);
    Pad(problem, entry, found + Lane(), problem.size, kWarpSize);
  }
}

// A bit for each of the first `count` elements, which is set for a nonzero.
template <class Bits>
SEGOPS_DEVICE uint32_t MarksOf(const Bits* elements, int count, Bits nonzero_bits) {
  uint32_t marks = 0;
  for (int i = 0; i < count; ++i) marks |= uint32_t{(elements[i] & nonzero_bits) != 0} << i;
  return marks;
}

// Sets a bit in `words` for each nonzero of a tile, of which only the first `available` elements
// may be read. Returns how many nonzeros this thread found.
template <class Bits>
SEGOPS_DEVICE int MarkTile(const Bits* tile, int available, Bits nonzero_bits, uint32_t* words) {
  constexpr int kPack = kWidestLoadBytes / sizeof(Bits), kLanesPerWord = 32 / kPack;
  constexpr int kStride = kBlockThreads * kPack;
  constexpr int kLoads = Min(kTileElements / kStride, kLoadsInFlight);
  const bool is_whole = available == kTileElements && IsPackAligned<kPack>(tile);
  int hits = 0;
  SEGOPS_NO_UNROLL
  for (int first = threadIdx.x * kPack; first < kTileElements; first += kLoads * kStride) {
    uint32_t marks[kLoads];
    if (is_whole) {  // No branch lies between these loads, so they are in flight together.
      for (int load = 0; load < kLoads; ++load) {
        const auto pack = LoadPack<kPack>(tile + first + load * kStride);
        marks[load] = MarksOf(pack.items, kPack, nonzero_bits);
      }
    } else {
      for (int load = 0; load < kLoads; ++load) {
        const int offset = first + load * kStride;
        Bits items[kPack];
        for (int i = 0; i < kPack; ++i) items[i] = offset + i < available ? tile[offset + i] : 0;
        marks[load] = MarksOf(items, kPack, nonzero_bits);
      }
    }
    for (int load = 0; load < kLoads; ++load) {
      const int offset = first + load * kStride;
      hits += __popc(marks[load]);
      uint32_t word = marks[load] << offset % 32;
      for (int lanes = 1; lanes < kLanesPerWord; lanes *= 2) {
        word |= __shfl_xor_sync(kAllLanes, word, lanes);
      }
      if (offset % 32 == 0) words[offset / 32] = word;
    }
  }
  return hits;
}

template <class Bits>
SEGOPS_KERNEL MarkAndCount(const __grid_constant__ NonzeroProblem problem, Marks marks) {
  const Bits nonzero_bits = static_cast<Bits>(problem.type.NonzeroBits());
  for (int64_t block = blockIdx.x; block < problem.batch * marks.spans.count; block += gridDim.x) {
    const auto [entry, span] = Divide(block, marks.spans.count);
    const Bits* const data = static_cast<const Bits*>(problem.data) + entry * problem.elements;
    const Range tiles = marks.spans[span];
    int64_t hits = 0;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const int available = Min<int64_t>(problem.elements - tile * kTileElements, kTileElements);
      hits += MarkTile(data + tile * kTileElements, available, nonzero_bits,
                       marks.WordsOf(entry, tile));
    }
    hits = ScanBlock<Sum>(hits).total;
    if (threadIdx.x == 0) marks.span_hits[block] = hits;
  }
}

// Each batch entry gets `blocks` blocks. The first marks.spans.count of them each write the
// coordinates of one span's nonzeros, and all of them share the padding.
SEGOPS_KERNEL WriteCoordinates(const __grid_constant__ NonzeroProblem problem, Marks marks,
                               int64_t blocks) {
  // A tile's hits are listed here first, so that neighbouring lanes write neighbouring positions.
  static_assert(kTileElements <= 1 << 16);
  __shared__ uint16_t offsets[kTileElements];
  for (int64_t block = blockIdx.x; block < problem.batch * blocks; block += gridDim.x) {
    const auto [entry, span] = Divide(block, blocks);
    const int64_t* const span_hits = marks.span_hits + entry * marks.spans.count;
    const int64_t found = CombineTotals<Sum>(span_hits, marks.spans.count);
    if (span == 0 && threadIdx.x == 0) problem.SetCount(entry, found);
    Pad(problem, entry, found + span * kBlockThreads + threadIdx.x, problem.size,
        blocks * kBlockThreads);
    if (span >= marks.spans.count) continue;

    const Range tiles = marks.spans[span];
    int64_t position = CombineTotals<Sum>(span_hits, span);
    uint32_t next = marks.WordsOf(entry, tiles.begin)[threadIdx.x];
    for (int64_t tile = tiles.begin; tile < tiles.end && position < problem.size; ++tile) {
      uint32_t word = next;
      if (tile + 1 < tiles.end) next = marks.WordsOf(entry, tile + 1)[threadIdx.x];
      // The scan is also a barrier, so all threads have finished reading the previous tile's
      // offsets before they are overwritten.
      Scan<int> scan = ScanBlock<Sum>(__popc(word));
      for (; word != 0; word &= word - 1) {
        offsets[scan.before++] = static_cast<uint16_t>(threadIdx.x * 32 + __ffs(word) - 1);
      }
      __syncthreads();
      const int hits = Min<int64_t>(scan.total, problem.size - position);
      for (int i = threadIdx.x; i < hits; i += kBlockThreads) {
        WriteHit(problem, entry, position + i, tile * kTileElements + offsets[i]);
      }
      position += scan.total;
    }
  }
}

// A short entry is searched by a single warp. That warp also pads the entry's output, so the output
// must be short too.
bool IsShort(const NonzeroProblem& problem) {
  return problem.elements <= kMaxShortEntry && problem.size <= kTileElements;
}

}  // namespace

int64_t ScratchBytes(const NonzeroProblem& problem) {
  return IsShort(problem) ? 0 : BytesOf<Marks>(problem);
}

void Run(const NonzeroProblem& problem, void* memory, cudaStream_t stream) {
  VisitBits(problem.type.bytes, [&]<class Bits>(Bits) {
    if (IsShort(problem)) {
      return Launch<SearchShortEntries<Bits>>(stream, GridOf(problem.batch * kWarpSize), problem);
    }
    Scratch scratch(memory);
    const Marks marks(scratch, problem);
    Launch<MarkAndCount<Bits>>(stream, {problem.batch * marks.spans.count}, problem, marks);
    const int64_t blocks = Max(marks.spans.count, Spans(problem.size, kTileElements).count);
    Launch<WriteCoordinates>(stream, {problem.batch * blocks}, problem, marks, blocks);
  });
}

}  // namespace segops::cuda
