#include "ir/dims/equal_names.h"

#include "ir/dims/inputs.h"
#include "ir/dims/node.h"

namespace oarlock {

EqualNames::EqualNames(std::span<const Type> inputs) {
  for (Type type : inputs) {
    for (Dim dim : type.dims()) {
      const Symbol name = OfDim(dim).name();
      if (!name.empty())
        order_.try_emplace(SymbolId(dim), !IsUserDimName(name.str()), order_.size());
    }
  }
}

void EqualNames::Learn(const Constraint& constraint) {
  if (constraint.kind != Constraint::kEqual) return;
  const dims::Polynomial terms = dims::TermsOf(Apply(constraint.a) - Apply(constraint.b));
  const auto is_name = [&](const dims::Monomial& term) {
    return term.factors.size() == 1 && order_.contains(SymbolId(term.factors[0]));
  };
  if (terms.size() != 2 || !is_name(terms[0]) || !is_name(terms[1]) ||
      terms[0].coefficient != -terms[1].coefficient)
    return;
  const auto [kept, dropped] = std::minmax(
      terms[0].factors[0], terms[1].factors[0],
      [&](Dim a, Dim b) { return order_.lookup(SymbolId(a)) < order_.lookup(SymbolId(b)); });
  for (auto& [name, replacement] : replacements_)
    replacement = replacement == dropped ? kept : replacement;
  replacements_[SymbolId(dropped)] = kept;
  applied_.clear();
  constraints_.push_back(constraint);
}

DimExpr EqualNames::Apply(DimExpr expr) {
  if (expr.is_number() || replacements_.empty()) return expr;
  const auto [entry, added] = applied_.try_emplace(SymbolId(expr.element()));
  const auto replaced = [&](DimExpr name) {
    return OfElement(replacements_.lookup_or(SymbolId(name.element()), name.element()));
  };
  if (added) {
    // What is kept must hold outside the region in hand too.
    const ConstraintScope unconditional(/*nested=*/false);
    entry->second = Substitute(expr, replaced).element();
  }
  return OfElement(entry->second);
}

Type EqualNames::Apply(Type type) {
  if (replacements_.empty() || type.IsStatic() || !type.ranked()) return type;
  Dims dims = type.dims();
  for (Dim& dim : dims) dim = Apply(OfDim(dim)).dim();
  return type.WithDims(dims);
}

}  // namespace oarlock
