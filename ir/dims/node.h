// The normal form behind a DimExpr, for the files of this folder. An expression is a polynomial,
// whose factors are atoms: names, unknowns, and operations that do not multiply out.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/dims/expr.h"

namespace oarlock::dims {

struct Monomial {
  int64_t coefficient;
  Dims factors;  // Sorted atoms.
};
using Polynomial = std::vector<Monomial>;  // Sorted by factors, so a constant term comes first.

struct Node {
  enum Kind : uint8_t { kLength, kSigned, kName, kSum, kQuotient, kMin, kMax, kBroadcast, kOr };

  Kind kind;
  Symbol name;
  Dims operands;     // Sorted, but for kQuotient and kOr.
  Polynomial terms;  // Of a kSum.
  int size = 1;
  uint32_t last_unknown = 0;
};

// Of a symbol other than 0.
const Node& NodeOf(Dim symbol);
// Null for a number, for what is unknown, and for any other kind.
const Node* NodeOf(DimExpr expr, Node::Kind kind);
// Fills in the size. Unknown if that is too large.
DimExpr Intern(Node node);

Polynomial TermsOf(DimExpr expr);
DimExpr SumOf(Polynomial terms);  // In any order.
int64_t ConstantOf(DimExpr expr);

// What an expression can be, given the constraints in scope. kFar stands for no bound.
struct Bounds {
  static constexpr int64_t kFar = int64_t{1} << 62;
  int64_t low = -kFar;
  int64_t high = kFar;
};
Bounds BoundsOf(DimExpr expr);
// What those constraints say of one without a constant term.
int64_t LeastInScope(Dim symbol);

}  // namespace oarlock::dims
