// Atoms, and the arithmetic of polynomials.
#include "verify/prove/algebra.h"

#include <algorithm>
#include <cmath>

#include "llvm/ADT/STLExtras.h"

namespace oarlock::prove {
namespace {

constexpr size_t kMaxAtoms = 4000;

Polynomial Of(AtomId id, int power = 1) { return {{{id, power}}, 1}; }

}  // namespace

Counter Algebra::Count(const Index& length) {
  const Counter counter{sizes.Named(absl::StrCat("#", counters_.size())), length};
  counters_.emplace(counter.index.id(), counter);
  sizes.Assume(0 <= counter.index && counter.index < length);
  return counter;
}

// An axis of length 1 has its element at every index, which is how it is broadcast.
Index Algebra::Clamped(int leaf, size_t axis, const Index& index) {
  const Index& length = leaves[leaf].dims[axis];
  return length.is_numeral() ? index : z3::ite(length == 1, sizes(0), index);
}

bool Algebra::IsSame(const Atom& a, const Atom& b) {
  if (a.kind != b.kind || a.leaf != b.leaf || a.name != b.name || a.fold != b.fold ||
      a.free != b.free || a.arguments.size() != b.arguments.size())
    return false;
  if (a.kind == Atom::kFold) return IsSameFold(a, b);
  // Where the result jumps by a whole number, a rounded constant is another one.
  const bool exact =
      a.kind == Atom::kCall ? a.integer : !a.arguments.empty() && IsInteger(a.arguments[0]);
  for (const auto& [x, y] : llvm::zip(a.arguments, b.arguments)) {
    if (!Difference(x, y, exact ? kExact : kRounding).terms.empty()) return false;
  }
  for (size_t i = 0; i < a.indices.size(); ++i) {
    if (z3::eq(a.indices[i], b.indices[i])) continue;
    if (a.kind == Atom::kElement
            ? !sizes.Holds(Clamped(a.leaf, i, a.indices[i]) == Clamped(a.leaf, i, b.indices[i]))
            : !sizes.Holds(a.indices[i] == b.indices[i]))
      return false;
  }
  return true;
}

Polynomial Algebra::Make(Atom atom) {
  for (const Index& index : atom.indices) {
    for (unsigned id : SymbolsIn(index)) {
      if (counters_.contains(id)) atom.free.insert(id);
    }
  }
  for (const Polynomial& argument : atom.arguments) {
    for (const auto& [monomial, coefficient] : argument.terms) {
      for (const auto [id, power] : monomial) {
        atom.free.insert(atoms_[id].free.begin(), atoms_[id].free.end());
        atom.variable |= atoms_[id].variable;
      }
    }
  }
  for (const Counter& counter : atom.counters) atom.free.erase(counter.index.id());
  // Comparing folds makes further atoms.
  for (AtomId id = 0, count = static_cast<AtomId>(atoms_.size()); id < count; ++id) {
    if (IsSame(atoms_[id], atom)) return Of(id);
  }
  if (atoms_.size() > kMaxAtoms) GiveUp("its normal form is too long");
  atoms_.push_back(std::move(atom));
  return Of(static_cast<AtomId>(atoms_.size()) - 1);
}

Polynomial Algebra::Element(int leaf, const Indices& at) {
  Atom atom{Atom::kElement, leaf};
  for (const auto& [index, length] : llvm::zip(at, leaves[leaf].dims))
    atom.indices.push_back(NumberIn(length) == 1 ? sizes(0) : Tidy(index));
  atom.variable = !leaves[leaf].constant;
  atom.integer = !IsFloat(leaves[leaf].dtype);
  const Polynomial element = Make(std::move(atom));
  return leaves[leaf].dtype == DType::kBool ? IsNegative(element) : element;
}

Polynomial Algebra::Number(const Index& index) {
  if (const auto number = NumberIn(index)) return static_cast<double>(*number);
  const Z3_decl_kind kind = index.decl().decl_kind();
  if (kind != Z3_OP_ADD && kind != Z3_OP_MUL)
    return Make({.kind = Atom::kIndex, .indices = {index}, .integer = true});
  Polynomial total = Number(index.arg(0));
  for (unsigned i = 1; i < index.num_args(); ++i)
    total = kind == Z3_OP_ADD ? total + Number(index.arg(i)) : Times(total, Number(index.arg(i)));
  return total;
}

Polynomial Algebra::Guard(const Index& given) {
  const Index statement = Tidy(given);
  if (sizes.Holds(statement)) return 1;
  if (sizes.Holds(!statement)) return 0;
  const auto make = [&](const Index& each) {
    const Polynomial made = Make({.kind = Atom::kGuard, .indices = {each}, .integer = true});
    return made.terms.begin()->first.begin()->first;
  };
  const AtomId id = make(statement);
  if (atoms_[id].opposite < 0) {
    atoms_.push_back(atoms_[id]);
    atoms_.back().indices = {Tidy(!atoms_[id].indices[0])};
    atoms_.back().opposite = id;
    atoms_[id].opposite = static_cast<AtomId>(atoms_.size()) - 1;
  }
  return Of(id);
}

// Applies what is known of powers.
Polynomial Algebra::Product(Monomial monomial, double coefficient) {
  std::erase_if(monomial, [](const auto& factor) { return factor.second == 0; });
  for (auto& [id, power] : monomial) {
    const Atom& atom = atoms_[id];
    if (atom.is_indicator() && power > 0) power = 1;
    if (monomial.contains(atom.opposite)) return 0;
    const bool root = atom.name == "sqrt" && std::abs(power) >= 2;
    if (!root && !(atom.kind == Atom::kWhole && power > 0) && !(atom.name == "sin" && power >= 2))
      continue;
    const int step = atom.kind == Atom::kWhole ? 1 : power > 0 ? 2 : -2;
    const Polynomial factor = atom.name == "sin" ? 1 - Power(Call("cos", atom.arguments), 2)
                                                 : Power(atom.arguments[0], step > 0 ? 1 : -1);
    power -= step;
    return Times(Product(monomial, coefficient), factor);
  }
  return {monomial, coefficient};
}

Polynomial Algebra::Times(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, x] : a.terms) {
    for (const auto& [right, y] : b.terms) {
      Monomial both = left;
      for (const auto [id, power] : right) both[id] += power;
      for (const auto& [monomial, z] : Product(std::move(both), x * y).terms)
        product.Add(monomial, z);
    }
  }
  return product;
}

