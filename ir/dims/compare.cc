// Shows that one expression is at least another, by intervals and a few case distinctions.
#include <algorithm>

#include "ir/dims/node.h"
#include "llvm/Support/MathExtras.h"

namespace oarlock {
namespace dims {
namespace {

constexpr int64_t kFar = Bounds::kFar;

bool IsFar(int64_t bound) { return bound <= -kFar || bound >= kFar; }

int64_t Clamped(__int128 number) {
  return static_cast<int64_t>(std::clamp<__int128>(number, -kFar, kFar));
}

Bounds Plus(Bounds a, Bounds b) {
  return {std::min(a.low, b.low) == -kFar ? -kFar : Clamped(__int128{a.low} + b.low),
          std::max(a.high, b.high) == kFar ? kFar : Clamped(__int128{a.high} + b.high)};
}

Bounds Times(Bounds a, Bounds b) {
  const auto [low, high] =
      std::minmax({Clamped(__int128{a.low} * b.low), Clamped(__int128{a.low} * b.high),
                   Clamped(__int128{a.high} * b.low), Clamped(__int128{a.high} * b.high)});
  return {low, high};
}

Bounds Combined(Node::Kind kind, Bounds a, Bounds b) {
  switch (kind) {
    case Node::kQuotient: {
      if (b.low != b.high || b.low <= 0) return a.low >= 0 && b.low >= 0 ? Bounds{0} : Bounds{};
      const auto divided = [&](int64_t bound) {
        return IsFar(bound) ? bound : llvm::divideFloorSigned(bound, b.low);
      };
      return {a.low == kFar ? 0 : divided(a.low), a.high == -kFar ? 0 : divided(a.high)};
    }
    case Node::kMin:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Node::kMax:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Node::kBroadcast:
      return {std::min(a.low, b.low) > 0 ? std::max(a.low, b.low) : 0, std::max(a.high, b.high)};
    default:
      return {std::min(a.low == 0 ? 1 : a.low, b.low), std::max(a.high, b.high)};
  }
}

// `budget` counts the cases, so that a proof takes a bounded time.
bool IsNonNegative(DimExpr expr, int& budget) {
  const Bounds bounds = BoundsOf(expr);
  if (bounds.low >= 0 || bounds.high < 0 || expr.is_unknown()) return bounds.low >= 0;
  for (const auto& [number, factors] : TermsOf(expr)) {
    if (factors.size() != 1 || --budget < 0) continue;
    const Node& node = NodeOf(factors[0]);
    if (node.kind < Node::kQuotient || node.kind > Node::kMax) continue;
    const DimExpr coefficient = OfElement(number);
    const DimExpr rest = expr - coefficient * OfElement(factors[0]);
    if (node.kind == Node::kQuotient) {
      const DimExpr divisor = OfElement(node.operands[1]);
      const DimExpr worst = OfElement(node.operands[0]) - (number > 0 ? divisor - 1 : 0);
      if (divisor.is_number() && IsNonNegative(rest * divisor + coefficient * worst, budget))
        return true;
      continue;
    }
    const auto holds_for = [&](Dim operand) {
      return IsNonNegative(rest + coefficient * OfElement(operand), budget);
    };
    if ((node.kind == Node::kMin) == (number > 0) ? std::ranges::all_of(node.operands, holds_for)
                                                  : std::ranges::any_of(node.operands, holds_for))
      return true;
  }
  return false;
}

}  // namespace

Bounds BoundsOf(DimExpr expr) {
  if (expr.is_number()) return {Clamped(expr.element()), Clamped(expr.element())};
  if (expr.is_unknown()) return {};
  const Node& node = NodeOf(expr.element());
  Bounds bounds = node.kind == Node::kSigned ? Bounds{}
                  : node.kind == Node::kSum  ? Bounds{0, 0}
                                             : Bounds{0};
  for (const Monomial& term : node.terms) {
    Bounds product = {term.coefficient, term.coefficient};
    for (Dim factor : term.factors) product = Times(product, BoundsOf(OfElement(factor)));
    bounds = Plus(bounds, product);
  }
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Bounds operand = BoundsOf(OfElement(node.operands[i]));
    bounds = i == 0 ? operand : Combined(node.kind, bounds, operand);
  }
  const int64_t constant = ConstantOf(expr);
  const int64_t least = LeastInScope((expr - OfElement(constant)).element());
  if (least != -kFar) bounds.low = std::max(bounds.low, least + constant);
  return bounds;
}

}  // namespace dims

bool MustBeAtLeast(DimExpr a, DimExpr b) {
  if (a.is_number() && b.is_number()) return a.element() >= b.element();
  int budget = 32;
  return dims::IsNonNegative(a - b, budget);
}

}  // namespace oarlock
