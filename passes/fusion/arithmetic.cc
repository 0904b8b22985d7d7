#include "passes/fusion/arithmetic.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "ops/paddle/scale.h"

namespace oarlock {
namespace m {

Pattern F32() { return Any().Element(DType::kF32); }

Pattern Affine(const Pattern& x, double scale, double bias) {
  return Op("scale", {x})
      .AnyAttrs()
      .Where(absl::StrCat("scale ", scale, " and bias ", bias), [=](const Value& value) {
        const auto near = [](double found, double wanted) {
          return std::abs(found - wanted) <= kPrinted * std::abs(wanted);
        };
        const ScaleAndBias found = ScaleAndBiasOf(value.op()->attrs());
        return near(found.scale, scale) && near(found.bias, bias);
      });
}

Pattern Times(const Pattern& x, double factor) {
  return Either({Mul(x, Const(factor, kPrinted)),
                 Op("elementwise_div", {x, Const(1 / factor, kPrinted)}), Affine(x, factor, 0)});
}

Pattern Plus(const Pattern& x, double term) {
  return Either({Op("elementwise_add", {x, Const(term, kPrinted)}), Affine(x, 1, term)});
}

Pattern Power(const Pattern& x, double exponent) {
  std::vector<Pattern> choices = {Op("pow", {x}).Attr("factor", exponent),
                                  Op("elementwise_pow", {x, Const(exponent)})};
  if (exponent == 0.5) choices.insert(choices.begin(), Op("sqrt", {x}));
  if (exponent == -0.5) choices.insert(choices.begin(), Op("rsqrt", {x}));
  if (exponent == 2) choices.insert(choices.end(), {Op("square", {x}), Mul(x, x)});
  if (exponent == 3) choices.push_back(Mul(Power(x, 2), x));
  return Either(std::move(choices));
}

Pattern Mul(const Pattern& a, const Pattern& b) { return Op("elementwise_mul", {a, b}); }

}  // namespace m

std::optional<Dims> AlignedDims(const Op& op, const Value& operand, const Value& other) {
  const Type type = operand.type();
  const int spare = other.type().rank() - type.rank();
  if (!type.ranked() || !other.type().ranked() || spare < 0) return std::nullopt;
  const int64_t axis = op.attrs().Int("axis") == -1 || spare == 0 ? spare : op.attrs().Int("axis");
  if (axis < 0 || axis > spare) return std::nullopt;
  Dims dims(other.type().rank(), 1);
  std::ranges::copy(type.dims(), dims.begin() + axis);
  return dims;
}

}  // namespace oarlock
