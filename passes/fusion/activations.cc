// Activations from their parts. Only the default forms are made, since Paddle 2.6 ignores
// the attributes of hard_swish, relu6 and swish.
#include <cmath>
#include <numbers>

#include "passes/fusion/arithmetic.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

// x * gate * factor, grouped in any way.
Pattern ScaledProduct(const Pattern& x, const Pattern& gate, double factor) {
  return m::Either({m::Times(m::Mul(x, gate), factor), m::Mul(x, m::Times(gate, factor)),
                    m::Mul(m::Times(x, factor), gate)});
}

Rule HardSwish() {
  const Pattern x = m::F32();
  const Pattern shifted = m::Plus(x, 3);
  const Pattern gate = m::Either(
      {m::Op("clip", {shifted}).Attr("min", 0).Attr("max", 6), m::Op("relu6", {shifted})});
  const Pattern hard_sigmoid =
      m::Op("hard_sigmoid", {x}).AnyAttrs("slope").Where("slope 1/6", [](const Value& value) {
        return std::abs(value.op()->attrs().Float("slope") * 6 - 1) <= m::kPrinted;
      });
  return {"hard_swish", m::Either({ScaledProduct(x, gate, 1.0 / 6), m::Mul(x, hard_sigmoid)}),
          m::Op("hard_swish", {x})};
}

Rule Swish() {
  const Pattern x = m::F32();
  return {"swish", m::Mul(x, m::Op("sigmoid", {x})), m::Op("swish", {x})};
}

// x * (1 + curve) / 2
Pattern GeluOf(const Pattern& x, const Pattern& curve) {
  return m::Either(
      {ScaledProduct(x, m::Plus(curve, 1), 0.5), m::Mul(x, m::Affine(curve, 0.5, 0.5))});
}

Rule Gelu() {
  const Pattern x = m::F32();
  return {"gelu", GeluOf(x, m::Op("erf", {m::Times(x, 1 / std::numbers::sqrt2)})),
          m::Op("gelu", {x})};
}

Rule TanhGelu() {
  const Pattern x = m::F32();
  const Pattern cubic = m::Op("elementwise_add", {x, m::Times(m::Power(x, 3), 0.044715)});
  return {"tanh_gelu", GeluOf(x, m::Op("tanh", {m::Times(cubic, std::sqrt(2 / std::numbers::pi))})),
          m::Op("gelu", {x}).Attr("approximate", true)};
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-activations", "Makes hard_swish, swish and gelu from their parts")
      .Add(HardSwish())
      .Add(Swish())
      .Add(Gelu())
      .Add(TanhGelu());
}

}  // namespace oarlock
