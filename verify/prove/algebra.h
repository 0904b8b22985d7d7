// Builds normal forms. An atom is made once: one that can be shown equal to an earlier atom, under
// the facts of the moment, is that atom. So most right rules end with two equal polynomials.
// All of it holds where the values are defined, so x / x is 1.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "support/tensor.h"
#include "verify/prove/polynomial.h"
#include "verify/prove/sizes.h"

namespace oarlock::prove {

// A tensor of which nothing is known but its type, or else all of its elements.
struct Leaf {
  DType dtype;
  Indices dims;
  Tensor constant;
};

// It takes each value from 0 up to `length`.
struct Counter {
  Index index;
  Index length;
};

enum class FoldKind : uint8_t { kSum, kProduct, kMax };

struct Atom {
  enum Kind : uint8_t {
    kElement,   // Of `leaf`, at `indices`.
    kIndex,     // `indices[0]` as a number.
    kGuard,     // 1 where `indices[0]` holds, and otherwise 0. `opposite` is its negation.
    kNegative,  // 1 where the argument is below 0, and otherwise 0.
    kWhole,     // The argument itself. It has only negative powers, and so stands for a divisor.
    kCall,      // Of the function `name`.
    kFold,      // Of the argument, over `counters`.
  };

  bool is_indicator() const { return kind == kGuard || kind == kNegative; }

  Kind kind;
  int leaf = 0;
  Indices indices;
  AtomId opposite = -1;
  std::string name;
  std::vector<Polynomial> arguments;
  FoldKind fold = FoldKind::kSum;
  std::vector<Counter> counters;

  Symbols free;           // The counters and positions that it depends on.
  bool variable = false;  // It depends on a leaf that is no constant.
  bool integer = false;
};

class Algebra {
 public:
  explicit Algebra(Sizes& sizes) : sizes(sizes) {}

  const Atom& operator[](AtomId id) const { return atoms_[id]; }
  // With its range as a fact, which the caller ends with Assuming.
  Counter Count(const Index& length);
  const Counter* FindCounter(unsigned id) const {
    return counters_.contains(id) ? &counters_.at(id) : nullptr;
  }

  Polynomial Element(int leaf, const Indices& at);
  Polynomial Number(const Index& index);
  Polynomial Guard(const Index& statement);

  Polynomial Times(const Polynomial& a, const Polynomial& b);
  Polynomial Power(const Polynomial& x, int power);
  // The functions of functions.cc.
  Polynomial IsNegative(const Polynomial& x);
  Polynomial IsZero(const Polynomial& x) { return 1 - IsNegative(x) - IsNegative(-1 * x); }
  Polynomial Max(const Polynomial& a, const Polynomial& b);
  Polynomial Call(const std::string& name, const std::vector<Polynomial>& arguments);
  // What storing it as that type makes of a number.
  Polynomial Stored(const Polynomial& x, DType dtype);

  // `body` is called with the counter's range as a fact. These are in folds.cc.
  Polynomial Fold(FoldKind kind, const Index& length,
                  const std::function<Polynomial(const Index&)>& body);
  Polynomial Fold(FoldKind kind, const Counter& counter, const Polynomial& body);
  Polynomial Substitute(const Polynomial& x, const Indices& from, const Indices& to);

  bool IsInteger(const Polynomial& x) const;
  // Whether they are equal once both are multiplied by their divisors. Each divisor must divide a
  // term that has no indicator, so that it cannot be 0 where the two are defined.
  bool AreEqualFractions(Polynomial a, Polynomial b);

  // For Z3 (smt.cc). Adds to `axioms` what is known of the atoms that it meets first.
  z3::expr ToReal(const Polynomial& x);
  Index ToIndex(const Polynomial& x);

  Sizes& sizes;
  z3::expr_vector axioms{sizes.z3};
  std::vector<Leaf> leaves;
  bool reverses = false;  // Whether two folds may be equal with a counter running backwards.

 private:
  enum class Sign : uint8_t { kAny, kNotNegative, kPositive };
  using Split = std::function<Polynomial(const std::vector<Polynomial>&)>;

  Polynomial Make(Atom atom);
  bool IsSame(const Atom& a, const Atom& b);
  bool IsSameFold(const Atom& known, const Atom& fresh);
  Index Clamped(int leaf, size_t axis, const Index& index);
  Polynomial Product(Monomial monomial, double coefficient);
  Polynomial Reciprocal(const Polynomial& x);
  Polynomial Exp(const Polynomial& x);
  Polynomial Rebuild(AtomId id, const Indices& from, const Indices& to);
  Polynomial Given(const Polynomial& x, AtomId guard) const;
  std::optional<Polynomial> SplitOnGuard(const std::vector<Polynomial>& arguments,
                                         const Split& make);
  std::optional<Polynomial> SplitRange(FoldKind kind, const Counter& counter,
                                       const Polynomial& body);
  std::optional<Polynomial> SplitMaximum(const Counter& counter, const Polynomial& body);
  Polynomial SumOfTerm(const Counter& counter, const Monomial& monomial);
  bool Depends(const Monomial& monomial, const Counter& counter) const;
  Sign SignOf(const Polynomial& x);
  Sign SignOf(AtomId id);
  z3::expr Meaning(AtomId id);

  std::deque<Atom> atoms_;
  std::map<unsigned, Counter> counters_;  // By id.
  std::map<AtomId, z3::expr> reals_;
};

}  // namespace oarlock::prove
