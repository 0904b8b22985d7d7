// What an op computes for static types, as nodes that a back end has loops for. Moving elements
// around makes no node: it only changes the selection through which a tensor is read.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/body.h"
#include "kernels/formulas/fold.h"
#include "kernels/kernel.h"
#include "ops/prim/selection.h"

namespace oarlock::codegen {

using tensor_ops::Selection;

// Some elements of a node's tensor, as a tensor of `type`.
struct Ref {
  int node = -1;  // Negative if the elements are not there, or are not read.
  Type type;
  Selection at;
  const Tensor* known = nullptr;  // The elements, if they are known beforehand.

  // Its dimensions, with 1 along those where it repeats itself.
  Dims Distinct() const;
  bool IsRun() const { return at.RunOffset(type.dtype()).has_value(); }
};

struct Node {
  enum Kind : uint8_t {
    kOperand,     // Of the op, at `position`.
    kTable,       // `elements()`. One that has a `number` needs no memory in a chain.
    kFormula,     // Of `inputs`, element by element.
    kReduce,      // Of `inputs[0]`. The type keeps the folded axes, with length 1.
    kCopy,        // Of each input to its place in `targets`, in their order.
    kCall,        // Of the kernel of `op`. It has no tensor; the nodes after it are its results.
    kCallResult,  // At `position` among the results of the last kCall before it.
    kNoZeros,     // Fails the run unless `inputs[0]`, a count of divisors that are 0, is 0.
  };

  Kind kind;
  Type type;
  std::vector<Ref> inputs;  // A formula or a reduction reads broadcast runs, and a call runs.
  int position = -1;
  bool constant = false;  // As in Operand.
  std::function<Tensor()> elements;
  std::optional<double> number;
  std::string formula;                  // Empty if the value stays as it is.
  DType computes_in = DType::kUnknown;  // That of a chain; unknown if any will do.
  elementwise::Fold fold = elementwise::Fold::kSum;
  std::vector<Selection> targets;
  const Op* op = nullptr;
};

// Shows an op the refs that it reads.
class RefFacts : public OpFacts {
 public:
  explicit RefFacts(const std::vector<Ref>& operands) : operands_(operands) {}

  Type OperandType(const Op&, int operand) const override { return operands_[operand].type; }
  Type ResultType(const Op&, int result) const override { return results[result]; }
  const Tensor* Data(const Op&, int operand) const override { return operands_[operand].known; }

  std::vector<Type> results;

 private:
  const std::vector<Ref>& operands_;
};

// Its methods raise Unsupported for element types that chains lack.
class Dataflow {
 public:
  Ref Add(Node node);  // Gives all of its tensor.
  Ref Table(const Tensor& elements);
  Ref Filled(Type type, double number);
  Ref Formula(std::string name, Type type, DType computes_in, std::vector<Ref> inputs);
  Ref Reduce(const Ref& x, const Dims& kept, elementwise::Fold fold);
  Ref Convert(const Ref& x, DType dtype);
  Ref Reshape(const Ref& x, const Dims& dims);
  Ref Copy(const Ref& x);  // Into a tensor of its own.

  std::vector<Node> nodes;                   // Each after its inputs.
  std::vector<Expansion> bodies;             // They hold the ops of calls, and known elements.
  std::vector<int> operands;                 // The node of each of the op's, or -1.
  std::vector<std::pair<int, int>> results;  // A position, and a node that gives no other result.

 private:
  Ref ForChain(const Ref& x);
};

Ref Selected(const Ref& x, Selection at);
Ref Broadcast(const Ref& x, const Dims& dims);  // By NumPy's rule.

// What a chain computes elements of this type in: f32, f64 or i64, or unknown for bools, which any
// chain holds as 0 and 1. Nothing if none does.
std::optional<DType> ChainTypeOf(DType dtype);

// Opens the op's body or region down to primitives and to ops that the device has a kernel for.
// Raises Unsupported if a size depends on data.
Dataflow Lower(const KernelSetup& setup);

// The primitives that need no call, for most element types.
std::vector<std::string> LoweredPrimitives();
// Nothing for any other op. `operands` are by position.
std::optional<Ref> LowerPrimitive(Dataflow& flow, const OpView& op,
                                  const std::vector<Ref>& operands);

}  // namespace oarlock::codegen