Polynomial Algebra::Power(const Polynomial& x, int power) {
  const Polynomial base = power < 0 ? Reciprocal(x) : x;
  Polynomial product = 1;
  for (int i = 0; i < std::abs(power); ++i) product = Times(product, base);
  return product;
}

// A divisor with several terms becomes an atom, less what its terms have in common.
Polynomial Algebra::Reciprocal(const Polynomial& x) {
  if (x.terms.empty()) return 0;  // Undefined.
  if (const auto split = SplitOnGuard({x}, [&](const auto& own) { return Reciprocal(own[0]); }))
    return *split;
  Monomial inverse;
  for (const auto& [monomial, coefficient] : x.terms) {
    for (const auto [id, power] : monomial) inverse.try_emplace(id, -power);
  }
  for (auto& [id, power] : inverse) {
    for (const auto& [monomial, coefficient] : x.terms)
      power = std::max(power, monomial.contains(id) ? -monomial.at(id) : 0);
  }
  std::erase_if(inverse, [](const auto& factor) { return factor.second == 0; });
  const Polynomial rest = Times(x, {inverse, 1});
  if (rest.terms.empty()) return 0;
  // An indicator that divides is 1.
  std::erase_if(inverse, [&](const auto& factor) { return atoms_[factor.first].is_indicator(); });
  const Polynomial common = Product(inverse, 1 / rest.leading());
  if (rest.number()) return common;
  const Polynomial whole = Make({.kind = Atom::kWhole, .arguments = {1 / rest.leading() * rest}});
  return Times(common, Of(whole.terms.begin()->first.begin()->first, -1));
}

bool Algebra::AreEqualFractions(Polynomial a, Polynomial b) {
  for (int round = 0; round < 32; ++round) {
    AtomId last = -1;  // Its own argument has only earlier atoms.
    std::set<AtomId> sure;
    for (const auto& [monomial, coefficient] :
         llvm::concat<const std::pair<const Monomial, double>>(a.terms, b.terms)) {
      const bool always = std::ranges::none_of(
          monomial, [&](const auto& factor) { return atoms_[factor.first].is_indicator(); });
      for (const auto [id, power] : monomial) {
        if (power > 0) continue;
        last = std::max(last, id);
        if (always || SignOf(id) == Sign::kPositive) sure.insert(id);
      }
    }
    if (!sure.contains(last)) break;
    a = Times(a, Of(last));
    b = Times(b, Of(last));
  }
  return Difference(a, b, kRounding).terms.empty();
}

