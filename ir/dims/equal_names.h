#pragma once

#include <span>

#include "ir/dims/constraints.h"

namespace oarlock {

// The names of input dimensions that a program requires to be equal. Its types use only one of
// each such group, so that they show the equality.
class EqualNames {
 public:
  // A name that the user chose is preferred, and then the one that comes first in `inputs`.
  explicit EqualNames(std::span<const Type> inputs);

  // Takes the constraint in if it says that two names are equal, as past+n == other+n does.
  void Learn(const Constraint& constraint);
  const std::vector<Constraint>& constraints() const { return constraints_; }  // Those taken in.

  Type Apply(Type type);

 private:
  DimExpr Apply(DimExpr expr);

  llvm::DenseMap<uint32_t, std::pair<bool, size_t>> order_;  // By symbol id, as the two below.
  llvm::DenseMap<uint32_t, Dim> replacements_;
  llvm::DenseMap<uint32_t, Dim> applied_;
  std::vector<Constraint> constraints_;
};

}  // namespace oarlock
