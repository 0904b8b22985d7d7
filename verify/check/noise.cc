#include "verify/check/noise.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace oarlock::check {

Shaker::Shaker(DType dtype, uint64_t seed, double strength)
    : rounding_(RoundingOf(IsFloat(RealType(dtype)) ? dtype : DType::kF32).relative),
      // Of bf16 that part is less than a unit in the last place, which would often round back.
      amount_((dtype == DType::kBF16 ? 1 : 0.3) * strength * rounding_),
      state_(seed * 0x9e3779b97f4a7c15) {}

Tensor Shaker::Shake(const Tensor& tensor, double absolute) {
  // A detour through a coarser type is part of the meaning.
  if (RoundingOf(tensor.dtype()).relative > rounding_) return tensor;
  return MapFloats(tensor, [&](double value) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;  // Knuth's generator.
    const double random = static_cast<int32_t>(state_ >> 32) * 0x1p-31;
    return value * (1 + random * amount_) + random * absolute;
  });
}

void Widen(std::vector<double>& slack, const Tensor& still, const Tensor& shaken,
           const Tensor& half) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor& start = half ? half : still;
  const std::vector<double> was = Numbers(still);
  const std::vector<double> from = Numbers(start);
  const std::vector<double> to = Numbers(shaken);
  if (still.dims() != shaken.dims() || start.dims() != shaken.dims() || start.lod != shaken.lod) {
    std::ranges::fill(slack, kInfinity);
  } else if (to.size() == slack.size()) {
    for (size_t i = 0; i < slack.size(); ++i) {
      const double distance = (half ? 2 : 1) * std::abs(to[i] - from[i]);
      if (std::isfinite(distance)) slack[i] = std::max(slack[i], distance);
      if (std::isfinite(was[i]) != std::isfinite(to[i])) slack[i] = kInfinity;
    }
  }
}

Tensor MapFloats(const Tensor& tensor, llvm::function_ref<double(double)> change) {
  const DType real = RealType(tensor.dtype());
  std::vector<double> values = IsFloat(real) ? Numbers(tensor) : std::vector<double>();
  if (values.empty()) return tensor;
  for (double& value : values) value = change(value);
  const Tensor flat = Tensor::FromDoubles(real, std::array{std::ssize(values)}, values);
  Tensor changed(tensor.dtype(), tensor.dims(), flat.shared_data());
  changed.lod = tensor.lod;
  changed.rows = tensor.rows;
  return changed;
}

}  // namespace oarlock::check
