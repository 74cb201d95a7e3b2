#include "grouping/inputs.h"
#include "sum/problem.h"

namespace segops::testing {
namespace {

enum Factor { kData, kWeights, kSums };

// Computes `kResult` from the other two factors.
template <Factor kResult, bool kHasCentres = false>
bool CheckProduct(uint64_t seed, int64_t max_elements, const Solver& solve) {
  Random random(seed);
  Segments in(random, max_elements / 2, Segments::kSummable);
  const ElementType type = SumTypeOf(in.type);
  const bool has_weights = !kHasCentres && random.OneIn(2), is_wide = in.type.bytes >= 4;
  if (kHasCentres && (!is_wide || type == kInt32)) return true;
  int64_t heads = in.Heads(random), data_repeats = 1, weight_repeats = 1;
  if (has_weights && is_wide && in.width > 0 && random.OneIn(2)) {
    const int64_t repeats = std::gcd(heads, 1 + random.Below(SumProblem::kMaxRepeats));
    (random.OneIn(2) ? data_repeats : weight_repeats) = repeats;
    heads /= weight_repeats;
  }
  const int64_t power = kHasCentres && kResult == kSums ? random.Below(3) : 0;
  WholeNumbers factors[] = {
      {{kHasCentres && kResult == kData ? in.batch : in.data.dims[0], in.data.dims[1],
        in.width / data_repeats},
       in.type,
       random},
      {{in.SharedOrNot(random), in.rows, heads}, type, random},
      {{kHasCentres && kResult == kSums ? in.batch : in.SharedOrNot(random), in.segments, in.width},
       type,
       random}};
  auto& [data, weights, sums] = factors;
  in.data = data;
  WholeNumbers points(data.dims, in.type, random), centres(sums.dims, type, random),
      rests(sums.dims, type, random);
  Buffer result({in.batch, factors[kResult].dims[1], factors[kResult].dims[2]}, type);

  std::vector<double> expected(result.Size());
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    for (int64_t element = 0; element < in.rows * in.width; ++element) {
      const int64_t row = element / in.width, column = element % in.width;
      const int64_t rows[] = {in.Source(entry, row), row, in.Segment(entry, row, column)};
      const int64_t columns[] = {column % (in.width / data_repeats),
                                 column * heads * weight_repeats / in.width % heads, column};
      if (rows[kSums] < 0) {
        // A weight that takes no part must leave no trace, even if it is a NaN.
        if (weights.dims[0] == in.batch) weights.Set(weights.Broadcast(entry, row, 0), ~0ull);
        continue;
      }
      double product = 1;
      for (const Factor factor : {kData, kWeights, kSums}) {
        if (factor == kResult || (factor == kWeights && !has_weights)) continue;
        product *= factors[factor].At(entry, rows[factor], columns[factor]);
      }
      if (kHasCentres) {
        const double centre = centres.At(entry, rows[kSums], column) +
                              (power == 1 ? 0 : rests.At(entry, rows[kSums], column));
        product = power > 0 ? std::pow(product - centre, power)
                            : product * (points.At(entry, rows[kData], column) - centre);
      }
      expected[result.Broadcast(entry, rows[kResult], columns[kResult])] += product;
    }
  }

  TestCall call = in.AsCall();
  if (kResult == kData || power > 0) call.operands["data"] = nullptr;
  if (kResult != kSums) call.operands["per_segment"] = &sums;
  if (kResult != kWeights && has_weights) call.operands["weights"] = &weights;
  if (kHasCentres)
    call.operands.insert(
        {{"points", power > 0 ? &in.data : &points}, {"centres", &centres}, {"rests", &rests}});
  call.options.insert(
      {{"data_repeats", data_repeats}, {"weight_repeats", weight_repeats}, {"power", power}});
  call.results = {{"result", &result}};
  solve(call);
  for (int64_t i = 0; i < result.Size(); ++i) {
    if (result.Get(i) != BitsOfWhole(expected[i], type)) return false;
  }
  return true;
}

// With whole differences from 0 to -100, which reach below the smallest normal result.
bool CheckExponentials(uint64_t seed, int64_t max_elements, const Solver& solve) {
  Random random(seed);
  Segments in(random, max_elements / 2, Segments::kSummable);
  if (in.has_take) return true;
  Buffer data(in.data.dims, kFloat32),
      sums({in.SharedOrNot(random), in.segments, in.width}, kFloat32);
  for (int64_t i = 0; i < data.Size(); ++i) data.Set(i, BitsOfWhole(-1 - i % 91, kFloat32));
  for (int64_t i = 0; i < sums.Size(); ++i) sums.Set(i, BitsOfWhole(i % 11 - 1, kFloat32));
  Buffer result({in.batch, in.rows, in.width}, kFloat32);
  TestCall call = in.AsCall();
  call.operands["data"] = &data;
  call.operands["shifts"] = &sums;
  call.results = {{"result", &result}};
  solve(call);
  for (int64_t i = 0; i < result.Size(); ++i) {
    const int64_t entry = i / in.width / in.rows, row = i / in.width % in.rows, c = i % in.width;
    const int64_t segment = in.SegmentOfRow(entry, row, c);
    const double expected = segment < 0
                                ? 0
                                : std::exp(-(data.Broadcast(entry, in.Source(entry, row), c) % 91) -
                                           sums.Broadcast(entry, segment, c) % 11);
    const float found = std::bit_cast<float>(static_cast<uint32_t>(result.Get(i)));
    if (!(std::abs(found - expected) <= 2e-7 * expected + 1e-38)) return false;
  }
  return true;
}

const Check kSum = Checks()[SumBatch::kName] = CheckProduct<kSums>;
const Check kSpread = Checks()[SpreadBatch::kName] = CheckProduct<kData>;
const Check kDot = Checks()[DotBatch::kName] = CheckProduct<kWeights>;
const Check kDeviationSum = Checks()[DeviationSumBatch::kName] = CheckProduct<kSums, true>;
const Check kDeviationSpread = Checks()[DeviationSpreadBatch::kName] = CheckProduct<kData, true>;
const Check kExponentials = Checks()[ExponentialBatch::kName] = CheckExponentials;

}  // namespace
}  // namespace segops::testing
