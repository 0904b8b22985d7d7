// Rewrites gradient ops as the plain computations that they are. They then no longer ask the
// forward part for shapes, so that it can be fused as in inference.
//
//   the gradient of x + y for an x of the same shape  -> the gradient itself
//   transpose2_grad, reshape2_grad                    -> transpose2, reshape2
//   the gradients of x w, and of a bias added to that -> fc_gradients
//   softmax_grad of cross_entropy's gradient          -> softmax_with_cross_entropy_grad
#include <algorithm>

#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

Value* UsedResult(const Op& op, std::string_view slot) {
  Value* result = op.Output(slot);
  return result && result->HasUses() ? result : nullptr;
}

bool PassThrough(Op& op, Rewriter& rewriter, std::string_view slot) {
  Value* given = op.Input("Out@GRAD");
  Value* result = UsedResult(op, absl::StrCat(slot, "@GRAD"));
  return given && result && result->type().dense() && result->type().ranked() &&
         result->type().dtype() == given->type().dtype() &&
         MustEqual(result->type().dims(), given->type().dims()) &&
         rewriter.Replace(*result, *given);
}

// What is left of the op sums the gradient for one operand. The other has that gradient's shape.
bool ForgetOperand(Op& op, Rewriter& rewriter, std::string_view slot) {
  Value* given = op.Input("Out@GRAD");
  const Value* operand = op.Input(slot);
  const std::string result = absl::StrCat(slot, "@GRAD");
  if (!given || !operand || operand == given || operand->type() != given->type() ||
      !given->type().ranked() || !MustEqual(operand->type().dims(), given->type().dims()) ||
      UsedResult(op, result))
    return false;
  OpSpec spec(op);
  std::erase_if(spec.attrs, [](const Attr& attr) { return attr.name == "op_role_var"; });
  rewriter.Rebuild(op, spec.In(slot, given).Out(result, std::span<const OpSpec::Result>()));
  return true;
}

bool Untranspose(Op& op, Rewriter& rewriter) {
  const Dims order = op.attrs().Ints("axis");
  Dims inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    if (order[i] < 0 || order[i] >= std::ssize(order)) return false;
    inverse[order[i]] = i;
  }
  if (op.Input("Out@GRAD")->type().rank() != std::ssize(order)) return false;
  return rewriter.Replace(op,
                          OpSpec("transpose2").In("X", op.Input("Out@GRAD")).Attr("axis", inverse));
}

bool Unreshape(Op& op, Rewriter& rewriter) {
  Value* given = op.Input("Out@GRAD");
  const Type wanted = op.Output("X@GRAD")->type();
  Dims shape = wanted.dims();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] > 0) continue;
    if (axis >= given->type().rank() || !MustEqual(shape[axis], given->type().dim(axis)))
      return false;
    shape[axis] = 0;
  }
  return !shape.empty() &&
         rewriter.Replace(op, OpSpec("reshape2").In("X", given).Attr("shape", shape));
}

bool AddBiasGradient(Op& op, Rewriter& rewriter) {
  Value* given = op.Input("Out@GRAD");
  const Type type = given->type();
  if (op.Input("X")->type().rank() != type.rank() || type.rank() < 2 ||
      op.Input("Y")->type().rank() != 2 || op.attrs().Bool("trans_x") || op.attrs().Bool("trans_y"))
    return false;
  for (Use& use : given->uses()) {
    const Op& sum = use.user();
    Value* bias = sum.Is("elementwise_add_grad") ? UsedResult(sum, "Y@GRAD") : nullptr;
    if (!bias || sum.Input("Out@GRAD") != given || bias->type().rank() != 1 ||
        !MustEqual(bias->type().dim(0), type.dim(-1)) ||
        !llvm::is_contained({-1, type.rank() - 1}, sum.attrs().Int("axis")))
      continue;
    OpSpec spec("fc_gradients");
    spec.In("Input", op.Input("X")).In("W", op.Input("Y")).In("Grad", given).Out("BiasGrad");
    std::vector<Value*> old_values = {bias};
    for (const auto& [from, to] : {std::pair("X@GRAD", "InputGrad"), {"Y@GRAD", "WGrad"}}) {
      if (!UsedResult(op, from)) continue;
      old_values.push_back(op.Output(from));
      spec.Out(to);
    }
    const Op& fused = rewriter.Create(op, spec);
    std::vector<Value*> new_values;
    for (const char* slot : {"BiasGrad", "InputGrad", "WGrad"}) {
      if (std::ranges::count(spec.outputs, slot, &OpSpec::Output::name))
        new_values.push_back(fused.Output(slot));
    }
    return rewriter.Replace(old_values, new_values);
  }
  return false;
}

