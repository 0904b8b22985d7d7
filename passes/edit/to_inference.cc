// Turns a training program into one that only predicts: prunes it to outputs of its forward part,
// and puts the ops that have a test mode, such as dropout and batch_norm, into it.
#include <algorithm>

#include "ir/program.h"
#include "ir/schema.h"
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

// Readers of a result that the op now leaves alone, as the running mean, get what it was before.
absl::Status SwitchToTestMode(Builder& builder, Op& op) {
  AttrList attrs = op.stored_attrs();
  const AttrValue* mode = op.attrs().Find("is_test");
  const Attr test = {"is_test", AttrValue(true).As(mode->kind)};
  if (!op.attrs().HasAttr("is_test")) attrs.push_back(test);
  std::ranges::replace_if(attrs, [&](const Attr& attr) { return attr.name == test.name; }, test);
  builder.SetAttrs(op, attrs);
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
  for (const Block* block : graph.blocks()) {
    for (Op& op : block->ops()) {
      // For a loop, is_test only says how Paddle keeps scopes.
      const AttrValue* mode = op.regions().empty() ? op.attrs().Find("is_test") : nullptr;
      if (!mode || !mode->ConvertsTo(AttrKind::kBool) ||
          mode->As(AttrKind::kBool) == AttrValue(true))
        continue;
      OARLOCK_RETURN_IF_ERROR(SwitchToTestMode(context.rewriter().Edit(), op));
    }
  }
  YieldState(context.rewriter(), {});
  return InferTypes(graph).status();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("to-inference", "Drops gradients and updates, and puts ops in test mode")
      .Option("outputs", AttrKind::kStrings, "Values to fetch (default: the forward outputs)")
      .IsEdit()
      .Run(ToInference);
}

}  // namespace oarlock
