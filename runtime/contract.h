#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/dims/constraints.h"
#include "ir/graph.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

// The inputs that one optimised program serves: their types, and the constraints on what is open.
class InputContract {
 public:
  // The widest for inputs like `given`, which has a type for each of ProgramInputs. A dimension is
  // open if it is declared so, or is not as declared, unless the rank of some value depends on it.
  InputContract(const Graph& graph, std::span<const Type> given);
  // For these very types.
  explicit InputContract(std::span<const Type> given) : types_(given.begin(), given.end()) {}

  const std::vector<Type>& types() const { return types_; }
  bool Covers(std::span<const Tensor* const> given) const;
  // For types that it covers. The error names the inputs, the op and the constraint.
  absl::Status Check(std::span<const Type> given) const;
  absl::Status Check(std::span<const Tensor* const> given) const;

 private:
  absl::Status Check(std::span<const Dims* const> shapes) const;
  int64_t Infer(std::span<const Type> types);

  std::vector<Type> types_;
  std::unique_ptr<Graph> graph_;  // Null if nothing is open. The constraints point at its ops.
  std::vector<Value*> inputs_;
  std::vector<Type> named_;
  std::vector<Constraint> constraints_;
};

// Refuses a shape that the input's declaration rules out, and two sizes for one named dimension.
absl::Status CheckDeclared(std::span<Value* const> inputs, std::span<const Type> given);

}  // namespace oarlock
