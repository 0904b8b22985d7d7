#include "verify/prove/sizes.h"

#include <algorithm>

namespace oarlock::prove {
namespace {

constexpr unsigned kBudget = 400'000;  // Of one query, in Z3's steps.

}  // namespace

Symbols SymbolsIn(const Index& index) {
  Symbols symbols;
  std::set<unsigned> seen;
  for (Indices pending = {index}; !pending.empty();) {
    const Index next = pending.back();
    pending.pop_back();
    if (!seen.insert(next.id()).second) continue;
    if (next.is_const() && next.decl().decl_kind() == Z3_OP_UNINTERPRETED)
      symbols.insert(next.id());
    for (unsigned i = 0; i < next.num_args(); ++i) pending.push_back(next.arg(i));
  }
  return symbols;
}

std::optional<int64_t> NumberIn(const Index& index) {
  int64_t number = 0;
  return index.is_numeral_i64(number) ? std::optional(number) : std::nullopt;
}

Index Tidy(const Index& index) {
  if (index.is_const()) return index;
  z3::params options(index.ctx());
  options.set("som", true);
  options.set("sort_sums", true);
  return index.simplify(options);
}

void Sizes::Assume(const Index& fact) { facts_.push_back({fact, SymbolsIn(fact), ++epochs_}); }

void Sizes::KeepFirst(size_t facts) {
  while (facts_.size() > facts) facts_.pop_back();
}

z3::solver Sizes::EmptySolver() {
  z3::solver solver(z3, z3::solver::simple());
  solver.set("rlimit", kBudget);
  return solver;
}

z3::solver Sizes::Solver() {
  z3::solver solver = EmptySolver();
  for (const auto& [fact, symbols, epoch] : facts_) solver.add(fact);
  return solver;
}

// Most statements are about one axis, and come again at other ranks.
bool Sizes::Holds(const Index& statement) {
  if (statement.is_true() || statement.is_false()) return statement.is_true();
  Symbols reached = SymbolsIn(statement);
  Indices query = {!statement};
  std::vector<bool> taken(facts_.size());
  for (size_t before = 0; before != query.size();) {
    before = query.size();
    for (size_t i = 0; i < facts_.size(); ++i) {
      const auto& [fact, symbols, epoch] = facts_[i];
      if (taken[i] || std::ranges::none_of(symbols, [&](unsigned id) { return reached.count(id); }))
        continue;
      taken[i] = true;
      reached.insert(symbols.begin(), symbols.end());
      query.push_back(fact);
    }
  }
  std::vector<unsigned> key;
  for (const Index& each : query) key.push_back(each.id());
  std::ranges::sort(key);
  const auto [entry, added] = answers_.try_emplace(std::move(key), query, false);
  if (added) {
    z3::solver solver = EmptySolver();
    for (const Index& each : query) solver.add(each);
    entry->second.second = solver.check() == z3::unsat;
  }
  return entry->second.second;
}

}  // namespace oarlock::prove