// The loss itself only picks a probability from each row, and so stays.
bool JoinLossGradient(Op& op, Rewriter& rewriter) {
  Value* probabilities = op.Input("Out");
  const Op* first = op.Input("Out@GRAD")->op();
  if (!first || !(first->Is("cross_entropy_grad") || first->Is("cross_entropy_grad2")))
    return false;
  const Op* loss = first->Is("cross_entropy_grad") ? first : first->Input("MatchX")->op();
  const Type type = probabilities->type();
  const int64_t axis = op.attrs().Int("axis");
  if (!loss || !(loss == first ? !first->attrs().Bool("soft_label") : loss->Is("cross_entropy2")) ||
      loss->Input("X") != probabilities || loss->Input("Label") != first->Input("Label") ||
      !probabilities->op() || !probabilities->op()->Is("softmax") ||
      probabilities->op()->attrs().Int("axis") != axis || type.dtype() != DType::kF32 ||
      type.rank() < 2 || (axis != -1 && axis != type.rank() - 1))
    return false;
  // It is equal only for what a softmax gives, so the rewrite has one of its own. cse merges that.
  Op& softmax = *probabilities->op();
  OpSpec copy(softmax);
  copy.Out("Out").Attr("op_role", static_cast<int>(RoleBits(softmax)));
  Value& again = *rewriter.Create(softmax, copy).Output("Out");
  OpSpec spec("softmax_with_cross_entropy_grad");
  spec.In("Label", first->Input("Label")).In("Softmax", &again);
  spec.In("Loss@GRAD", first->Input("Y@GRAD"));
  return rewriter.Replace(
      op, spec.Attr("ignore_index", static_cast<int>(first->attrs().Int("ignore_index"))));
}

void Rewrite(Op& op, Rewriter& rewriter, bool linear) {
  const auto apply = [&](std::string_view name, auto edit) {
    if (!op.erased()) rewriter.Apply(name, op, edit);
  };
  if (!op.Input("Out@GRAD") || !op.HasUsedResults()) return;
  if (op.Is("elementwise_add_grad")) {
    for (const char* slot : {"X", "Y"})
      apply("pass-through", [&] { return PassThrough(op, rewriter, slot); });
    for (const char* slot : {"X", "Y"})
      apply("forget-operand", [&] { return ForgetOperand(op, rewriter, slot); });
  } else if (op.Is("transpose2_grad")) {
    apply("transpose", [&] { return Untranspose(op, rewriter); });
  } else if (op.Is("reshape2_grad")) {
    apply("reshape", [&] { return Unreshape(op, rewriter); });
  } else if (op.Is("softmax_grad")) {
    apply("softmax-loss", [&] { return JoinLossGradient(op, rewriter); });
  } else if (linear && op.Is("matmul_v2_grad")) {
    apply("fc", [&] { return AddBiasGradient(op, rewriter); });
  }
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-gradients", "Simplifies gradient ops, and joins those of a linear layer")
      .KeepsGradients()
      .DefaultGoal(Goal::kRun)
      .SharesName()
      .Option("linear", true, "Whether to join a linear layer's gradients, as a GPU does")
      .Run([](PassContext& context) {
        const bool linear = context.options().Bool("linear");
        for (Op* op : EditableOps(context.graph())) {
          // A gradient region is tied to its forward one by names.
          if (!op->erased() && !op->block().owner()) Rewrite(*op, context.rewriter(), linear);
        }
        return absl::OkStatus();
      });
}

}  // namespace oarlock::tuning
