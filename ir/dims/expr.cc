// The arithmetic, which keeps expressions in their normal form.
#include "ir/dims/expr.h"

#include <algorithm>
#include <numeric>

#include "ir/dims/node.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace oarlock {
namespace {

using dims::BoundsOf;
using dims::Intern;
using dims::Monomial;
using dims::Node;
using dims::NodeOf;
using dims::Polynomial;
using dims::SumOf;
using dims::TermsOf;

// The lowest integers are symbols.
DimExpr Saturated(__int128 number) {
  return OfElement(static_cast<int64_t>(std::clamp<__int128>(number, INT64_MIN / 2, INT64_MAX)));
}

bool AnyUnknown(DimExpr a, DimExpr b) { return a.is_unknown() || b.is_unknown(); }

// The operands of an operation of that kind on the two, in which it does not nest.
Dims Flattened(Node::Kind kind, DimExpr a, DimExpr b) {
  Dims operands;
  for (DimExpr expr : {a, b}) {
    const Node* node = NodeOf(expr, kind);
    llvm::append_range(operands, node ? node->operands : Dims{expr.element()});
  }
  std::ranges::sort(operands);
  operands.erase(std::ranges::unique(operands).begin(), operands.end());
  return operands;
}

// Leaves out each operand that another one makes needless.
DimExpr Reduced(Node::Kind kind, Dims operands,
                llvm::function_ref<bool(DimExpr needless, DimExpr other)> is_needless) {
  for (size_t i = operands.size(); i-- > 0;) {
    const Dim own = operands[i];
    const auto replaces = [&](Dim other) {
      return other != own && is_needless(OfElement(own), OfElement(other));
    };
    if (std::ranges::any_of(operands, replaces)) std::erase(operands, own);
  }
  return operands.size() == 1 ? OfElement(operands[0]) : Intern({kind, {}, std::move(operands)});
}

DimExpr Combined(Node::Kind kind, DimExpr a, DimExpr b) {
  switch (kind) {
    case Node::kQuotient:
      return a / b;
    case Node::kMin:
      return Min(a, b);
    case Node::kMax:
      return Max(a, b);
    case Node::kBroadcast:
      return Broadcast(a, b);
    default:
      return Or(a, b);
  }
}

// The operation of `node` on what `change` makes of its operands.
DimExpr Mapped(const Node& node, llvm::function_ref<DimExpr(DimExpr)> change) {
  DimExpr result = 0;
  for (const Monomial& term : node.terms) {
    DimExpr product = OfElement(term.coefficient);
    for (Dim factor : term.factors) product = product * change(OfElement(factor));
    result = result + product;
  }
  for (const auto [i, operand] : llvm::enumerate(node.operands)) {
    const DimExpr changed = change(OfElement(operand));
    result = i == 0 ? changed : Combined(node.kind, result, changed);
  }
  return result;
}

// What `expr` is wherever `part` is `value`.
DimExpr Given(DimExpr expr, DimExpr part, int value) {
  if (expr == part) return value;
  if (expr.is_number() || NodeOf(expr.element()).kind < Node::kSum) return expr;
  return Mapped(NodeOf(expr.element()), [&](DimExpr inner) { return Given(inner, part, value); });
}

// Takes out whole multiples first, so that (h-1)/2+1 and (h+1)/2 are one expression.
DimExpr Divided(DimExpr dividend, int64_t divisor) {
  Polynomial whole = TermsOf(dividend);
  Polynomial left = whole;
  int64_t common = divisor;
  for (auto [part, rest] : llvm::zip(whole, left)) {
    part.coefficient = llvm::divideFloorSigned(rest.coefficient, divisor);
    rest.coefficient = llvm::mod(rest.coefficient, divisor);
    if (!rest.factors.empty()) common = std::gcd(common, rest.coefficient);
  }
  for (Monomial& term : left) term.coefficient /= common;
  const DimExpr by = OfElement(divisor / common);
  const DimExpr rest = SumOf(std::move(left));
  if (rest.is_number() || rest.is_unknown()) return SumOf(std::move(whole)) + rest / by;

  const DimExpr constant = OfElement(dims::ConstantOf(rest));
  const DimExpr atom = rest - constant;
  const Node* inner = NodeOf(atom, Node::kQuotient);
  const Node* extreme = NodeOf(atom, Node::kMin) ?: NodeOf(atom, Node::kMax);
  DimExpr quotient = 0;
  if (inner && inner->operands[1] > 0 && inner->operands[1] < INT32_MAX) {
    const DimExpr first = OfElement(inner->operands[1]);
    quotient = (OfElement(inner->operands[0]) + constant * first) / (first * by);
  } else if (extreme) {
    quotient = Mapped(*extreme, [&](DimExpr operand) { return (operand + constant) / by; });
  } else {
    quotient = Intern({Node::kQuotient, {}, {rest.element(), by.element()}});
  }
  return SumOf(std::move(whole)) + quotient;
}

// The polynomial that gives `dividend` if it is multiplied by the factors of `divisor`, whatever
// its coefficient.
std::optional<DimExpr> WithoutFactors(Polynomial dividend, const Monomial& divisor) {
  for (Monomial& term : dividend) {
    if (!std::ranges::includes(term.factors, divisor.factors)) return std::nullopt;
    for (Dim factor : divisor.factors) term.factors.erase(std::ranges::find(term.factors, factor));
  }
  return SumOf(std::move(dividend));
}

}  // namespace

