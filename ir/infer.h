// Type inference: runs the shape rules over a graph.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "ir/op_view.h"

namespace oarlock {

// Computes an op's results from its operands, both by position; absent ones are false. An operand
// whose data the op does not read may be false too, if its type in the graph is static.
using Evaluator =
    std::function<absl::StatusOr<std::vector<Tensor>>(const Op&, std::span<const Tensor>)>;

// Inference follows the elements of tensors up to this size, which covers shape arithmetic.
inline constexpr int64_t kMaxKnownElements = 64;

// The small values whose elements are known, wholly or in part, before the program runs.
class KnownValues : public OpFacts {
 public:
  KnownValues();
  KnownValues(KnownValues&&) noexcept;
  KnownValues& operator=(KnownValues&&) noexcept;
  ~KnownValues() override;

  const Tensor* Data(const Value& value) const;
  const Dims* Contents(const Value& value) const;  // Of an integer tensor; may hold symbols.
  void Set(const Value& value, Tensor data, Dims contents);

  const Tensor* Data(const Op& op, int operand) const override;
  const Dims* Contents(const Op& op, int operand) const override;

 private:
  struct Table;
  std::unique_ptr<Table> table_;
};

struct InferOptions {
  // Without one, only the shape rules' own SetContents follows elements.
  Evaluator evaluate;
  // For running one step. A failed rule is an error, and no declared shape is believed but those
  // of inputs. Otherwise an op without a rule keeps the types that its results have, unless the
  // rank of an operand is unknown.
  bool strict = false;
  // With `strict`: the types also hold in later steps, whose state may have grown.
  bool any_step = false;
  // Gets what the ops of the top block require of the inputs' dimensions.
  std::vector<Constraint>* constraints = nullptr;
  // Hears how the shape rule of each op ends. Of several calls for one op the last counts.
  std::function<void(const Op&, const absl::Status&)> on_op;
};

// Sets the type of every value from those of the inputs and of the persistables (their weights',
// if they have any). Each open dimension becomes a symbol. The types hold in every run that does
// not fail, so they rely on the constraints.
absl::StatusOr<KnownValues> InferTypes(Graph& graph, const InferOptions& options = {});

// Checks an op without regions against its schema and runs its shape rule. `results` gets a type
// per result, false where the rule gives none or cannot run because an operand's type is unknown.
absl::Status ApplyShapeRule(const Op& op, const OpFacts& facts, std::vector<Type>& results,
                            Dims& contents);

// The weight, if the value is a persistable that has one and that no op writes; otherwise null.
// In a region it looks through captures.
const Tensor* ConstantWeight(const Value& value);

}  // namespace oarlock
