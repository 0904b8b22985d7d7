// Decides statements about sizes and positions, which are Z3's integers.
#pragma once

#include <z3++.h>

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "support/raise.h"

namespace oarlock::prove {

using Index = z3::expr;  // An integer, or a statement about integers.
using Indices = std::vector<Index>;
using Symbols = std::set<unsigned>;  // The ids of Z3's constants.

Symbols SymbolsIn(const Index& index);
std::optional<int64_t> NumberIn(const Index& index);
// In a form that equal sums share.
Index Tidy(const Index& index);

// Ends a proof that cannot go on. The reason goes into the report.
template <typename... Parts>
[[noreturn]] void GiveUp(const Parts&... parts) {
  Raise(Unsupported(parts...));
}

// It may serve many proofs, and remembers its answers.
class Sizes {
 public:
  Index operator()(int64_t number) { return z3.int_val(number); }
  Index Named(const std::string& name) { return z3.int_const(name.c_str()); }

  void Assume(const Index& fact);
  size_t assumed() const { return facts_.size(); }
  void KeepFirst(size_t facts);
  // Equal at two moments only if the facts are.
  uint64_t epoch() const { return facts_.empty() ? 0 : facts_.back().epoch; }

  // False also if Z3 runs out of its budget, which counts steps and not time.
  bool Holds(const Index& statement);
  bool AreEqual(const Index& a, const Index& b) { return z3::eq(a, b) || Holds(a == b); }
  // A solver that knows all the facts.
  z3::solver Solver();

  z3::context z3;

 private:
  z3::solver EmptySolver();

  struct Fact {
    Index statement;
    Symbols symbols;
    uint64_t epoch;
  };

  std::vector<Fact> facts_;
  uint64_t epochs_ = 0;
  // By the ids of a statement and of the facts that bear on it, which the value keeps in use.
  std::map<std::vector<unsigned>, std::pair<Indices, bool>> answers_;
};

// Holds a fact for a while.
class Assuming {
 public:
  explicit Assuming(Sizes& sizes) : sizes_(sizes), before_(sizes.assumed()) {}
  Assuming(const Assuming&) = delete;
  ~Assuming() { sizes_.KeepFirst(before_); }

 private:
  Sizes& sizes_;
  const size_t before_;
};

}  // namespace oarlock::prove
