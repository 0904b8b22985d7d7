// The normal forms of scalar functions, and what is known of their signs.
#include <algorithm>
#include <cmath>

#include "llvm/ADT/STLExtras.h"
#include "verify/prove/algebra.h"
#include "verify/prove/evaluate.h"

namespace oarlock::prove {
namespace {

constexpr int kMaxPower = 16;

bool IsSmallInteger(double x) { return x == std::trunc(x) && std::abs(x) <= kMaxPower; }

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return llvm::is_contained(names, name);
}

// The atom, if the polynomial is nothing else.
std::optional<AtomId> LoneAtom(const Monomial& monomial) {
  if (monomial.size() != 1 || monomial.begin()->second != 1) return std::nullopt;
  return monomial.begin()->first;
}

}  // namespace

Algebra::Sign Algebra::SignOf(AtomId id) {
  const Atom& atom = atoms_[id];
  if (atom.is_indicator()) return Sign::kNotNegative;
  if (atom.name == "exp") return Sign::kPositive;
  if (atom.kind == Atom::kIndex) {
    if (sizes.Holds(atom.indices[0] > 0)) return Sign::kPositive;
    return sizes.Holds(atom.indices[0] >= 0) ? Sign::kNotNegative : Sign::kAny;
  }
  if (atom.name == "sqrt") return std::max(SignOf(atom.arguments[0]), Sign::kNotNegative);
  if (atom.kind != Atom::kWhole && (atom.kind != Atom::kFold || atom.fold != FoldKind::kSum))
    return Sign::kAny;
  const auto has_terms = [&](const Counter& counter) { return sizes.Holds(counter.length > 0); };
  return std::min(SignOf(atom.arguments[0]), std::ranges::all_of(atom.counters, has_terms)
                                                 ? Sign::kPositive
                                                 : Sign::kNotNegative);
}

Algebra::Sign Algebra::SignOf(const Polynomial& x) {
  Sign sum = Sign::kNotNegative;
  for (const auto& [monomial, coefficient] : x.terms) {
    Sign product = coefficient > 0 ? Sign::kPositive : Sign::kAny;
    for (const auto [id, power] : monomial) {
      if (product == Sign::kAny) break;
      product =
          std::min(product, std::max(SignOf(id), power % 2 ? Sign::kAny : Sign::kNotNegative));
    }
    if (product == Sign::kAny) return product;
    sum = std::max(sum, product);
  }
  return sum;
}

Polynomial Algebra::IsNegative(const Polynomial& x) {
  if (SignOf(x) != Sign::kAny) return 0;
  if (SignOf(-1 * x) == Sign::kPositive) return 1;
  if (const auto split = SplitOnGuard({x}, [&](const auto& own) { return IsNegative(own[0]); }))
    return *split;
  return Make(
      {.kind = Atom::kNegative, .arguments = {1 / std::abs(x.leading()) * x}, .integer = true});
}

Polynomial Algebra::Max(const Polynomial& a, const Polynomial& b) {
  if (const auto split = SplitOnGuard({a, b}, [&](const auto& own) { return Max(own[0], own[1]); }))
    return *split;
  const Polynomial lead = a - b;
  if (SignOf(lead) != Sign::kAny) return a;
  if (SignOf(-1 * lead) != Sign::kAny) return b;
  return lead.leading() < 0 ? Max(b, a) : a - Times(IsNegative(lead), lead);
}

// A product with a factor for each term, so that exp(a + b) is exp(a) exp(b).
Polynomial Algebra::Exp(const Polynomial& x) {
  Polynomial product = 1;
  for (const auto& [monomial, coefficient] : x.terms) {
    const std::optional<AtomId> lone = LoneAtom(monomial);
    const bool whole = IsSmallInteger(coefficient);
    const int power = whole ? static_cast<int>(coefficient) : coefficient > 0 ? 1 : -1;
    const Polynomial base = monomial.empty() ? std::exp(coefficient / power)
                            : lone && whole && atoms_[*lone].name == "log"
                                ? atoms_[*lone].arguments[0]
                                : Make({.kind = Atom::kCall,
                                        .name = "exp",
                                        .arguments = {{monomial, coefficient / power}}});
    product = Times(product, Power(base, power));
  }
  return product;
}

