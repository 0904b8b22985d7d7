#include "inspect/deviation.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace oarlock {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A complex number counts as two.
DType RealType(DType dtype) {
  return dtype == DType::kC64 ? DType::kF32 : dtype == DType::kC128 ? DType::kF64 : dtype;
}

std::vector<double> Numbers(const Tensor& tensor) {
  const DType real = RealType(tensor.dtype());
  if (real == tensor.dtype()) return tensor.ToDoubles();
  const int64_t dims[] = {2 * tensor.size()};
  return Tensor(real, dims, tensor.shared_data()).ToDoubles();
}

bool SameRows(const Rows* a, const Rows* b) { return a && b ? a->ids == b->ids : a == b; }

}  // namespace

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
  double squares = 0;
  for (const double value : wanted) squares += std::isfinite(value) ? value * value : 0;
  const double typical = std::sqrt(squares / std::max(static_cast<double>(wanted.size()), 1.0));
  const double floor = allowed.absolute + (allowed.typical > 0 ? allowed.typical * typical : 0);
  size_t at = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == found[i] || (std::isnan(wanted[i]) && std::isnan(found[i]))) continue;
    const bool finite = std::isfinite(wanted[i]) && std::isfinite(found[i]);
    const double error = finite ? std::abs(wanted[i] - found[i]) : kInfinity;
    const bool beyond = !finite || error > floor + allowed.relative * std::abs(wanted[i]);
    if (std::pair(beyond, error) <= std::pair(worst.beyond_rounding, worst.error)) continue;
    worst.beyond_rounding = beyond;
    worst.error = error;
    at = i;
  }
  // Doubles hold neither every integer nor every element type.
  if (worst.error == 0)
    return real && !wanted.empty() && !allowed.bits ? worst : unlike("has other bits");
  worst.text = absl::StrFormat("is off by %.3g: element %d was %.7g and becomes %.7g", worst.error,
                               at, wanted[at], found[at]);
  return worst;
}

}  // namespace oarlock
