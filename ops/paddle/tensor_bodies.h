// Pieces of the bodies of ops that make, move and pick elements.
#pragma once

#include "ops/paddle/tensor_rules.h"
#include "ops/prim/prim.h"

namespace oarlock::tensor_ops {

// An op's result from its main operand.
using TermRule = Term (*)(const OpTerms& op, Term x);

// The body that gives that result, and XShape.
BodyRule Applying(TermRule rule, std::string_view input = "X", std::string_view output = "Out");

// The gradients of operands of these shapes, for a function that only moves and adds their
// elements, and whose gradient therefore needs none of them.
Terms LinearGradients(Term dy, const std::vector<Shape>& shapes,
                      llvm::function_ref<Term(const Terms&)> function);
// The body of the gradient op of such a rule. The operand's shape is that in XShape, that of INPUT,
// or else that of the result.
BodyRule LinearGradient(TermRule rule, std::string_view input = "X",
                        std::string_view output = "Out");
// Gives an op such a rule as its body, and defines TYPE_grad with these inputs and OUTPUT@GRAD.
Schema& DefineLinear(Schema& forward, TermRule rule, std::string_view gradient_inputs,
                     std::string_view input = "X", std::string_view output = "Out");

// An integer attribute that an operand may override.
Size SizeFrom(const OpTerms& op, std::string_view attr, std::string_view tensor = "");
// The same where it must be known.
int64_t KnownInt(const OpView& op, std::string_view attr, std::string_view tensor = "");

// Without the leading axes of length 1 that it has beyond `rank`.
Term AtMostRank(Term x, int rank);

// Like Scatter, but by one of Paddle's names: assign, add, mul, mean, amax or amin. Unless
// `include_self`, an element that is picked does not count in its own result.
Term Reduced(Term x, const Terms& indices, Term updates, std::string_view how, bool include_self);

}  // namespace oarlock::tensor_ops
