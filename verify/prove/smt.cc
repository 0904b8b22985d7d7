// Normal forms as terms of Z3, for what is left when they differ: mostly case distinctions.
#include <cmath>

#include "llvm/ADT/STLExtras.h"
#include "verify/prove/algebra.h"

namespace oarlock::prove {
namespace {

z3::expr Exactly(z3::context& z3, double number) {
  int exponent = 0;
  const auto digits = static_cast<int64_t>(std::ldexp(std::frexp(number, &exponent), 53));
  return (z3.real_val(digits) * z3::pw(z3.real_val(2), z3.real_val(exponent - 53))).simplify();
}

z3::expr Apply(const std::string& name, const z3::expr_vector& arguments, bool integer) {
  z3::context& z3 = arguments.ctx();
  z3::sort_vector sorts(z3);
  for (const z3::expr& argument : arguments) sorts.push_back(argument.get_sort());
  const z3::expr x =
      z3.function(name.c_str(), sorts, integer ? z3.int_sort() : z3.real_sort())(arguments);
  return integer ? z3::to_real(x) : x;
}

z3::expr Floor(const z3::expr& x) { return {x.ctx(), Z3_mk_real2int(x.ctx(), x)}; }

// The least value of an integer type, and how many it has.
std::pair<double, double> RangeOf(DType dtype) {
  const double count = std::ldexp(1, 8 * static_cast<int>(SizeOf(dtype)));
  return {NameOf(dtype)[0] == 'u' ? 0 : -count / 2, count};
}

}  // namespace

z3::expr Algebra::Meaning(AtomId id) {
  const Atom& atom = atoms_[id];
  z3::context& z3 = sizes.z3;
  z3::expr_vector arguments(z3);
  if (atom.kind == Atom::kGuard) return atom.indices[0];
  if (atom.kind == Atom::kIndex) return z3::to_real(atom.indices[0]);
  if (atom.kind == Atom::kFold) {
    for (unsigned counter : atom.free) arguments.push_back(counters_.at(counter).index);
    const z3::expr total = Apply(absl::StrCat("fold", id), arguments, atom.integer);
    if (SignOf(id) != Sign::kAny)
      axioms.push_back(SignOf(id) == Sign::kPositive ? total > 0 : total >= 0);
    for (const Counter& counter : atom.counters) {
      if (atom.fold == FoldKind::kSum)
        axioms.push_back(z3::implies(counter.length == 0, total == 0));
    }
    return total;
  }
  if (atom.kind == Atom::kElement) {
    for (size_t i = 0; i < atom.indices.size(); ++i)
      arguments.push_back(Clamped(atom.leaf, i, atom.indices[i]));
    const z3::expr x = Apply(absl::StrCat("leaf", atom.leaf), arguments, atom.integer);
    if (const DType dtype = leaves[atom.leaf].dtype; oarlock::IsInteger(dtype)) {
      const auto [least, count] = RangeOf(dtype);
      axioms.push_back(Exactly(z3, least) <= x && x < Exactly(z3, least + count));
    }
    return x;
  }
  for (const Polynomial& argument : atom.arguments) arguments.push_back(ToReal(argument));
  if (arguments.empty()) return Apply(atom.name, arguments, false);
  const z3::expr x = arguments[0];
  if (atom.kind == Atom::kNegative) return x < 0;
  if (atom.kind == Atom::kWhole) return x;
  if (atom.name == "floor") return z3::to_real(Floor(x));
  const z3::expr y = Apply(atom.name, arguments, atom.integer);
  if (const auto dtype = ParseDType(atom.name); dtype && !IsFloat(*dtype)) {
    const auto [least, count] = RangeOf(*dtype);
    axioms.push_back(Exactly(z3, least) <= y && y < Exactly(z3, least + count));
    // Out of range, a float turns into anything, and an integer wraps.
    if (IsInteger(atom.arguments[0]))
      axioms.push_back(x == y + Exactly(z3, count) * Apply("turns" + atom.name, arguments, true));
  }
  if (atom.name == "exp")
    axioms.push_back(y > 0 && y >= 1 + x && (x < 0) == (y < 1) && (x > 0) == (y > 1));
  if (atom.name == "log")
    axioms.push_back(z3::implies(x > 0, (x < 1) == (y < 0) && (x > 1) == (y > 0)));
  if (atom.name == "log" && atom.arguments[0].terms.size() == 1) {
    const auto& [factors, coefficient] = *atom.arguments[0].terms.begin();
    Polynomial sum = std::log(std::abs(coefficient));
    z3::expr positive = z3.bool_val(coefficient > 0);
    const bool compound = factors.size() > 1 || coefficient != 1 || factors.begin()->second != 1;
    for (const auto [factor, power] : compound ? factors : Monomial()) {
      const Polynomial own = Product({{factor, 1}}, 1);
      positive = positive && ToReal(own) > 0;
      sum = sum + power * Call("log", {own});
    }
    if (compound) axioms.push_back(z3::implies(positive, y == ToReal(sum)));
  }
  if (atom.name == "sqrt") axioms.push_back(y >= 0 && z3::implies(x >= 0, y * y == x));
  if (llvm::is_contained({"sin", "cos", "erf"}, atom.name)) axioms.push_back(-1 <= y && y <= 1);
  if (!llvm::is_contained({"exp", "log", "erf", "atan"}, atom.name)) return y;
  for (const auto& [other, known] : std::map(reals_)) {
    if (atoms_[other].name != atom.name) continue;
    const z3::expr earlier = ToReal(atoms_[other].arguments[0]);
    const z3::expr rises = (earlier < x) == (known < y) && (x < earlier) == (y < known);
    axioms.push_back(atom.name == "log" ? z3::implies(x > 0 && earlier > 0, rises) : rises);
  }
  return y;
}

// Indicators become conditions, so that a piecewise linear function stays linear.
z3::expr Algebra::ToReal(const Polynomial& x) {
  z3::expr sum = sizes.z3.real_val(0);
  for (const auto& [monomial, coefficient] : x.terms) {
    z3::expr product = Exactly(sizes.z3, coefficient);
    z3::expr counts = sizes.z3.bool_val(true);
    for (const auto [id, power] : monomial) {
      if (!reals_.contains(id)) {
        const z3::expr meaning = Meaning(id);
        reals_.emplace(id, meaning);
      }
      const z3::expr& factor = reals_.at(id);
      if (atoms_[id].is_indicator()) {
        counts = counts && factor;
        continue;
      }
      for (int i = 0; i < std::abs(power); ++i)
        product = power > 0 ? product * factor : product / factor;
    }
    sum = sum + z3::ite(counts, product, sizes.z3.real_val(0));
  }
  return sum.simplify();
}

Index Algebra::ToIndex(const Polynomial& x) { return Floor(ToReal(x)).simplify(); }

}  // namespace oarlock::prove
