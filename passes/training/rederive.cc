#include "passes/training/rederive.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/rewrite/variable_uses.h"
#include "ir/verifier.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/edit/cut.h"
#include "passes/edit/updates.h"
#include "passes/training/backward.h"
#include "passes/training/flow.h"
#include "passes/training/optimizers.h"
#include "passes/training/request.h"
#include "support/raise.h"

namespace oarlock {
namespace {

bool IsOutput(const Use& use) { return use.user().Is("fetch") || use.user().Is(kYield); }

// Leaves a request in the place of the part.
void Withdraw(Rewriter& rewriter, const BackwardPart& part) {
  Builder& builder = rewriter.Edit();
  Op* place = part.ops.empty() ? part.seeds.back()->op()->next() : part.ops.front();
  for (const Value* loss : part.losses) {
    if (loss->op() && !loss->op()->IsBefore(*place)) place = loss->op()->next();
  }
  Request request{part.losses, part.seeds};
  for (const auto [value, of] : part.gradients) {
    request.wanted.push_back(of);
    Variable* home = value->home();
    if (!absl::StrContains(home->name(), kGradientMark) &&
        std::ranges::none_of(value->uses(), IsOutput))
      home =
          &builder.AddFreshVariable(value->block(), GradientName(of->name()), home->declaration());
    request.homes.push_back(home);
  }
  for (const Value* seed : part.seeds) {
    const int role = kBackwardRole | kLossRole;
    builder.SetAttrs(*seed->op(), OpSpec(*seed->op()).Attr("op_role", role).attrs);
  }
  Op& op = InsertRequest(rewriter, *place, request);
  const llvm::DenseSet<const Op*> inside(part.ops.begin(), part.ops.end());
  for (const auto [gradient, result] : llvm::zip_equal(part.gradients, op.results())) {
    builder.SetType(result, gradient.value->type());
    for (Use* use : llvm::to_vector(llvm::make_pointer_range(gradient.value->uses()))) {
      if (inside.contains(&use->user())) continue;
      if (!op.IsBefore(use->user()))
        Raise(Invalid(Describe(use->user()), " comes before the loss"));
      builder.SetOperand(*use, &result);
    }
  }
}

// The names of gradients are then free for the new ones.
void WithdrawAll(PassContext& context, const BackwardParts& found) {
  Rewriter& rewriter = context.rewriter();
  const Graph& graph = context.graph();
  const std::vector<bool> before = VariablesWithValues(graph);
  // A request may stand for a loss or a wanted value of a later one.
  for (const BackwardPart& part : llvm::reverse(found.parts)) Withdraw(rewriter, part);
  for (const BackwardPart& part : llvm::reverse(found.parts)) {
    for (Op* op : llvm::reverse(part.ops)) {
      if (!op->IsPure() && !op->HasUsedResults()) rewriter.Erase(*op);
    }
  }
  // A dropout that has been replaced is still there, for its mask.
  std::vector<Op*> replaced;
  for (Op* op : EditableOps(graph)) {
    const Value* main = op->effect() == Effect::kRandom ? MainResult(*op) : nullptr;
    if (main && !main->HasUses() && op->HasUsedResults()) replaced.push_back(op);
  }
  OrRaise(RunCleanup(context, "dce"));
  for (Op* op : replaced) {
    if (!op->erased() && !op->HasUsedResults()) rewriter.Erase(*op);
  }
  std::vector<bool> after = VariablesWithValues(graph);
  rewriter.Edit().RemoveVariablesIf(graph.top(), [&](const Variable& variable) {
    return variable.id() < before.size() && before[variable.id()] && !after[variable.id()] &&
           absl::StrContains(variable.name(), kGradientMark) && !variable.persistable();
  });
}

// Has the last request serve the trainable parameters from this id on that it has not so far.
void TrainNewParameters(PassContext& context, uint32_t first_variable) {
  Rewriter& rewriter = context.rewriter();
  Block& top = context.graph().top();
  Op& old = *llvm::find_if(llvm::reverse(top.ops()), IsRequest);
  Request request = ReadRequest(old);
  const llvm::DenseSet<const Value*> served(request.wanted.begin(), request.wanted.end());
  if (std::ranges::none_of(request.wanted, &Variable::persistable, &Value::home)) return;
  std::vector<Value*> added = TrainableParameters(context.graph());
  std::erase_if(added, [&](const Value* each) {
    return served.contains(each) || each->home()->id() < first_variable;
  });
  const Flow flow(request.losses, added);
  std::erase_if(added, [&](const Value* each) { return !flow.Has(each); });
  if (added.empty()) return;
  Builder& builder = rewriter.Edit();
  for (Value* parameter : added) {
    request.wanted.push_back(parameter);
    request.homes.push_back(&builder.AddFreshVariable(top, GradientName(parameter->name()), {}));
  }
  Op& op = InsertRequest(rewriter, old, request);
  for (Value& result : old.results()) {
    builder.SetType(op.results()[result.index()], result.type());
    builder.ReplaceAllUses(result, op.results()[result.index()]);
  }
  builder.Erase(old);
  std::vector<BackwardPart::Gradient> gradients;
  for (Value& result : op.results()) gradients.push_back({&result, request.wanted[result.index()]});
  const std::span all(gradients);
  UpdateLikeTheOthers(rewriter, all.last(added.size()), all.first(all.size() - added.size()));
}

// A parameter that has come to stop gradients is no longer trained.
void DropFrozenUpdates(PassContext& context) {
  Parameters frozen = UpdatedParameters(context.graph());
  frozen.remove_if([](const Variable* parameter) { return !parameter->stop_gradient(); });
  if (!frozen.empty()) OrRaise(DropUpdates(context, frozen));
}

// A parameter that no loss reaches any more loses its updates.
void BuildAgain(PassContext& context) {
  AnswerRequests(context, [&](const Parameters& unreached) {
    if (unreached.empty()) return;
    for (const Variable* variable : unreached)
      Require(variable->persistable(), "the loss does not reach ", variable->name());
    NoteUnreached(context, unreached.getArrayRef());
    std::vector<Op*> fetches;
    for (Op& op : context.graph().top().ops()) {
      if (op.Is("fetch") && op.Input("X") && unreached.contains(NamedTarget(*op.Input("X"))))
        fetches.push_back(&op);
    }
    EraseFetches(context.rewriter(), fetches);
    OrRaise(DropUpdates(context, unreached));
  });
}

absl::Status Rederive(PassContext& context) {
  DropFrozenUpdates(context);
  const BackwardParts found = FindBackwardParts(context.graph());
  OARLOCK_REQUIRE(found.obstacle.empty(),
                  "the backward part cannot be told apart: ", found.obstacle);
  OARLOCK_REQUIRE(!found.parts.empty(),
                  "the program has no backward part; `differentiate` builds one");
  if (!found.oddity.empty() && StaleGradients(context.graph(), /*strict=*/true).empty())
    context.Note(absl::StrCat("the gradients may change, since ", found.oddity));
  WithdrawAll(context, found);
  TrainNewParameters(context, 0);
  BuildAgain(context);
  return absl::OkStatus();
}

bool IsForward(const Op* op) { return !IsTrainingOp(*op) && !op->Is("fetch") && !op->Is(kYield); }

}  // namespace

std::vector<Value*> TrainableParameters(const Graph& graph) {
  llvm::DenseSet<const Variable*> statistics;
  Walk(graph.top(), [&](const Op& op) {
    if (!op.schema() || IsTrainingOp(op)) return;
    for (const SlotPair& pair : op.schema()->tied) {
      for (const Use& use : op.Inputs(pair.input.str()))
        statistics.insert(use.get() ? use.get()->home() : nullptr);
    }
    for (const Use& use : op.operands()) {
      if (IsBatchStatistic(use)) statistics.insert(use.get()->home());
    }
  });
  std::vector<Value*> parameters;
  for (Value* argument : graph.top().arguments()) {
    const Variable& home = *argument->home();
    if (argument->kind() == ValueKind::kState && home.is_parameter() && !home.stop_gradient() &&
        (ElementsOf(home.type().dtype()) & kInexact) && !statistics.contains(&home))
      parameters.push_back(argument);
  }
  return parameters;
}

void AnswerRequests(PassContext& context, llvm::function_ref<void(const Parameters&)> then) {
  Rewriter& rewriter = context.rewriter();
  Graph& graph = context.graph();
  std::vector<Op*> requests;
  for (Op& op : graph.top().ops()) {
    if (IsRequest(op)) requests.push_back(&op);
  }
  std::vector<Op*> holds;
  Parameters unreached;
  for (Op* request : requests) unreached.insert_range(Answer(rewriter, *request, holds));
  then(unreached);
  rewriter.Finish();
  for (Op* hold : holds) Builder(graph).Erase(*hold);
  OrRaise(InferTypes(graph, {.evaluate = rewriter.evaluator()}).status());
}

GradientKeeper::GradientKeeper(Graph& graph, Evaluator evaluate, bool hide)
    : graph_(graph), evaluate_(std::move(evaluate)), first_variable_(graph.variable_id_bound()) {
  if (!HasBackwardPart(graph)) return;
  checkpoint_.emplace(graph);
  const BackwardParts found = FindBackwardParts(graph);
  why_not_ = found.obstacle.empty() ? found.oddity : found.obstacle;
  if (found.parts.empty() && why_not_.empty()) why_not_ = "it has no seed";
  stale_ = StaleGradients(graph, /*strict=*/true).size();
  if (!hide || !why_not_.empty()) return;
  std::vector<std::string> notes;
  const absl::Status status =
      Catching([&] { Edit(notes, [&](PassContext& context) { WithdrawAll(context, found); }); });
  hidden_ = status.ok();
  why_not_ = status.message();
  if (!hidden_) checkpoint_->Restore();
}

// These edits are part of the rewrites that they follow, so they stay out of the record.
void GradientKeeper::Edit(std::vector<std::string>& notes,
                          llvm::function_ref<void(PassContext&)> edit) {
  std::vector<std::pair<Op*, uint32_t>> origins;
  Builder builder(graph_);
  Walk(graph_.top(), [&](Op& op) {
    origins.emplace_back(&op, op.origin());
    builder.SetOrigin(op, 0);
  });
  Record record(graph_);
  Rewriter rewriter(graph_, record, {"rederive", Goal::kTraining, evaluate_});
  PassContext::AnalysisCache analyses;
  const AttrList no_options;
  PassContext context(rewriter, AttrReader(no_options, nullptr), analyses, notes);
  edit(context);
  rewriter.Finish();
  Walk(graph_.top(), [&](Op& op) { builder.SetOrigin(op, 0); });
  for (const auto& [op, origin] : origins) builder.SetOrigin(*op, origin);
}

bool GradientKeeper::Rebuilds(const Use& use) const {
  const Op& user = use.user();
  return !idle() && why_not_.empty() &&
         (RoleOf(user) == Role::kGradient || IsDerived(user) ||
          user.SlotOf(use).name == kSavedSlot);
}

void GradientKeeper::Keep(std::span<const Rewrite> rewrites, std::vector<std::string>& notes) {
  bool forward = false;
  bool brings_gradients = false;
  for (const Rewrite& rewrite : rewrites) {
    forward |= std::ranges::any_of(rewrite.removed, IsForward) ||
               std::ranges::any_of(rewrite.added, IsForward);
    for (const Op* op : rewrite.added) {
      brings_gradients |= RoleOf(*op) == Role::kGradient;
      // Whoever made it, it no longer follows from the forward part.
      if (!op->erased() && IsDerived(*op) && (RoleBits(*op) & kBackwardRole))
        Builder(graph_).SetAttrs(const_cast<Op&>(*op), OpSpec(*op).Attr("op_namescope", "/").attrs);
    }
  }
  if (!hidden_ && (!forward || brings_gradients || !why_not_.empty())) {
    const std::vector<std::string> stale = StaleGradients(graph_, /*strict=*/true);
    if (stale.size() <= stale_) {
      if (forward && !why_not_.empty())
        notes.push_back(absl::StrCat("the backward part was not built again, since ", why_not_));
      return;
    }
    if (brings_gradients || !why_not_.empty()) {
      Raise(absl::AbortedError(absl::StrCat(
          stale.back(), why_not_.empty() ? "" : "; the backward part is not built again, since ",
          why_not_)));
    }
    // An edit has changed an op where it stands, and that may have been the gradient op.
    notes.push_back(absl::StrCat("the backward part was built again, since ", stale.back()));
  }
  Edit(notes, [&](PassContext& context) {
    if (!hidden_) {
      const BackwardParts found = FindBackwardParts(graph_);
      Require(found.obstacle.empty() && !found.parts.empty(),
              "the backward part is broken: ", found.obstacle);
      WithdrawAll(context, found);
    }
    TrainNewParameters(context, first_variable_);
    BuildAgain(context);
  });
  OrRaise(Verify(graph_));
}

absl::Status GradientKeeper::Finish(std::span<const Rewrite> rewrites,
                                    std::vector<std::string>& notes) {
  if (idle() || (rewrites.empty() && !hidden_)) return absl::OkStatus();
  const absl::Status status =
      rewrites.empty() ? absl::OkStatus() : Catching([&] { Keep(rewrites, notes); });
  if (rewrites.empty() || !status.ok()) checkpoint_->Restore();
  return status;
}

OARLOCK_PASSES {
  DefinePass("rederive", "Builds the backward part again from the forward part and its flags")
      .SharesName()
      .DropsGradients()
      .IsEdit()
      .Run(Rederive);
}

}  // namespace oarlock
