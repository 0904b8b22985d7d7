// Proves two values equal: the same sizes, and the same elements over the reals, wherever the old
// one can be computed.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/dims/constraints.h"
#include "ir/graph.h"
#include "llvm/ADT/DenseMap.h"

namespace oarlock::prove {

class Sizes;

struct Claim {
  const Value* old_value;
  const Value* new_value;
  // Each after those that it reads. What they read besides, and `constants` lacks, may be anything.
  std::vector<const Op*> ops;
  size_t old_op_count;  // The first so many give the old value.
  llvm::DenseMap<const Value*, Tensor> constants = llvm::DenseMap<const Value*, Tensor>();
  // Gives the value under which the rest of the claim knows an operand.
  std::function<const Value&(const Value&)> resolve = [](const Value& value) -> const Value& {
    return value;
  };
  // What the shape rules of the old ops, and of the new ones, demand.
  std::vector<Constraint> old_constraints;
  std::vector<Constraint> new_constraints;
};

using Lengths = llvm::DenseMap<Dim, int64_t>;  // By symbol.

struct Proof {
  bool proved = false;
  std::string reason;             // Why it is not proved.
  std::vector<Lengths> suspects;  // Sizes at which the two may differ.
};

// It remembers what it has found of sizes, which the claims of one rule mostly share.
class Prover {
 public:
  Prover();
  ~Prover();

  Proof Prove(const Claim& claim);
  // Some small sizes that the old ops take.
  std::vector<Lengths> Suggest(const Claim& claim);

 private:
  std::unique_ptr<Sizes> sizes_;
};

}  // namespace oarlock::prove
