#include "cuda_promises.h"

#include "cuda/extremum/strategies.h"
#include "cuda/kernels.h"
#include "grouping/inputs.h"

namespace segops::testing {
namespace {

bool Expect(bool holds, const char* promise, int64_t number) {
  if (!holds) std::printf("broken promise: %s (%lld)\n", promise, static_cast<long long>(number));
  return holds;
}

// Hands the kernel its data at an address that suits no wide load.
struct MisalignedCall final : Call {
  explicit MisalignedCall(const TestCall& call) : call(call), data(call.Operand("data")) {
    const std::vector<uint8_t>& bytes = call.operands.at("data")->memory;
    memory.resize(data.type.bytes);
    memory.insert(memory.end(), bytes.begin(), bytes.end());
    data.data = memory.data() + data.type.bytes;
  }

  std::optional<Array> FindOperand(std::string_view name) const override {
    return name == "data" ? data : call.FindOperand(name);
  }
  std::optional<Array> FindResult(std::string_view name) const override {
    return call.FindResult(name);
  }
  std::optional<int64_t> FindOption(std::string_view name) const override {
    return call.FindOption(name);
  }

  const TestCall& call;
  Array data;
  std::vector<uint8_t> memory;
};

void RunSum(const Call& call) {
  const auto& kernel = FindKernel(cuda::Kernels(), "segment_sum");
  Buffer scratch({kernel.scratch_bytes(call)}, kBytes);
  kernel.run(call, scratch.AsArray(), nullptr);
}

// Fills `buffer` with numbers of either sign between 1 and 2, and returns them.
std::vector<long double> FillWithFractions(Buffer& buffer, Random& random) {
  const uint64_t one = BitsOfWhole(1, buffer.type), fraction = (one & -one) - 1;
  const uint64_t sign = BitsOfWhole(-1, buffer.type) ^ one;
  std::vector<long double> numbers;
  for (int64_t i = 0; i < buffer.Size(); ++i) {
    buffer.Set(i, one | (random.Bits() & (sign | fraction)));
    numbers.push_back(Number(buffer.Get(i), buffer.type) / Number(one, buffer.type));
  }
  return numbers;
}

}  // namespace

bool SumKeepsItsPromises(uint64_t seed, int64_t max_elements, int gpus) {
  Random random(seed);
  Segments in(random, max_elements / 2, Segments::kSorted);
  const ElementType type = SumTypeOf(in.type);
  const int64_t heads = in.Heads(random);
  Buffer weights({in.SharedOrNot(random), in.rows, heads}, type);
  Buffer result({in.batch, in.segments, in.width}, type);
  const auto values = FillWithFractions(in.data, random);
  const auto factors = FillWithFractions(weights, random);

  std::vector<long double> sums(result.Size()), magnitudes(result.Size());
  std::vector<bool> is_used(in.data.Size());
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    for (int64_t element = 0; element < in.rows * in.width; ++element) {
      const int64_t row = element / in.width, column = element % in.width;
      const int64_t segment = in.SegmentOfRow(entry, row, column);
      if (segment < 0) continue;
      const int64_t from = in.data.Broadcast(entry, in.Source(entry, row), column);
      const long double term =
          values[from] * factors[weights.Broadcast(entry, row, column * heads / in.width)];
      is_used[from] = true;
      sums[result.Broadcast(entry, segment, column)] += term;
      magnitudes[result.Broadcast(entry, segment, column)] += std::abs(term);
    }
  }
  for (int64_t i = 0; i < in.data.Size(); ++i) {
    if (!is_used[i]) in.data.Set(i, ~0ull);  // This NaN must leave no trace.
  }

  TestCall call = in.AsCall();
  call.operands["weights"] = &weights;
  call.results = {{"result", &result}};
  emulator::CapGrids(~0u);
  RunSum(call);
  const long double one = Number(BitsOfWhole(1, type), type);
  const double tolerance = type == kFloat64 ? 1e-13 : 1e-4;
  for (int64_t i = 0; i < result.Size(); ++i) {
    const long double error = std::abs(Number(result.Get(i), type) / one - sums[i]);
    if (!Expect(error <= tolerance * magnitudes[i], "a sum is accurate", seed)) return false;
  }

  Buffer again(result.dims, type);
  call.results = {{"result", &again}};
  cudaSetDevice((seed + 1) % gpus);
  emulator::CapGrids(1 + seed % 3);
  RunSum(MisalignedCall(call));
  return Expect(again.memory == result.memory, "a sum always has the same bits", seed);
}

bool HubIsSharedAndAccurate(int64_t rows) {
  bool holds = true;
  // A team of lanes adds the narrow rows, and a single lane the wide ones.
  for (const int64_t width : {1, 16}) {
    Buffer data({1, 1, width}, kFloat32), result({1, 1, width}, kFloat32);
    Buffer offsets({1, 2, 1}, kInt32), take({1, rows, 1}, kInt32);
    for (int64_t i = 0; i < width; ++i) data.Set(i, std::bit_cast<uint32_t>(0.1f));
    std::ranges::fill(take.memory, 0);
    offsets.Set(0, 1);
    offsets.Set(1, rows);
    TestCall call;
    call.operands = {{"data", &data}, {"offsets", &offsets}, {"take", &take}};
    call.results = {{"result", &result}};
    emulator::CapGrids(~0u);
    emulator::EmulatorTakeCounts();
    RunSum(call);
    const emulator::Counts counts = emulator::EmulatorTakeCounts();
    const double mean = std::bit_cast<float>(static_cast<uint32_t>(result.Get(0))) / (rows - 1.0);
    holds &= Expect(std::abs(mean / 0.1 - 1) < 2e-5, "a long sum is accurate", width);
    holds &= Expect(counts.most_loads_by_a_thread <= 520, "threads share a long sum", width);
    holds &= Expect(counts.global_atomics == 0, "a sum takes no atomics", width);
  }
  return holds;
}

bool DeclinesCallsThatSaveNoAtomics() {
  using namespace cuda;
  const int64_t wide = kMinWidthToSaveAtomics, grouped_rows = kMaxUngroupedElements / wide + 1;
  const int64_t slots = kAssuredSharedBytes / sizeof(uint64_t);
  const int64_t many_rows = slots * kMinRowsPerSlotToSaveAtomics;
  const struct {
    int64_t rows, width, segments;
    bool is_taken;
  } cases[] = {{grouped_rows, wide, grouped_rows, true},
               {grouped_rows - 1, wide, grouped_rows - 1, false},
               {2 * grouped_rows, wide - 1, grouped_rows, false},
               {kMaxElementsToScatter + 1, 1, 1, true},
               {kMaxElementsToScatter, 1, 1, false},
               {many_rows, 1, slots, true},
               {many_rows - 1, 1, slots, false},
               {2 * many_rows, 1, slots + 1, false}};
  bool holds = true;
  for (const auto& shape : cases) {
    Buffer data({1, shape.rows, shape.width}, kBytes), ids({1, shape.rows, 1}, kInt32);
    Buffer values({1, shape.segments, shape.width}, kBytes);
    TestCall call;
    call.operands = {{"data", &data}, {"ids", &ids}};
    call.results = {{"values", &values}};
    call.options = {
        {"smallest", 0}, {"skip_nan", 0}, {"clip_ids", 0}, {"only_if_fewer_atomics", 1}};
    const bool is_taken =
        FindKernel(Kernels(), "segment_extremum").scratch_bytes(call) != kDeclined;
    holds &= Expect(is_taken == shape.is_taken, "only calls that save atomics run", &shape - cases);
  }
  return holds;
}

}  // namespace segops::testing
