#include "verify/check/samples.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "verify/deviation.h"

namespace oarlock::check {
namespace {

// A larger tensor repeats this many values; a prime, so that no two rows agree.
constexpr int64_t kMostDrawn = 65537;
// With no more constants than this, their sums and quotients count too: x * 2 <= 9 turns at 4.5.
constexpr size_t kMostCombined = 4;

// It leaves room for factors and sums, but not for a square.
double LargestOf(DType dtype) {
  if (IsInteger(dtype)) return std::ldexp(1.0, std::min<int>(8 * SizeOf(dtype) - 1, 62)) - 1;
  return dtype == DType::kF64 ? 1e200 : dtype == DType::kF16 ? 4e3 : 1e25;
}

std::vector<double> Room(Type type) {
  const int64_t parts = RealType(type.dtype()) == type.dtype() ? 1 : 2;
  return std::vector<double>(std::min(parts * type.size(), kMostDrawn));
}

Tensor Repeated(Type type, std::span<const double> values) {
  Tensor tensor(type.dtype(), type.dims());
  if (values.empty()) return tensor;
  const Tensor drawn =
      Tensor::FromDoubles(RealType(type.dtype()), Dims{std::ssize(values)}, values);
  for (int64_t at = 0; at < tensor.byte_size(); at += drawn.byte_size()) {
    std::copy_n(drawn.data(), std::min(drawn.byte_size(), tensor.byte_size() - at),
                tensor.mutable_data() + at);
  }
  return tensor;
}

void SortUnique(std::vector<double>& values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

}  // namespace

std::vector<double> Neighbourhoods(std::vector<double> constants) {
  // Larger ones stand for "no bound".
  const auto is_useless = [](double c) { return !(c > 0 && c < 1e36); };
  for (double& c : constants) c = std::abs(c);
  std::erase_if(constants, is_useless);
  SortUnique(constants);
  std::vector<double> values;
  for (const double c : constants) {
    const auto single = static_cast<float>(c);
    values.insert(values.end(),
                  {c, std::nextafter(single, 0.0F), std::nextafter(single, 2 * single), c * 0.999,
                   c * 1.001, c - 1, c + 1, c / 2, c * 2, std::sqrt(c)});
    if (constants.size() > kMostCombined) continue;
    for (const double other : constants)
      values.insert(values.end(), {c + other, c - other, c / other, c * other});
  }
  for (double& value : values) value = std::abs(value);
  std::erase_if(values, is_useless);
  SortUnique(values);
  for (size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return values;
}

// The standard fixes the engine's numbers, but not those of its distributions.
double Sampler::Uniform(double low, double high) {
  return low + (high - low) * 0x1p-53 * static_cast<double>(random_() >> 11);
}

Tensor Sampler::DrawIntegers(Type type, double low, double high) {
  std::vector<double> values = Room(type);
  for (double& value : values) value = std::floor(Uniform(low, high + 1));
  return Repeated(type, values);
}

Tensor Sampler::Draw(const Sample& sample, Type type, std::optional<int64_t> turn) {
  const DType dtype = RealType(type.dtype());
  if (dtype == DType::kBool) return DrawIntegers(type, 0, 1);
  const bool real = IsFloat(dtype);
  const double largest = LargestOf(dtype);
  const double low = std::max(real ? sample.low : -sample.integers, -largest);
  const double high = std::min(real ? sample.high : sample.integers + 1, largest);
  const double step = real ? sample.step : 1;
  std::vector<double> values = Room(type);
  for (double& value : values) {
    value = Uniform(low, high);
    if (step > 0) value = std::floor(value / step) * step;
  }
  if (turn && !values.empty()) MakeSpecial(sample, dtype, *turn, values);
  return Repeated(type, values);
}

void Sampler::MakeSpecial(const Sample& sample, DType dtype, int64_t turn,
                          std::vector<double>& values) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNotFinite[] = {std::numeric_limits<double>::quiet_NaN(), kInfinity, -kInfinity};
  double& one = values[random_() % values.size()];
  if (sample.kind == Sample::kZeros) {
    std::ranges::fill(values, 0);
  } else if (sample.kind == Sample::kNearConstants && !neighbours_.empty()) {
    const double largest = IsFloat(dtype) && dtype != DType::kF16 ? kInfinity : LargestOf(dtype);
    size_t next = turn * values.size();
    for (double& value : values)
      value = std::clamp(neighbours_[next++ % neighbours_.size()], -largest, largest);
    for (size_t i = 1; i < values.size(); ++i) std::swap(values[i], values[random_() % (i + 1)]);
  } else if (sample.kind == Sample::kOutlier) {
    one = std::min(1e8, LargestOf(dtype));
  } else if (sample.kind == Sample::kNotFinite && IsFloat(dtype)) {
    // One shows how far it spreads, and many meet every case of an element-wise op.
    one = kNotFinite[0];
    if (turn % 2 == 0) return;
    for (double& value : values) value = random_() % 4 == 0 ? kNotFinite[random_() % 3] : value;
  }
}

}  // namespace oarlock::check
