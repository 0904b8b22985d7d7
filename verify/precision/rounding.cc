#include "verify/precision/rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/dims.h"

namespace oarlock::precision {
namespace {

constexpr int kDroppedBits = 17;  // That leaves 64 bins to a power of two.
constexpr uint32_t kBins = 1U << (31 - kDroppedBits);
constexpr uint32_t kFiniteBins = 0x7F800000 >> kDroppedBits;

std::span<const float> Elements(const Tensor& aligned) {
  return {reinterpret_cast<const float*>(aligned.data()), static_cast<size_t>(aligned.size())};
}

float Median(std::vector<float> numbers) {
  for (float& number : numbers) number = std::abs(number);
  std::ranges::sort(numbers);
  return numbers.empty() ? 0 : numbers[numbers.size() / 2];
}

double LowerEnd(uint32_t bin) { return std::bit_cast<float>(bin << kDroppedBits); }

// std::nearbyint would be a call for each element.
float Nearest(float x) { return std::clamp(x, -127.0F, 127.0F) + 0x1.8p23F - 0x1.8p23F; }

// An output's error is that of the inputs' means, which adds up over the whole image or text, and
// that of their spread. To round `steps - shift * pulls` instead takes the first away at the least
// cost in the second, for the right shift.
void RoundChannel(std::span<float> steps, std::span<const float> means,
                  std::span<const float> pulls) {
  const auto drift = [&](float shift) {
    float sum = 0;
#pragma clang loop vectorize(enable)
    for (size_t i = 0; i < means.size(); ++i)
      sum += means[i] * (Nearest(steps[i] - shift * pulls[i]) - steps[i]);
    return sum;
  };
  float best = 0;
  float least = drift(0);
  float near = 0;
  float far = std::copysign(0.5F, least);
  for (int halving = 0; halving < 10 && least != 0; ++halving) {
    const float shift = (near + far) / 2;
    const float left = drift(shift);
    (left * far > 0 ? near : far) = shift;
    if (std::abs(left) < std::abs(least)) std::tie(best, least) = std::pair(shift, left);
  }
  for (size_t i = 0; i < steps.size(); ++i)
    steps[i] = Nearest(steps[i] - (means.empty() ? 0 : best * pulls[i]));
}

}  // namespace

void Histogram::Add(const Tensor& floats, std::span<const float> divisors) {
  counts_.resize(kBins);
  const Tensor aligned = floats.Aligned();
  size_t index = 0;
  for (float x : Elements(aligned)) {
    if (!divisors.empty()) x /= divisors[index++ % divisors.size()];
    ++counts_[std::bit_cast<uint32_t>(std::abs(x)) >> kDroppedBits];
  }
}

bool Histogram::finite() const {
  return counts_.empty() ||
         std::all_of(counts_.begin() + kFiniteBins, counts_.end(), std::logical_not());
}

float Histogram::Scale() const {
  constexpr uint32_t kBinsToDouble = 64;
  uint32_t end = std::min<uint32_t>(counts_.size(), kFiniteBins - kBinsToDouble - 1);
  while (end > 1 && counts_[end - 1] == 0) --end;
  double best = 0;
  double least = INFINITY;
  for (uint32_t top = end + kBinsToDouble; end > 1 && top > 1 && top + 3 * kBinsToDouble > end;
       --top) {
    const double scale = LowerEnd(top);
    const double step = scale / 127;
    const auto cost = [&](double x) {
      // What is clipped errs to one side, so it adds up more.
      return x > scale ? 4 * (x - scale) * (x - scale) : x < step / 2 ? x * x : step * step / 12;
    };
    double squares = 0;
    for (uint32_t bin = 1; bin < end; ++bin) {
      if (counts_[bin] == 0) continue;
      const double x = (LowerEnd(bin) + LowerEnd(bin + 1)) / 2;
      // Some of the data that it has not seen will be larger.
      squares += static_cast<double>(counts_[bin]) * (cost(x) + 0.25 * cost(1.5 * x));
    }
    if (squares < least) std::tie(best, least) = std::pair(scale, squares);
  }
  return best > 1e-30 ? static_cast<float>(best) : 0;
}

void Moments::Add(const Tensor& floats, int axis) {
  const Tensor aligned = floats.Aligned();
  const Dims& dims = floats.dims();
  const int64_t channels = dims[axis];
  const int64_t run = Product(dims, axis + 1, static_cast<int>(dims.size()));
  if (floats.size() == 0 || (count > 0 && std::ssize(sums) != channels)) return;
  sums.resize(channels);
  squares.resize(channels);
  largest.resize(channels);
  const float* x = Elements(aligned).data();
  for (int64_t line = 0; line < floats.size() / run; ++line) {
    for (const float* end = x + run; x != end; ++x) {
      sums[line % channels] += *x;
      squares[line % channels] += double{*x} * *x;
      largest[line % channels] = std::max(largest[line % channels], std::abs(*x));
    }
  }
  count += static_cast<double>(floats.size()) / static_cast<double>(channels);
}

std::vector<float> Smoothing(const Tensor& matrix, int axis, const Moments& inputs) {
  const int64_t depth = matrix.dims()[1 - axis];
  if (std::ssize(inputs.largest) != depth || matrix.size() == 0) return {};
  const Tensor aligned = matrix.Aligned();
  // Of the product, up to a constant factor: rounding either operand, times the other.
  const auto squared_error = [&](std::span<const float> divisors) {
    std::vector<float> ranges(matrix.dims()[axis]);
    double weights = 0;
    const float* element = Elements(aligned).data();
    for (int64_t i = 0; i < matrix.dims()[0]; ++i) {
      for (int64_t j = 0; j < matrix.dims()[1]; ++j) {
        const float size = std::abs(*element++) * divisors[axis == 0 ? j : i];
        float& range = ranges[axis == 0 ? i : j];
        range = std::max(range, size);
        weights += size * size;
      }
    }
    double range = 0;
    double activations = 0;
    for (int64_t k = 0; k < depth; ++k) {
      range = std::max<double>(range, inputs.largest[k] / divisors[k]);
      activations += inputs.squares[k] / inputs.count / divisors[k] / divisors[k];
    }
    return range * range * weights +
           activations * std::inner_product(ranges.begin(), ranges.end(), ranges.begin(), 0.0);
  };
  const float typical = Median(inputs.largest);
  std::vector<float> best;
  double least = squared_error(std::vector<float>(depth, 1)) / 2;
  for (const float power : {0.4F, 0.6F, 0.8F}) {
    std::vector<float> divisors;
    for (const float size : inputs.largest)
      divisors.push_back(std::pow(std::max(size / typical, 1.0F), power));
    const double error = squared_error(divisors);
    if (error < least) std::tie(best, least) = std::pair(std::move(divisors), error);
  }
  return best;
}

QuantizedWeight QuantizeWeight(const Tensor& weight, int axis, const Moments& inputs,
                               std::span<const float> smoothing) {
  const Tensor aligned = weight.Aligned();
  const std::span<const float> floats = Elements(aligned);
  if (floats.empty() || !std::ranges::all_of(floats, [](float x) { return std::isfinite(x); }))
    return {};
  const Dims& dims = weight.dims();
  const int64_t channels = dims[axis];
  const int64_t rows = dims[1 - axis];
  const int64_t taps = weight.size() / channels / rows;

  std::vector<float> means;
  std::vector<float> pulls;
  for (int64_t row = 0; std::ssize(inputs.sums) == rows && row < rows; ++row) {
    const double divisor = smoothing.empty() ? 1 : smoothing[row];
    const double mean = inputs.sums[row] / inputs.count / divisor;
    const double square = inputs.squares[row] / inputs.count / divisor / divisor;
    means.insert(means.end(), taps, static_cast<float>(mean));
    pulls.insert(pulls.end(), taps, static_cast<float>(mean / (square + 1e-30)));
  }
  // No weight moves by more than one step.
  const float typical = Median(pulls);
  for (float& pull : pulls) pull = std::clamp(pull / typical, -1.0F, 1.0F);
  if (!std::isnormal(typical)) means.clear();

  QuantizedWeight result{Tensor(DType::kI8, dims), Tensor(DType::kF32, Dims{channels})};
  std::vector<float> steps(rows * taps);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto for_each = [&](const auto& visit) {
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t first = (axis == 0 ? channel * rows + row : row * channels + channel) * taps;
        for (int64_t tap = 0; tap < taps; ++tap) visit(steps[row * taps + tap], first + tap);
      }
    };
    float scale = 0;
    for_each([&](float& step, int64_t i) { step = floats[i]; });
    for (size_t row = 0; row < smoothing.size(); ++row) steps[row] *= smoothing[row];
    for (const float step : steps) scale = std::max(scale, std::abs(step));
    if (scale < 1e-30F) scale = 1;
    for (float& step : steps) step *= 127 / scale;
    RoundChannel(steps, means, pulls);
    for_each([&](float step, int64_t i) {
      result.integers.mutable_data<int8_t>()[i] = static_cast<int8_t>(step);
    });
    result.scales.mutable_data<float>()[channel] = scale;
  }
  return result;
}

}  // namespace oarlock::precision