DimExpr operator+(DimExpr a, DimExpr b) {
  if (a.is_number() && b.is_number()) return Saturated(__int128{a.element()} + b.element());
  if (AnyUnknown(a, b)) return DimExpr::Unknown();
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Polynomial terms = TermsOf(a);
  llvm::append_range(terms, TermsOf(b));
  return SumOf(std::move(terms));
}

DimExpr operator-(DimExpr a, DimExpr b) { return a + b * -1; }

DimExpr operator*(DimExpr a, DimExpr b) {
  if (a.is_number() && b.is_number()) return Saturated(__int128{a.element()} * b.element());
  if (a == 0 || b == 1) return a;
  if (b == 0 || a == 1) return b;
  if (AnyUnknown(a, b)) return DimExpr::Unknown();
  Polynomial terms;
  const Polynomial right = TermsOf(b);
  for (const Monomial& x : TermsOf(a)) {
    for (const Monomial& y : right) {
      Monomial& term =
          terms.emplace_back(Saturated(__int128{x.coefficient} * y.coefficient).element());
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors));
    }
  }
  return SumOf(std::move(terms));
}

DimExpr operator/(DimExpr a, DimExpr b) {
  if (AnyUnknown(a, b) || b == 0) return DimExpr::Unknown();
  if (a == 0 || b == 1) return a;
  if (b.is_number()) {
    if (a.is_number()) return Saturated(llvm::divideFloorSigned(a.element(), b.element()));
    return b.element() < 0 ? (0 - a) / (0 - b) : Divided(a, b.element());
  }
  const Polynomial dividend = TermsOf(a);
  const Polynomial divisor = TermsOf(b);
  const Monomial& last = divisor.back();
  const DimExpr coefficient = OfElement(last.coefficient);
  if (divisor.size() == 1) {
    if (const std::optional<DimExpr> rest = WithoutFactors(dividend, last))
      return *rest / coefficient;
  }
  // A sum goes into its own multiples.
  for (const Monomial& term : dividend) {
    const std::optional<DimExpr> rest = WithoutFactors({term}, last);
    if (rest && *rest / coefficient * b == a) return *rest / coefficient;
  }
  return Intern({Node::kQuotient, {}, {a.element(), b.element()}});
}

DimExpr Min(DimExpr a, DimExpr b) {
  if (a.is_number() && b.is_number()) return a.element() < b.element() ? a : b;
  if (AnyUnknown(a, b)) return DimExpr::Unknown();
  return Reduced(Node::kMin, Flattened(Node::kMin, a, b), MustBeAtLeast);
}

DimExpr Max(DimExpr a, DimExpr b) {
  if (a.is_number() && b.is_number()) return a.element() > b.element() ? a : b;
  if (AnyUnknown(a, b)) return DimExpr::Unknown();
  return Reduced(Node::kMax, Flattened(Node::kMax, a, b),
                 [](DimExpr needless, DimExpr other) { return MustBeAtLeast(other, needless); });
}

DimExpr Broadcast(DimExpr a, DimExpr b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_number() && b.is_number()) return DimExpr::Unknown();
  if (a.is_number() || b.is_number()) return a.is_number() ? a : b;
  if (AnyUnknown(a, b)) return DimExpr::Unknown();
  // A length is the result unless it is 1, so another counts only if it may differ from 1 then.
  return Reduced(Node::kBroadcast, Flattened(Node::kBroadcast, a, b),
                 [](DimExpr needless, DimExpr other) {
                   return BoundsOf(other).low > 1 || Given(needless, other, 1) == 1;
                 });
}

DimExpr Or(DimExpr a, DimExpr b) {
  if (a == 0) return b;
  if (a.is_number() || a.is_unknown() || BoundsOf(a).low > 0) return a;
  if (b.is_unknown()) return b;
  return Given(b, a, 0) == 0 ? a : Intern({Node::kOr, {}, {a.element(), b.element()}});
}

DimExpr Substitute(DimExpr expr, llvm::function_ref<DimExpr(DimExpr name)> value_of) {
  if (expr.is_number()) return expr;
  const Node& node = NodeOf(expr.element());
  if (node.kind < Node::kSum) return node.kind == Node::kName ? value_of(expr) : expr;
  return Mapped(node, [&](DimExpr inner) { return Substitute(inner, value_of); });
}

std::vector<DimExpr> NamesIn(DimExpr expr) {
  std::vector<DimExpr> names;
  Substitute(expr, [&](DimExpr name) {
    if (!llvm::is_contained(names, name)) names.push_back(name);
    return DimExpr::Unknown();
  });
  std::ranges::sort(names, {}, [](DimExpr name) { return name.name().str(); });
  return names;
}

}  // namespace oarlock
