// The few ops around a rewrite that decide whether two values are equal.
#pragma once

#include <vector>

#include "ir/rewrite/rewriter.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace oarlock {

class Cone {
 public:
  using Tensors = llvm::DenseMap<const Value*, Tensor>;

  // With `deeper`, it also holds the op that makes `new_value`, though that is older than the
  // rewrite.
  Cone(Rewriter& rewriter, const Value& old_value, const Value& new_value, bool deeper);

  // What `value` is computed from, other than constants. With `data_only`, not those of which
  // only the type is read.
  std::vector<const Value*> FreeLeaves(const Value& value, bool data_only = false) const;
  // `known` must hold the free leaves, and gets all that is computed.
  absl::StatusOr<Tensor> Evaluate(const Value& value, Tensors& known) const;

 private:
  const Value& Resolve(const Value& value) const;
  bool MayEnter(const Value& value) const;
  void AddSources(const Value& value);
  bool Reach(const Value& value, int depth);
  void AddShapeArithmetic(const Value& value, int depth);

  Rewriter& rewriter_;
  llvm::DenseSet<const Op*> ops_;
  std::vector<const Value*> sources_;  // What the new value is made from.
  llvm::DenseMap<const Value*, bool> reaches_;
};

}  // namespace oarlock
