// What ops require of open dimensions. A shape rule states it as it checks:
//
//   OARLOCK_REQUIRE(Equate(x.dim(1), w.dim(0)), "cannot multiply ", x, " by ", w);
//
// Each such function returns false if its numbers break the requirement. Where that depends on
// open sizes it returns true, and tells the innermost ConstraintScope of the thread.
#pragma once

#include <string>
#include <vector>

#include "ir/dims/expr.h"
#include "llvm/ADT/DenseMap.h"

namespace oarlock {

class Op;

struct Constraint {
  enum Kind : uint8_t { kEqual, kAtLeast, kMultiple, kBroadcasts };

  // False if it is broken, or if that cannot be told.
  bool Holds() const;
  std::string ToString() const;  // "a == b", "h >= 3", "n is a multiple of 4"

  Kind kind;
  DimExpr a;
  DimExpr b;
  const Op* op = nullptr;  // The first that requires it.
};

bool Demand(const Constraint& constraint);
inline bool DemandAtLeast(DimExpr a, DimExpr b) { return Demand({Constraint::kAtLeast, a, b}); }
inline bool DemandMultiple(DimExpr a, DimExpr b) { return Demand({Constraint::kMultiple, a, b}); }

// Collects the constraints of ops that always run together. Later expressions may rely on them:
// after h >= 3, max(h-2,0) is h-2.
class ConstraintScope {
 public:
  // With `nested`, those of the scope around it count too.
  explicit ConstraintScope(bool nested);
  ConstraintScope(const ConstraintScope&) = delete;
  ConstraintScope& operator=(const ConstraintScope&) = delete;
  ~ConstraintScope();

  void Add(const Constraint& constraint);
  int64_t Least(Dim symbol) const;
  std::vector<Constraint>& constraints() { return constraints_; }  // Each once.

 private:
  ConstraintScope* const outer_;
  const bool nested_;
  std::vector<Constraint> constraints_;
  llvm::DenseMap<std::tuple<int, Dim, Dim>, bool> seen_;
  llvm::DenseMap<uint32_t, int64_t> least_;  // By symbol id.
};

}  // namespace oarlock
