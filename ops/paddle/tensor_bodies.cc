#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {

BodyRule Applying(TermRule rule, std::string_view input, std::string_view output) {
  return [rule, input = Symbol(input), output = Symbol(output)](BodyContext& op) {
    const Term x = op.In(input.str());
    op.Set(output.str(), rule(op, x));
    if (op.HasOutput("XShape")) op.Set("XShape", Full(op, 0, x.dtype(), Joined({{0}, ShapeOf(x)})));
  };
}

Terms LinearGradients(Term dy, const std::vector<Shape>& shapes,
                      llvm::function_ref<Term(const Terms&)> function) {
  // Pullback passes over integers.
  const DType dtype = ElementsOf(dy.dtype()) & kInexact ? dy.dtype() : DType::kF64;
  Terms operands;
  // The emitter shares equal ops, so each stand-in differs from the others and from any constant.
  for (const Shape& shape : shapes)
    operands.push_back(StopGradient(Full(dy.emitter(), operands.size(), dtype, shape)));
  Terms gradients = Pullback({function(operands)}, {Convert(dy, dtype)}, operands);
  for (size_t i = 0; i < shapes.size(); ++i)
    gradients[i] = Convert(Reshape(gradients[i], shapes[i]), dy.dtype());
  return gradients;
}

BodyRule LinearGradient(TermRule rule, std::string_view input, std::string_view output) {
  return [rule, input = std::string(input), output = std::string(output)](BodyContext& op) {
    const Term dy = op.In(output + "@GRAD");
    const Shape shape = op.Has("XShape") ? ShapeOf(op.In("XShape"), 1, op.In("XShape").rank())
                                         : ShapeOf(op.Has(input) ? op.In(input) : dy);
    op.Set(input + "@GRAD",
           LinearGradients(dy, {shape}, [&](const Terms& x) { return rule(op, x[0]); })[0]);
  };
}

Schema& DefineLinear(Schema& forward, TermRule rule, std::string_view gradient_inputs,
                     std::string_view input, std::string_view output) {
  forward.Body(Applying(rule, input, output)).Differentiable();
  Schema& gradient = DefineWithAttrsOf(absl::StrCat(forward.type, "_grad"), forward.type.str())
                         .In(absl::StrCat(gradient_inputs, " ", output, "@GRAD"))
                         .Out(absl::StrCat(input, "@GRAD"))
                         .Body(LinearGradient(rule, input, output));
  return gradient.FindInput(input) ? gradient.ShapeOnly(input) : gradient;
}

Size SizeFrom(const OpTerms& op, std::string_view attr, std::string_view tensor) {
  if (const std::optional<int64_t> known = op.IntFrom(attr, tensor)) return *known;
  return Size(Pick(Flatten(op.In(op.Has(tensor) ? tensor : attr)), 0, 0));
}

int64_t KnownInt(const OpView& op, std::string_view attr, std::string_view tensor) {
  const std::optional<int64_t> known = op.IntFrom(attr, tensor);
  if (!known) Raise(Undecided("its ", attr, " is computed as the program runs"));
  return *known;
}

Term AtMostRank(Term x, int rank) {
  return x.rank() > rank ? ReshapeAxes(x, 0, x.rank() - rank, {}) : x;
}

Term Reduced(Term x, const Terms& indices, Term updates, std::string_view how, bool include_self) {
  if (how == "assign") return Scatter(x, indices, updates, Combine::kSet);
  const auto fold = [&](Term into, const Arg& terms, Combine combine, const Arg& neutral) {
    if (!include_self) into = Scatter(into, indices, neutral, Combine::kSet);
    return Scatter(into, indices, terms, combine);
  };
  if (how == "add") return fold(x, updates, Combine::kAdd, 0);
  if (how == "mul" || how == "multiply") return fold(x, updates, Combine::kMul, 1);
  if (how == "mean") {
    const Term counts = fold(Full(x.emitter(), 1, DType::kI32, ShapeOf(x)), 1, Combine::kAdd, 0);
    return fold(x, updates, Combine::kAdd, 0) / Convert(counts, x.dtype());
  }
  Require(how == "amax" || how == "amin", "the reduction '", how, "' is unknown");
  // Integers have no infinity, but one of the updates does as well where no gradient is shared.
  const Arg neutral = IsFloat(x.dtype()) ? Arg(how == "amax" ? -kInf : kInf) : Arg(updates);
  return fold(x, updates, how == "amax" ? Combine::kMax : Combine::kMin, neutral);
}

}  // namespace oarlock::tensor_ops
