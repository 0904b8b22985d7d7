// Saves the passes over memory that come after a batch_norm in training, and before its gradient:
//
//   relu(batch_norm(x) + residual)          -> batch_norm_relu
//   batch_norm_grad(relu_grad(y, a + b))    -> batch_norm_relu_gradients
//
// Inference folds the op into a convolution instead.
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

// The op of that type which gives the value, if nothing else reads that.
Op* OnlyFrom(const Value* value, std::string_view type) {
  return value && value->HasOneUse() && value->op() && value->op()->Is(type) ? value->op()
                                                                             : nullptr;
}

bool IsLike(const Value* value, const Value& other) {
  return value && value->type().dense() && value->type().ranked() && other.type().ranked() &&
         value->type().dtype() == DType::kF32 && other.type().dtype() == DType::kF32 &&
         MustEqual(value->type().dims(), other.type().dims());
}

// Replaces the results of `plain`, and `joined` by the fused op's result in `slot`.
bool Replace(Op& plain, OpSpec spec, Value* joined, std::string_view slot, Rewriter& rewriter) {
  if (joined) spec.Out(slot);
  const Op& fused = rewriter.Create(plain, std::move(spec));
  std::vector<Value*> old_values;
  std::vector<Value*> new_values;
  for (Value& result : plain.results()) {
    const std::string_view own = plain.SlotOf(result).name.str();
    if (own == slot || !result.HasUses()) continue;
    old_values.push_back(&result);
    new_values.push_back(fused.Output(own));
  }
  if (joined) {
    old_values.push_back(joined);
    new_values.push_back(fused.Output(slot));
  }
  return rewriter.Replace(old_values, new_values);
}

bool FuseForward(const Op& relu, Rewriter& rewriter) {
  const Value* normal = relu.Input("X");
  Value* residual = nullptr;
  if (const Op* sum = OnlyFrom(normal, "elementwise_add")) {
    // The fused op stands where batch_norm does, so the residual must come before that.
    Value* x = sum->Input("X");
    Value* y = sum->Input("Y");
    if (!IsLike(x, *y)) return false;
    const bool y_is_later = y->op() && (!x->op() || x->op()->IsBefore(*y->op()));
    normal = y_is_later ? y : x;
    residual = y_is_later ? x : y;
  }
  Op* norm = OnlyFrom(normal, "batch_norm");
  if (!norm || norm->Output("Y") != normal || !IsLike(normal, *relu.Output("Out")) ||
      (residual && residual->op() == norm))
    return false;
  OpSpec spec(*norm);
  spec.type = "batch_norm_relu";
  if (residual) spec.In("Residual", residual);
  return Replace(*norm, std::move(spec), relu.Output("Out"), "Y", rewriter);
}

bool FuseBackward(Op& gradient, Rewriter& rewriter) {
  Value* gated = gradient.Input("Y@GRAD");
  const Op* gate = gated ? gated->op() : nullptr;
  if (!gate || !gate->Is("relu_grad") || !IsLike(gate->Input("Out"), *gated) ||
      !IsLike(gate->Input("Out@GRAD"), *gated))
    return false;
  OpSpec spec(gradient);
  spec.type = "batch_norm_relu_gradients";
  spec.In("Y", gate->Input("Out")).In("Y@GRAD", gate->Input("Out@GRAD"));
  const Op* sum = OnlyFrom(gate->Input("Out@GRAD"), "sum");
  // In a program with branches, an operand of `sum` may never have been written.
  if (sum && sum->operands().size() == 2 && rewriter.graph().blocks().size() == 1 &&
      IsLike(sum->Input("X", 0), *gated) && IsLike(sum->Input("X", 1), *gated))
    spec.In("Y@GRAD", sum->Input("X", 0)).In("Addend", sum->Input("X", 1));
  return Replace(gradient, std::move(spec), gated->HasOneUse() ? nullptr : gated, "Gated",
                 rewriter);
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-batch-norm", "Joins batch_norm with a residual and relu, in both directions")
      .KeepsGradients()
      .DefaultGoal(Goal::kRun)
      .SharesName()
      .Run([](PassContext& context) {
        Rewriter& rewriter = context.rewriter();
        for (Op* op : EditableOps(context.graph())) {
          // A gradient region is tied to its forward one by names.
          if (op->erased() || op->block().owner() || !op->HasUsedResults()) continue;
          if (op->Is("relu")) {
            rewriter.Apply("forward", *op, [&] { return FuseForward(*op, rewriter); });
          } else if (op->Is("batch_norm_grad")) {
            rewriter.Apply("backward", *op, [&] { return FuseBackward(*op, rewriter); });
          }
        }
        return absl::OkStatus();
      });
}

}  // namespace oarlock::tuning
