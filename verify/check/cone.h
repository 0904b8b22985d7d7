// The few ops around a rewrite that decide whether two values are equal.
#pragma once

#include <vector>

#include "ir/rewrite/rewriter.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "verify/check/noise.h"
#include "verify/check/samples.h"

namespace oarlock::check {

class Cone {
 public:
  using Tensors = llvm::DenseMap<const Value*, Tensor>;

  // With `deeper`, it also holds the op that makes `new_value`, though that is older than the
  // rewrite.
  Cone(Rewriter& rewriter, const Value& old_value, const Value& new_value, bool deeper);

  const Value& old_value() const { return old_; }
  const Value& new_value() const { return new_; }
  // Each after those that it reads, and those of the old value first.
  const std::vector<const Op*>& ops() const { return order_; }
  size_t old_op_count() const { return old_op_count_; }
  // What the ops read from outside: the constants, and the others.
  const Tensors& constants() const { return constants_; }
  const std::vector<const Value*>& leaves() const { return leaves_; }
  // The leaves whose elements only the old value reads.
  std::vector<const Value*> DroppedLeaves() const;
  // An op that the rewrite seems to see through, and that the cone cannot hold; or null.
  const Op* ClosedOp() const;
  // The value under which the maps here know an operand.
  const Value& Resolve(const Value& value) const;

  // `known` must hold the leaves, and gets all that is computed. With a shaker, results also move
  // by up to `underflow`.
  absl::StatusOr<Tensor> Evaluate(const Value& value, const Sample& sample, Tensors& known,
                                  Shaker* shaker = nullptr, double underflow = 0) const;

 private:
  bool MayEnter(const Value& value) const;
  void AddSources(const Value& value);
  bool Reach(const Value& value, int depth);
  void List(const Value& value);
  llvm::DenseSet<const Value*> DataSources(const Value& value) const;

  Rewriter& rewriter_;
  const Value& old_;
  const Value& new_;
  llvm::DenseSet<const Op*> ops_;
  std::vector<const Value*> sources_;           // What the new value is made from.
  llvm::DenseSet<const Value*> new_constants_;  // Those that the new ops read.
  llvm::DenseMap<const Value*, bool> reaches_;
  std::vector<const Op*> order_;
  size_t old_op_count_ = 0;
  Tensors constants_;
  std::vector<const Value*> leaves_;
};

}  // namespace oarlock::check