Polynomial Algebra::Given(const Polynomial& x, AtomId guard) const {
  Polynomial rest;
  for (const auto& [monomial, coefficient] : x.terms) {
    Monomial others = monomial;
    others.erase(guard);
    if (!others.contains(atoms_[guard].opposite)) rest.Add(others, coefficient);
  }
  return rest;
}

// So that f(concat(a, b)) and concat(f(a), f(b)) have one form.
std::optional<Polynomial> Algebra::SplitOnGuard(const std::vector<Polynomial>& arguments,
                                                const Split& make) {
  for (const Polynomial& argument : arguments) {
    for (const auto& [monomial, coefficient] : argument.terms) {
      for (const auto [id, power] : monomial) {
        if (atoms_[id].kind != Atom::kGuard) continue;
        Polynomial both;
        for (const AtomId guard : {id, atoms_[id].opposite}) {
          std::vector<Polynomial> own;
          for (const Polynomial& each : arguments) own.push_back(Given(each, guard));
          both = both + Times(Of(guard), make(own));
        }
        return both;
      }
    }
  }
  return std::nullopt;
}

bool Algebra::IsInteger(const Polynomial& x) const {
  return std::ranges::all_of(x.terms, [&](const auto& term) {
    return term.second == std::trunc(term.second) &&
           std::ranges::all_of(term.first, [&](const auto& factor) {
             return atoms_[factor.first].integer && factor.second > 0;
           });
  });
}

Polynomial Algebra::Rebuild(AtomId id, const Indices& from, const Indices& to) {
  const Atom& atom = atoms_[id];
  if (std::ranges::none_of(from, [&](const Index& each) { return atom.free.contains(each.id()); }))
    return Of(id);
  z3::expr_vector sources(sizes.z3);
  z3::expr_vector targets(sizes.z3);
  for (const auto& [source, target] : llvm::zip(from, to)) {
    sources.push_back(source);
    targets.push_back(target);
  }
  Indices indices = atom.indices;
  for (Index& index : indices) index = index.substitute(sources, targets);
  if (atom.kind == Atom::kElement) {
    Atom moved{
        .kind = atom.kind, .leaf = atom.leaf, .variable = atom.variable, .integer = atom.integer};
    for (const Index& index : indices) moved.indices.push_back(Tidy(index));
    return Make(std::move(moved));
  }
  if (atom.kind == Atom::kIndex) return Number(Tidy(indices[0]));
  if (atom.kind == Atom::kGuard) return Guard(indices[0]);
  if (atom.kind == Atom::kFold) {
    const std::function<Polynomial(const Indices&, const Indices&)> inner =
        [&](const Indices& old, const Indices& fresh) -> Polynomial {
      if (old.size() == from.size() + atom.counters.size())
        return Substitute(atom.arguments[0], old, fresh);
      const Counter& counter = atom.counters[old.size() - from.size()];
      return Fold(atom.fold, counter.length, [&](const Index& index) {
        Indices more_old = old;
        Indices more_fresh = fresh;
        more_old.push_back(counter.index);
        more_fresh.push_back(index);
        return inner(more_old, more_fresh);
      });
    };
    return inner(from, to);
  }
  std::vector<Polynomial> arguments;
  for (const Polynomial& each : atom.arguments) arguments.push_back(Substitute(each, from, to));
  if (atom.kind == Atom::kNegative) return IsNegative(arguments[0]);
  return atom.kind == Atom::kWhole ? arguments[0] : Call(atom.name, arguments);
}

Polynomial Algebra::Substitute(const Polynomial& x, const Indices& from, const Indices& to) {
  std::map<AtomId, Polynomial> rebuilt;
  Polynomial sum;
  for (const auto& [monomial, coefficient] : x.terms) {
    Polynomial product = coefficient;
    for (const auto [id, power] : monomial) {
      if (!rebuilt.contains(id)) rebuilt[id] = Rebuild(id, from, to);
      const bool stays = rebuilt[id].terms == Of(id).terms;
      product = Times(product, stays ? Of(id, power) : Power(rebuilt[id], power));
    }
    sum = sum + product;
  }
  return sum;
}

}  // namespace oarlock::prove