Polynomial Algebra::Stored(const Polynomial& x, DType dtype) {
  if (x.terms.size() == 1 && x.leading() == 1) {
    if (const std::optional<AtomId> lone = LoneAtom(x.terms.begin()->first)) {
      const Atom& atom = atoms_[*lone];
      const std::optional<DType> own = atom.kind == Atom::kElement ? leaves[atom.leaf].dtype
                                       : atom.is_indicator()       ? DType::kBool
                                                                   : ParseDType(atom.name);
      if (own && (dtype == *own || Widens(*own, dtype))) return x;
    }
  }
  if (const std::optional<double> number = x.number(); number && std::abs(*number) < 0x1p53)
    return Tensor::FromDoubles(DType::kF64, {}, {&*number, 1})
        .Cast(IsFloat(dtype) ? dtype : DType::kI64)
        .Cast(dtype)
        .ToDoubles()[0];
  if (const auto split = SplitOnGuard({x}, [&](const auto& own) { return Stored(own[0], dtype); }))
    return *split;
  return Make(
      {.kind = Atom::kCall, .name = NameOf(dtype), .arguments = {x}, .integer = !IsFloat(dtype)});
}

Polynomial Algebra::Call(const std::string& name, const std::vector<Polynomial>& arguments) {
  if (const auto split = SplitOnGuard(arguments, [&](const auto& own) { return Call(name, own); }))
    return *split;
  if (arguments.empty()) return Make({.kind = Atom::kCall, .name = name});
  const Polynomial& x = arguments[0];
  const auto of = [&](const char* other, const Polynomial& y) { return Call(other, {y}); };
  if (const std::optional<DType> dtype = ParseDType(name)) return Stored(x, *dtype);
  if (name == "exp") return Exp(x);
  if (name == "expm1") return Exp(x) - 1;
  if (name == "log1p") return of("log", x + 1);
  if (name == "sinh" || name == "cosh")
    return 0.5 * Exp(x) + (name == "sinh" ? -0.5 : 0.5) * Exp(-1 * x);
  if (name == "tanh") return 1 - 2 * Power(Exp(2 * x) + 1, -1);
  if (name == "tan") return Times(of("sin", x), Power(of("cos", x), -1));
  if (name == "ceil") return -1 * of("floor", -1 * x);
  if (name == "trunc") return of("floor", x) + Times(IsNegative(x), of("ceil", x) - of("floor", x));
  if (name == "abs") return Max(x, -1 * x);
  const bool rounds = IsOneOf(name, {"floor", "round"});
  if (rounds && IsInteger(x)) return x;
  if (const auto power = name == "pow" ? arguments[1].number() : std::nullopt) {
    if (IsSmallInteger(*power)) return Power(x, static_cast<int>(*power));
    if (IsSmallInteger(2 * *power)) return Power(of("sqrt", x), static_cast<int>(2 * *power));
  }
  if (const auto number = arguments.size() == 1 ? x.number() : std::nullopt) {
    if (const double value = Evaluated(name, *number); std::isfinite(value)) return value;
  }
  if (x.terms.size() == 1 && x.leading() > 0) {
    const Monomial& factors = x.terms.begin()->first;
    const auto is_positive = [&](const auto& factor) {
      return SignOf(factor.first) == Sign::kPositive;
    };
    const auto is_square = [](const auto& factor) { return factor.second % 2 == 0; };
    const std::optional<AtomId> lone = x.leading() == 1 ? LoneAtom(factors) : std::nullopt;
    if (name == "log" && lone && atoms_[*lone].name == "exp") return atoms_[*lone].arguments[0];
    if (name == "log" && !lone && std::ranges::all_of(factors, is_positive)) {
      Polynomial sum = std::log(x.leading());
      for (const auto [id, power] : factors) sum = sum + power * of("log", Product({{id, 1}}, 1));
      return sum;
    }
    if (name == "sqrt" && std::ranges::all_of(factors, is_square)) {
      Monomial root = factors;
      for (auto& [id, power] : root) power /= 2;
      return of("abs", {root, std::sqrt(x.leading())});
    }
  }
  if (!x.terms.empty() && x.leading() < 0) {
    if (name == "cos") return of("cos", -1 * x);
    if (IsOneOf(name, {"sin", "asin", "atan", "asinh", "atanh", "erf", "round"}))
      return -1 * Call(name, {-1 * x});
  }
  const bool bitwise = IsOneOf(name, {"and", "or", "xor"});
  if (bitwise && arguments[1].terms < x.terms) return Call(name, {arguments[1], x});
  if (bitwise && arguments[1].terms == x.terms) return name == "xor" ? 0 : x;
  return Make(
      {.kind = Atom::kCall, .name = name, .arguments = arguments, .integer = rounds || bitwise});
}

}  // namespace oarlock::prove
