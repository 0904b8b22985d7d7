#include "verify/check/judge.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "llvm/ADT/STLExtras.h"

namespace oarlock::check {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The part of the relative tolerance that even a result of zero may be off by, if others are 1.
constexpr double kFloor = 0.02;
// Results below this are as good as zero: softmax, for one, gives nothing below e^-64.
constexpr double kUnderflow = 1e-27;

// Old ops that round this coarsely mean to, as (x + 12582912) - 12582912 does.
bool IsMostlyWrong(const Tensor& before, const Tensor& after) {
  const std::vector<double> was = Numbers(before);
  const std::vector<double> is = Numbers(after);
  const double gross =
      std::max(0.01, IsFloat(before.dtype()) ? 10 * RoundingOf(before.dtype()).relative : 0) *
      std::max(1.0, RootMeanSquare(was));
  size_t wrong = 0;
  for (size_t i = 0; i < was.size(); ++i) wrong += std::abs(was[i] - is[i]) > gross;
  return wrong > std::max<size_t>(was.size() / 2, 4);
}

}  // namespace

void Judge::Learn(const Sample& sample, const Cone::Tensors& computed, const Tensor& before) {
  if (std::exchange(sample_, sample.name) != sample.name) typical_ = 0;
  // Where all operands are of one size, each result may have the rounding of a typical one.
  if (sample.HasSpecialOperand()) return;
  typical_ = std::max(typical_, RootMeanSquare(Numbers(before)));
  if (sample.name == kOrdinary.name) ordinary_ = typical_;
  // Random numbers hit no pole, so there an infinity is an overflow.
  if (sample.kind != Sample::kUniform || !sample.IsModerate()) return;
  for (const auto& [value, tensor] : computed) {
    if (!llvm::is_contained(cone_.leaves(), value))
      overflows_ |= llvm::any_of(Numbers(tensor), [](double x) { return std::isinf(x); });
  }
}

Deviation Judge::Compare(const Sample& sample, const Cone::Tensors& computed, const Tensor& before,
                         const Tensor& after) {
  Learn(sample, computed, before);
  const std::string_view name = cone_.old_value().name();
  // Without an element to blame they are equal, or of different types.
  if (Deviate(name, before, after, kSameBits).element < 0) return Deviate(name, before, after);

  Cone::Tensors leaves;
  for (const Value* leaf : cone_.leaves()) leaves[leaf] = computed.lookup(leaf);
  std::vector<double> slack = Exemptions(sample, leaves, before, after);
  const double relative = RoundingOf(before.dtype()).relative;
  const double floor = kFloor * relative * std::max(std::min(ordinary_, 1.0), typical_);
  const Tolerance tolerance = {
      .absolute = std::max(floor, negligible_), .relative = relative, .slack = slack};
  const auto shaken = [&](double strength) {
    Shaker shaker(before.dtype(), seed_, strength);
    Cone::Tensors known = leaves;
    return cone_
        .Evaluate(cone_.old_value(), sample, known, &shaker, sample.IsModerate() ? 0 : kUnderflow)
        .value_or(before);
  };
  Deviation deviation = Deviate(name, before, after, tolerance);
  if (sample.name == kOrdinary.name && IsMostlyWrong(before, after)) return deviation;
  for (int i = 0; i < kMostShakings && deviation.beyond_rounding; ++i, ++seed_) {
    const Tensor full = shaken(1);
    Widen(slack, before, full, sample.HasTies() ? shaken(0.5) : Tensor());
    deviation = Deviate(name, before, after, tolerance);
  }
  return deviation;
}

// Infinite for the elements that this sample says nothing about, and otherwise 0.
std::vector<double> Judge::Exemptions(const Sample& sample, const Cone::Tensors& leaves,
                                      const Tensor& before, const Tensor& after) {
  const std::vector<double> old_numbers = Numbers(before);
  const std::vector<double> new_numbers = Numbers(after);
  const bool only_finiteness = sample.kind == Sample::kHuge || sample.kind == Sample::kNotFinite;
  // To avoid an overflow is right, but exp(log(x)) is not x.
  const bool nan_stays = sample.IsModerate() && !overflows_;
  std::vector<double> slack(old_numbers.size());
  for (size_t i = 0; i < slack.size(); ++i) {
    const bool is_finite = std::isfinite(new_numbers[i]);
    const bool counts =
        std::isfinite(old_numbers[i]) ? !is_finite || !only_finiteness : is_finite && nan_stays;
    slack[i] = counts ? 0 : kInfinity;
  }
  if (sample.kind != Sample::kNotFinite || !llvm::is_contained(slack, 0)) return slack;
  // A NaN may reach the elements that a number in its place would change, and no others.
  for (const double number : {-1e3, 1e3}) {
    Cone::Tensors known = leaves;
    for (auto& [leaf, tensor] : known)
      tensor = MapFloats(tensor, [&](double x) { return std::isfinite(x) ? x : number; });
    const std::vector<double> moved =
        Numbers(cone_.Evaluate(cone_.old_value(), sample, known).value_or(before));
    for (size_t i = 0; i < std::min(slack.size(), moved.size()); ++i) {
      if (slack[i] > 0 || moved[i] == old_numbers[i]) continue;
      slack[i] = kInfinity;
      hands_on_nan_ = true;
    }
  }
  return slack;
}

}  // namespace oarlock::check
