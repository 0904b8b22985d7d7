#include "kernels/cpu/elementwise/activation.h"

#include <algorithm>

namespace oarlock {

absl::StatusOr<Activation> Activation::Create(std::string_view name,
                                              std::span<const double> parameters) {
  Activation activation;
  if (name.empty()) return activation;
  activation.formula_ = elementwise::FindFormula(DType::kF32, name);
  if (!activation) return Unsupported("the activation ", name, " is not supported");
  const int count = activation.formula_->arity - 1;
  OARLOCK_REQUIRE(std::ssize(parameters) >= count, name, " needs ", count, " parameters");
  std::copy_n(parameters.begin(), count, activation.parameters_.begin());
  return activation;
}

void Activation::operator()(const float* in, float* out, int64_t count) const {
  if (!formula_) {
    if (in != out) std::copy_n(in, count, out);
    return;
  }
  std::array<elementwise::Source, elementwise::kMaxArity> sources;
  sources[0] = {in, 0, true};
  for (int i = 1; i < formula_->arity; ++i) sources[i] = {&parameters_[i - 1], 0, false};
  formula_->loop(sources.data(), out, 1, count);
}

}  // namespace oarlock
