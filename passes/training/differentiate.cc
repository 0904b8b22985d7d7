// Builds the backward part of a program.
#include <algorithm>

#include "ir/program.h"
#include "ir/rewrite/variable_uses.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "passes/edit/cut.h"
#include "passes/edit/flags.h"
#include "passes/training/flow.h"
#include "passes/training/optimizers.h"
#include "passes/training/rederive.h"
#include "passes/training/request.h"
#include "support/raise.h"

namespace oarlock {
namespace {

// Without a name: the value that is marked as the loss, or the one output of a single element.
Value& FindLoss(const Graph& graph, std::string_view name) {
  if (!name.empty()) return *OrRaise(FindLastValue(graph, name));
  std::vector<Value*> outputs = ProgramOutputs(graph);
  std::erase_if(outputs, [](const Value* output) { return output->type().size() != 1; });
  Require(outputs.size() == 1, "name the loss, as in differentiate{loss=NAME}");
  return *outputs[0];
}

// A name means the value that the step starts with, if there is one.
std::vector<Value*> FindWanted(const Graph& graph, std::span<const std::string> names) {
  llvm::SetVector<Value*> wanted;
  std::vector<Value*> given = ProgramInputs(graph);
  llvm::append_range(given, graph.top().arguments());
  for (const std::string& name : names) {
    const auto first = std::ranges::find(given, name, &Value::name);
    const Variable* variable = graph.top().Find(name);
    Require(first != given.end() || !variable || !variable->IsState(), "the loss does not reach ",
            name);
    if (first != given.end() || variable) {
      wanted.insert(first != given.end() ? *first : OrRaise(FindLastValue(graph, name)));
      continue;
    }
    const Parameters matches = OrRaise(MatchingParameters(graph, std::array{name}));
    for (Value* value : given) {
      if (matches.contains(value->home())) wanted.insert(value);
    }
  }
  for (const Value* value : wanted) {
    Require(value->type().dense() && (ElementsOf(value->type().dtype()) & kInexact), value->name(),
            " is ", value->type(), ", and has no gradient");
  }
  return {wanted.begin(), wanted.end()};
}

Value& AddSeed(Rewriter& rewriter, Value& loss) {
  Builder& builder = rewriter.Edit();
  const Op* op = loss.op();
  if (op && !IsDerived(*op))
    builder.SetAttrs(*loss.op(), OpSpec(*op).Attr("op_role", static_cast<int>(kLossRole)).attrs);
  const Type type = loss.type();
  OpSpec spec(type.IsStatic() ? "fill_constant" : "fill_any_like");
  type.IsStatic() ? spec.Attr("shape", type.dims()) : spec.In("X", &loss);
  spec.Attr("value", 1.0).Attr("dtype", static_cast<int>(type.dtype()));
  spec.Attr("op_role", static_cast<int>(kBackwardRole | kLossRole)).Attr("op_namescope", "/");
  spec.Out("Out", &builder.AddFreshVariable(loss.block(), GradientName(loss.name()),
                                            {loss.home()->type()}));
  return rewriter.Create(EndOf(rewriter.graph()), std::move(spec)).results()[0];
}

// Paddle cannot fetch the rows of a sparse gradient.
void YieldSparseOutputs(Rewriter& rewriter) {
  std::vector<Value*> yielded = YieldedOutputs(rewriter.graph());
  std::vector<Op*> fetches;
  for (Op* op = &EndOf(rewriter.graph()); op->Is("fetch"); op = op->next()) {
    if (!op->Input("X") || op->Input("X")->type().kind() != TypeKind::kSelectedRows) continue;
    yielded.push_back(op->Input("X"));
    fetches.push_back(op);
  }
  if (fetches.empty()) return;
  YieldState(rewriter, yielded);
  EraseFetches(rewriter, fetches);
}

absl::Status Differentiate(PassContext& context) {
  const Graph& graph = context.graph();
  Rewriter& rewriter = context.rewriter();
  // A gradient op takes the attributes of its forward op, which today's Paddle has to read.
  OARLOCK_RETURN_IF_ERROR(RunCleanup(context, "upgrade"));
  Value& loss = FindLoss(graph, context.options().String("loss"));
  const Type type = loss.type();
  OARLOCK_REQUIRE(type.dense() && IsFloat(type.dtype()) && (type.size() == 1 || !type.ranked()),
                  "the loss must be one float, but ", loss.name(), " is ", type,
                  "; `add-loss` makes one");
  for (const BackwardPart& part : FindBackwardParts(graph).parts) {
    OARLOCK_REQUIRE(!llvm::is_contained(part.losses, &loss), loss.name(),
                    " has a backward part already; `rederive` builds that again");
  }
  const std::vector<std::string> names = context.options().Strings("wrt");
  Request request{
      {&loss}, {}, names.empty() ? TrainableParameters(graph) : FindWanted(graph, names)};
  OARLOCK_REQUIRE(!request.wanted.empty(), "no parameter is trainable; put `unfreeze`",
                  graph.info().jit_info ? " or `restore-flags`" : "", " first, or give wrt=");

  const Flow flow(request.losses, request.wanted);
  std::vector<Variable*> unreached;
  std::erase_if(request.wanted, [&](const Value* value) {
    if (!flow.Has(value)) unreached.push_back(value->home());
    return !flow.Has(value);
  });
  const std::vector<bool> read = VariablesWithValues(graph);
  for (Variable* unread : names.empty() ? StateVariables(graph) : std::vector<Variable*>()) {
    if (!read[unread->id()] && unread->is_parameter() && !unread->stop_gradient() &&
        !llvm::is_contained(unreached, unread))
      unreached.push_back(unread);
  }
  const Value* stop = flow.first_stop();
  const std::string why = stop ? absl::StrCat("; ", stop->name(), " stops gradients") : "";
  const std::string loss_name(loss.name());
  const auto require_reach = [&](bool reaches_any) {
    Require(unreached.empty() || (names.empty() && reaches_any), loss_name, " does not reach ",
            names.empty() || unreached.empty() ? "any trainable parameter" : unreached[0]->name(),
            why);
  };
  require_reach(!request.wanted.empty());

  request.seeds = {&AddSeed(rewriter, loss)};
  std::vector<Variable*> targets;  // Values may be replaced on the way.
  for (const Value* value : request.wanted) {
    targets.push_back(value->home());
    request.homes.push_back(
        &rewriter.Edit().AddFreshVariable(graph.top(), GradientName(value->name()), {}));
  }
  InsertRequest(rewriter, EndOf(graph), request);
  if (!llvm::is_contained(ProgramOutputs(graph), &loss)) AddOutputs(rewriter, std::array{&loss});
  // The flow passes from each operand of an op to each result, and so may reach too much. Updates
  // that the program has already serve another loss, and stay.
  AnswerRequests(context, [&](const Parameters& missed) {
    std::vector<Value*> last(graph.variable_id_bound());
    for (Op& op : graph.top().ops()) {
      for (Value& result : op.results()) {
        if (result.home()) last[result.home()->id()] = &result;
      }
    }
    std::vector<Value*> gradients;
    for (const auto [target, home] : llvm::zip(targets, request.homes)) {
      if (!missed.contains(target)) gradients.push_back(last[home->id()]);
    }
    llvm::append_range(unreached, missed);
    require_reach(!gradients.empty());
    if (!unreached.empty()) NoteUnreached(context, unreached);
    AddOutputs(rewriter, gradients);
  });
  YieldSparseOutputs(rewriter);
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("differentiate", "Builds the gradients of a loss, and makes them outputs")
      .Option("loss", "", "Its name (default: the one output that is a number)")
      .Option("wrt", AttrKind::kStrings,
              "Values, or patterns of parameters (default: the trainable ones)")
      .SharesName()
      .KeepsGradients()
      .IsEdit()
      .Run(Differentiate);
}

}  // namespace oarlock
