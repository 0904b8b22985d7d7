#include "verify/precision/loss_scaling.h"

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/edit/cut.h"
#include "passes/edit/updates.h"
#include "passes/training/request.h"
#include "support/raise.h"

namespace oarlock::precision {
namespace {

OpSpec WithRole(std::string_view type, int64_t role) {
  OpSpec spec(type);
  spec.Attr("op_role", static_cast<int>(role)).Attr("op_namescope", "/loss_scaling/");
  return spec;
}

Value& NewState(Graph& graph, std::string_view name, DType dtype, double value) {
  return AddWeight(graph, name, Tensor::FromDoubles(dtype, Dims{1}, {&value, 1}),
                   {Flag::kTrue, Flag::kFalse, Flag::kTrue});
}

// The new seed reads the scaled loss, which would otherwise count as an output of the file.
void ScaleSeeds(Rewriter& rewriter, Op& request, Value& scale) {
  for (const auto [loss, seed] : llvm::zip(request.Inputs("Loss"), request.Inputs("Seed"))) {
    const Type type = loss.get()->type();
    const auto add = [&](OpSpec spec, std::string_view name) {
      Variable& home =
          rewriter.Edit().AddFreshVariable(request.block(), name, {WithoutSymbols(type)});
      return MainResult(rewriter.Create(request, spec.Out("Out", &home, type)));
    };
    Value* scaled =
        add(WithRole("scale", 0).In("X", loss.get()).In("ScaleTensor", &scale), "scaled_loss");
    OpSpec fill = WithRole("fill_any_like", kBackwardRole | kLossRole);
    fill.In("X", scaled).Attr("value", seed.get()->op()->attrs().Float("value"));
    rewriter.SetOperand(seed, add(fill, GradientName(scaled->name())));
    rewriter.SetOperand(loss, scaled);
  }
}

// The op writes the gradients anew under their names, and their other readers get those.
Op& Overwrite(Rewriter& rewriter, Op& before, OpSpec spec, std::vector<Value*>& gradients) {
  std::vector<OpSpec::Result> results;
  for (const Value* gradient : gradients) results.push_back({gradient->home(), gradient->type()});
  Op& op = rewriter.Insert(before, spec.In("X", gradients).Out("Out", results));
  for (auto [gradient, result] : llvm::zip_equal(gradients, op.Outputs("Out"))) {
    for (Use* use : llvm::to_vector(llvm::make_pointer_range(gradient->uses()))) {
      if (&use->user() != &op) rewriter.SetOperand(*use, &result);
    }
    gradient = &result;
  }
  return op;
}

}  // namespace

void ScaleLoss(Rewriter& rewriter, double initial_scale) {
  Graph& graph = rewriter.graph();
  std::vector<Op*> requests;
  for (Op& op : graph.top().ops()) {
    if (op.Is("check_finite_and_unscale")) return;
    if (IsRequest(op)) requests.push_back(&op);
  }
  Require(requests.size() == 1,
          "f16 needs a scaled loss, which takes one backward part; bf16 does not");
  Op& request = *requests[0];
  std::vector<Value*> gradients;
  for (Value& result : request.results()) {
    Require(result.type().dense(), "f16 needs a scaled loss, and the sparse gradient ",
            result.name(), " cannot be scaled back; bf16 needs none");
    gradients.push_back(&result);
  }
  Value& scale = NewState(graph, "loss_scaling", DType::kF32, initial_scale);
  ScaleSeeds(rewriter, request, scale);

  const Type flag(DType::kBool, {1});
  Variable& overflow = rewriter.Edit().AddFreshVariable(graph.top(), "found_infinite", {flag});
  Op& next = *request.next();
  OpSpec check = WithRole("check_finite_and_unscale", kOptimizerRole);
  check.In("Scale", &scale).Out("FoundInfinite", &overflow, flag);
  Value* found = Overwrite(rewriter, next, check, gradients).Output("FoundInfinite");

  OpSpec update = WithRole("update_loss_scaling", kOptimizerRole);
  update.In("FoundInfinite", found).Attr("incr_every_n_steps", 1000).Attr("incr_ratio", 2.0);
  update.Attr("decr_every_n_nan_or_inf", 1).Attr("decr_ratio", 0.5).Attr("stop_update", false);
  const auto tie = [&](std::string_view input, std::string_view output, Value& state) {
    update.In(input, &state).Out(output, state.home(), state.type());
  };
  tie("PrevLossScaling", "LossScaling", scale);
  tie("InGoodSteps", "OutGoodSteps", NewState(graph, "num_good_steps", DType::kI32, 0));
  tie("InBadSteps", "OutBadSteps", NewState(graph, "num_bad_steps", DType::kI32, 0));
  Overwrite(rewriter, next, update, gradients);

  for (Op* op : EditableOps(graph)) {
    if (op->schema() && op->schema()->FindInput("SkipUpdate") && !op->Input("SkipUpdate") &&
        &op->block() == &graph.top() && request.IsBefore(*op))
      rewriter.Rebuild(*op, OpSpec(*op).In("SkipUpdate", found));
  }
  std::vector<Value*> outputs;
  for (const Use& use : graph.top().yield().Inputs(kOutputsSlot)) outputs.push_back(use.get());
  YieldState(rewriter, outputs);
}

}  // namespace oarlock::precision
