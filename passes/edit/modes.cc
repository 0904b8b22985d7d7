// to-inference and to-training. Some ops have a test mode, such as dropout and batch_norm, into
// which the first puts them, having pruned the program to outputs of its forward part.
#include <algorithm>

#include "ir/program.h"
#include "ir/rewrite/complete.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/edit/cut.h"

namespace oarlock {
namespace {

// By value id: whether it comes from gradients or updates.
std::vector<bool> TrainingValues(const Graph& graph) {
  std::vector<bool> training(graph.value_id_bound());
  const auto marked = [&](const Use& use) { return use.get() && training[use.get()->id()]; };
  for (const Op& op : graph.top().ops()) {
    if (!IsTrainingOp(op) && std::ranges::none_of(op.operands(), marked)) continue;
    for (const Value& result : op.results()) training[result.id()] = true;
  }
  return training;
}

absl::StatusOr<std::vector<Value*>> ForwardOutputs(const Graph& graph,
                                                   std::span<const std::string> names) {
  const std::vector<bool> training = TrainingValues(graph);
  OARLOCK_ASSIGN_OR_RETURN(std::vector<Value*> outputs, LastValues(graph, names));
  for (const Value* output : outputs) {
    OARLOCK_REQUIRE(!training[output->id()], output->name(), " depends on a gradient or an update");
  }
  if (!names.empty()) return outputs;
  outputs = ProgramOutputs(graph);
  std::erase_if(outputs, [&](const Value* output) {
    return training[output->id()] || (output->op() && (RoleBits(*output->op()) & kScheduleRole));
  });
  return outputs;
}

void SetMode(Builder& builder, Op& op, bool test) {
  AttrList attrs = op.stored_attrs();
  const Attr mode = {"is_test", AttrValue(test).As(op.attrs().Find("is_test")->kind)};
  if (!op.attrs().HasAttr("is_test")) attrs.push_back(mode);
  std::ranges::replace_if(attrs, [&](const Attr& attr) { return attr.name == mode.name; }, mode);
  builder.SetAttrs(op, attrs);
}

// Those that have a mode, and are not in this one.
std::vector<Op*> OpsToSwitch(const Graph& graph, bool test) {
  std::vector<Op*> ops;
  Walk(graph.top(), [&](Op& op) {
    // For a loop, is_test only says how Paddle keeps scopes.
    const AttrValue* mode = op.regions().empty() ? op.attrs().Find("is_test") : nullptr;
    if (mode && mode->ConvertsTo(AttrKind::kBool) && mode->As(AttrKind::kBool) != AttrValue(test))
      ops.push_back(&op);
  });
  return ops;
}

// Readers of a result that the op now leaves alone, as the running mean, get what it was before.
absl::Status SwitchToTestMode(Builder& builder, Op& op) {
  SetMode(builder, op, /*test=*/true);
  for (Value& result : op.results()) {
    if (op.Writes(result) || !result.HasUses()) continue;
    const auto before = std::ranges::find_if(op.operands(), [&](const Use& use) {
      return use.get() && use.get()->home() == result.home();
    });
    if (before != op.operands().end()) builder.ReplaceAllUses(result, *before->get());
    const bool only_state = std::ranges::all_of(result.uses(), [](const Use& use) {
      return use.user().Is(kYield) && !use.user().block().owner();
    });
    OARLOCK_REQUIRE(only_state, Describe(op), " does not write ", result.name(),
                    " in test mode, but that is read");
  }
  return absl::OkStatus();
}

absl::Status ToInference(PassContext& context) {
  Graph& graph = context.graph();
  OARLOCK_ASSIGN_OR_RETURN(const auto outputs,
                           ForwardOutputs(graph, context.options().Strings("outputs")));
  OARLOCK_RETURN_IF_ERROR(Cut(context, {}, outputs));
  for (Op* op : OpsToSwitch(graph, /*test=*/true))
    OARLOCK_RETURN_IF_ERROR(SwitchToTestMode(context.rewriter().Edit(), *op));
  YieldState(context.rewriter(), {});
  return InferTypes(graph).status();
}

// An op that now writes a variable, as batch_norm its running mean, is what later readers see.
absl::Status SwitchToTraining(Rewriter& rewriter, Op& op) {
  SetMode(rewriter.Edit(), op, /*test=*/false);
  if (!op.schema()) return absl::OkStatus();
  OpSpec spec(op);
  for (const SlotPair& pair : op.schema()->tied) {
    if (const Value* state = op.Input(pair.input.str()))
      spec.Out(pair.output, state->home(), state->type());
  }
  AddResults(spec, *op.schema());
  MakeDifferentiable(op, spec);
  if (op.Is("batch_norm") && !op.Output("ReserveSpace")) spec.Out("ReserveSpace");
  Op& made = rewriter.Rebuild(op, std::move(spec));
  for (const SlotPair& pair : made.schema()->tied) {
    Value* before = made.Input(pair.input.str());
    Value* after = made.Output(pair.output.str());
    if (!before || !made.Writes(*after)) continue;
    OARLOCK_REQUIRE(!made.block().owner(), Describe(made), " would update ", before->name(),
                    " within a loop or a branch");
    for (Use* use : llvm::to_vector(llvm::make_pointer_range(before->uses()))) {
      if (made.IsBefore(use->user())) rewriter.SetOperand(*use, after);
    }
  }
  return absl::OkStatus();
}

absl::Status ToTraining(PassContext& context) {
  Graph& graph = context.graph();
  OARLOCK_REQUIRE(!HasBackwardPart(graph), "the program has a backward part already");
  if (graph.info().jit_info) OARLOCK_RETURN_IF_ERROR(RunCleanup(context, "restore-flags"));
  for (Op* op : OpsToSwitch(graph, /*test=*/false))
    OARLOCK_RETURN_IF_ERROR(SwitchToTraining(context.rewriter(), *op));
  YieldState(context.rewriter(), YieldedOutputs(graph));
  return InferTypes(graph).status();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("to-inference", "Drops gradients and updates, and puts ops in test mode")
      .DropsGradients()
      .Option("outputs", AttrKind::kStrings, "Values to fetch (default: the forward outputs)")
      .IsEdit()
      .Run(ToInference);
  DefinePass("to-training", "Takes ops out of test mode, and restores the flags of an export")
      .DropsGradients()
      .SharesName()
      .ChangesFlags()
      .IsEdit()
      .Run(ToTraining);
}

}  // namespace oarlock
