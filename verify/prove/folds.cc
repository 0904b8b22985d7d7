// The normal form of a sum is a polynomial of sums of single products, each with all its counters
// together and with no factor that is the same for all terms.
#include <algorithm>

#include "llvm/ADT/STLExtras.h"
#include "verify/prove/algebra.h"

namespace oarlock::prove {

bool Algebra::Depends(const Monomial& monomial, const Counter& counter) const {
  return std::ranges::any_of(monomial, [&](const auto& factor) {
    return atoms_[factor.first].free.contains(counter.index.id());
  });
}

// Looks for a way to pair the counters under which the two bodies are equal.
bool Algebra::IsSameFold(const Atom& known, const Atom& fresh) {
  const Polynomial& body = fresh.arguments[0];
  if (known.counters.size() != fresh.counters.size() ||
      known.arguments[0].terms.size() != body.terms.size())
    return false;
  int attempts = 48;
  Indices from;
  Indices to;
  std::vector<bool> taken(fresh.counters.size());
  const std::function<bool()> pair = [&] {
    if (from.size() == taken.size()) {
      return --attempts >= 0 &&
             Difference(Substitute(known.arguments[0], from, to), body, kRounding).terms.empty();
    }
    const Counter& own = known.counters[from.size()];
    for (size_t i = 0; i < taken.size() << reverses && attempts > 0; ++i) {
      const Counter& other = fresh.counters[i % taken.size()];
      if (taken[i % taken.size()] || !sizes.AreEqual(own.length, other.length)) continue;
      taken[i % taken.size()] = true;
      from.push_back(own.index);
      to.push_back(i < taken.size() ? other.index : other.length - 1 - other.index);
      if (pair()) return true;
      from.pop_back();
      to.pop_back();
      taken[i % taken.size()] = false;
    }
    return false;
  };
  return pair();
}

// A fold over a concatenation is one over each part.
std::optional<Polynomial> Algebra::SplitRange(FoldKind kind, const Counter& counter,
                                              const Polynomial& body) {
  for (const auto& [monomial, coefficient] : body.terms) {
    for (const auto [id, power] : monomial) {
      if (atoms_[id].kind != Atom::kGuard || atoms_[id].free != Symbols{counter.index.id()})
        continue;
      Index test = atoms_[id].indices[0];
      if (test.is_not()) test = test.arg(0);
      if (test.num_args() != 2 || !test.arg(0).is_int()) continue;
      z3::expr_vector own(sizes.z3);
      z3::expr_vector zero(sizes.z3);
      own.push_back(counter.index);
      zero.push_back(sizes(0));
      const Index gap = (test.arg(0) - test.arg(1)).substitute(own, zero);
      for (const Index& bound : {-gap, 1 - gap, gap, gap + 1}) {
        const Index edge = Tidy(bound);
        for (const AtomId first : {id, atoms_[id].opposite}) {
          if (!sizes.Holds(atoms_[first].indices[0] == (counter.index < edge)) ||
              !sizes.Holds(0 <= edge && edge <= counter.length))
            continue;
          const auto part = [&](const Index& start, const Index& length, AtomId guard) {
            return Fold(kind, Tidy(length), [&](const Index& index) {
              return Substitute(Given(body, guard), {counter.index}, {start + index});
            });
          };
          const Polynomial a = part(sizes(0), edge, first);
          const Polynomial b = part(edge, counter.length - edge, atoms_[first].opposite);
          if (kind == FoldKind::kSum) return a + b;
          return kind == FoldKind::kProduct ? Times(a, b) : Max(a, b);
        }
      }
    }
  }
  return std::nullopt;
}

// The maximum of max(a, b) is the larger of the two maxima. The counter must have a value.
std::optional<Polynomial> Algebra::SplitMaximum(const Counter& counter, const Polynomial& body) {
  const auto varies = [&](const auto& term) { return Depends(term.first, counter); };
  if (std::ranges::none_of(body.terms, varies)) return body;
  for (const auto& [monomial, coefficient] : body.terms) {
    for (const auto [id, power] : monomial) {
      if (atoms_[id].kind != Atom::kNegative || !Depends({{id, power}}, counter)) continue;
      Polynomial otherwise;
      for (const auto& [term, number] : body.terms) {
        if (!term.contains(id)) otherwise.Add(term, number);
      }
      const Polynomial below = Given(body, id);
      // It is their maximum if the test is the sign of their difference.
      const Polynomial lead = otherwise - below;
      const Polynomial& tested = atoms_[id].arguments[0];
      const double factor = lead.terms.empty() ? 0 : lead.leading() / tested.leading();
      if (factor <= 0 || !(lead - factor * tested).terms.empty()) continue;
      return Max(Fold(FoldKind::kMax, counter, otherwise), Fold(FoldKind::kMax, counter, below));
    }
  }
  return std::nullopt;
}

// Every factor depends on the counter.
Polynomial Algebra::SumOfTerm(const Counter& counter, const Monomial& monomial) {
  const Assuming inner(sizes);
  std::vector<Counter> counters = {counter};
  Polynomial body = 1;
  for (const auto [id, power] : monomial) {
    const Atom& atom = atoms_[id];
    if (atom.kind != Atom::kFold || atom.fold != FoldKind::kSum || power < 0) {
      body = Times(body, {{{id, power}}, 1});
      continue;
    }
    for (int i = 0; i < power; ++i) {
      Indices from;
      Indices to;
      for (const Counter& own : atom.counters) {
        from.push_back(own.index);
        to.push_back(counters.emplace_back(Count(own.length)).index);
      }
      body = Times(body, Substitute(atom.arguments[0], from, to));
    }
  }
  Polynomial sum;
  for (const auto& [term, coefficient] : body.terms) {
    const Polynomial each(term, 1);
    sum = sum + coefficient * Make({.kind = Atom::kFold,
                                    .arguments = {each},
                                    .counters = counters,
                                    .integer = IsInteger(each)});
  }
  return sum;
}

Polynomial Algebra::Fold(FoldKind kind, const Counter& counter, const Polynomial& body) {
  if (const auto split = SplitRange(kind, counter, body)) return *split;
  if (kind == FoldKind::kSum) {
    Polynomial sum;
    for (const auto& [monomial, coefficient] : body.terms) {
      Monomial parts[2];
      for (const auto& factor : monomial) parts[Depends({factor}, counter)].insert(factor);
      const Polynomial total =
          parts[1].empty() ? Number(counter.length) : SumOfTerm(counter, parts[1]);
      sum = sum + Times({parts[0], coefficient}, total);
    }
    return sum;
  }
  const auto fold = [&](const std::vector<Polynomial>& own) { return Fold(kind, counter, own[0]); };
  for (const auto& [monomial, coefficient] : body.terms) {
    for (const auto [id, power] : monomial) {
      if (atoms_[id].kind != Atom::kGuard || Depends({{id, power}}, counter)) continue;
      const AtomId other = atoms_[id].opposite;
      return Times({{{id, 1}}, 1}, fold({Given(body, id)})) +
             Times({{{other, 1}}, 1}, fold({Given(body, other)}));
    }
  }
  if (kind == FoldKind::kMax && sizes.Holds(counter.length > 0)) {
    if (const auto split = SplitMaximum(counter, body)) return *split;
  }
  // A maximum lets through what is added to all of its terms, and a positive factor.
  Polynomial outside;
  Polynomial inside;
  for (const auto& [monomial, coefficient] : body.terms)
    (kind == FoldKind::kMax && !Depends(monomial, counter) ? outside : inside)
        .Add(monomial, coefficient);
  const double scale =
      kind == FoldKind::kMax && !inside.terms.empty() ? std::abs(inside.leading()) : 1;
  Atom atom{
      .kind = Atom::kFold, .arguments = {1 / scale * inside}, .fold = kind, .counters = {counter}};
  const Assuming inner(sizes);
  if (inside.terms.size() == 1 && atom.arguments[0].leading() == 1) {
    const Monomial& only = inside.terms.begin()->first;
    const Atom* nested =
        only.size() == 1 && only.begin()->second == 1 ? &atoms_[only.begin()->first] : nullptr;
    if (nested && nested->kind == Atom::kFold && nested->fold == kind) {
      Indices from;
      Indices to;
      for (const Counter& own : nested->counters) {
        from.push_back(own.index);
        to.push_back(atom.counters.emplace_back(Count(own.length)).index);
      }
      atom.arguments = {Substitute(nested->arguments[0], from, to)};
    }
  }
  atom.integer = IsInteger(atom.arguments[0]);
  return outside + scale * Make(std::move(atom));
}

Polynomial Algebra::Fold(FoldKind kind, const Index& length,
                         const std::function<Polynomial(const Index&)>& body) {
  if (NumberIn(length) == 1) return body(sizes(0));
  if (NumberIn(length) == 0 && kind != FoldKind::kMax) return kind == FoldKind::kProduct;
  const Assuming range(sizes);
  const Counter counter = Count(length);
  return Fold(kind, counter, body(counter.index));
}

}  // namespace oarlock::prove
