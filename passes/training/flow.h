// Where gradients flow: through the floats on a way from a wanted value to a loss, on which no
// variable stops them.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "llvm/ADT/DenseSet.h"

namespace oarlock {

class Flow {
 public:
  // A wanted value gets its gradient whatever its flag says.
  Flow(std::span<Value* const> losses, std::span<Value* const> wanted);

  bool Has(const Value* value) const { return values_.contains(value); }
  bool Passes(const Op& op) const;  // Through any of its results.
  // For values and ops that have been built since.
  void Insert(const Value& value) { values_.insert(&value); }
  void Extend(const Op& op);

  // The wanted values that the op's results are computed from.
  std::vector<const Value*> WantedBehind(const Op& op) const;
  // The value nearest to a loss that stops gradients; null if there is none.
  const Value* first_stop() const { return first_stop_; }

 private:
  llvm::DenseSet<const Value*> wanted_;
  llvm::DenseSet<const Value*> values_;
  const Value* first_stop_ = nullptr;
};

// A loop or a branch of the forward kind.
bool IsControlFlow(const Op& op);

}  // namespace oarlock
