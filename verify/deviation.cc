#include "verify/deviation.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace oarlock {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool SameRows(const Rows* a, const Rows* b) { return a && b ? a->ids == b->ids : a == b; }

}  // namespace

std::vector<double> Numbers(const Tensor& tensor) {
  if (!tensor) return {};
  const DType real = RealType(tensor.dtype());
  if (real == tensor.dtype()) return tensor.ToDoubles();
  const int64_t dims[] = {2 * tensor.size()};
  return Tensor(real, dims, tensor.shared_data()).ToDoubles();
}

double RootMeanSquare(std::span<const double> numbers) {
  double squares = 0;
  for (const double number : numbers)
    squares += std::isfinite(number * number) ? number * number : 0;
  return std::sqrt(squares / std::max(static_cast<double>(numbers.size()), 1.0));
}

Tolerance RoundingOf(DType dtype) {
  const DType real = RealType(dtype);
  const double part = real == DType::kF64 ? 1e-9 : real == DType::kF32 ? 1e-4 : 2e-2;
  return {.relative = part, .typical = part};
}

Deviation Deviate(std::string_view name, const Tensor& want, const Tensor& got,
                  std::optional<Tolerance> tolerance) {
  const auto unlike = [&](std::string text) {
    return Deviation{std::string(name), kInfinity, true, std::move(text)};
  };
  if (!got) return unlike("is gone");
  if (want.dtype() != got.dtype() || want.dims() != got.dims())
    return unlike(absl::StrCat("was ", want.TypeName(), " and becomes ", got.TypeName()));
  if (want.lod != got.lod) return unlike("has other sequence offsets");
  if (!SameRows(want.rows.get(), got.rows.get())) return unlike("has other rows");
  Deviation worst{std::string(name), 0, false, "is unchanged"};
  if (want.size() == 0 || std::memcmp(want.data(), got.data(), want.byte_size()) == 0) return worst;

  const std::vector<double> wanted = Numbers(want);
  const std::vector<double> found = Numbers(got);
  const bool real = IsFloat(RealType(want.dtype()));
  const Tolerance allowed = real ? tolerance.value_or(RoundingOf(want.dtype())) : Tolerance();
  const std::span<const double> slack = tolerance ? tolerance->slack : std::span<const double>();
  const double floor =
      allowed.absolute + (allowed.typical > 0 ? allowed.typical * RootMeanSquare(wanted) : 0);
  bool left_out = false;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == found[i] || (std::isnan(wanted[i]) && std::isnan(found[i]))) continue;
    const double more = slack.empty() ? 0 : slack[i];
    left_out |= more == kInfinity;
    if (more == kInfinity) continue;
    const bool finite = std::isfinite(wanted[i]) && std::isfinite(found[i]);
    const double error = finite ? std::abs(wanted[i] - found[i]) : kInfinity;
    const bool beyond = !finite || error > floor + more + allowed.relative * std::abs(wanted[i]);
    if (std::pair(beyond, error) <= std::pair(worst.beyond_rounding, worst.error)) continue;
    worst.beyond_rounding = beyond;
    worst.error = error;
    worst.element = static_cast<int64_t>(i);
  }
  // Doubles hold neither every integer nor every element type.
  if (worst.error == 0)
    return left_out || (real && !wanted.empty() && !allowed.bits) ? worst
                                                                  : unlike("has other bits");
  worst.text = absl::StrFormat("is off by %.3g: element %d was %.7g and becomes %.7g", worst.error,
                               worst.element, wanted[worst.element], found[worst.element]);
  return worst;
}

}  // namespace oarlock
