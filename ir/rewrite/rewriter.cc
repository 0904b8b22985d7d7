// The course of a rewrite, and the edits that are not about names.
#include "ir/rewrite/rewriter.h"

#include <algorithm>

#include "ir/dims.h"
#include "ir/regions.h"
#include "ir/rewrite/state.h"
#include "ir/schema.h"
#include "ir/text/printer.h"
#include "support/raise.h"

namespace oarlock {
namespace {

bool HasKnownRegion(const Op& op) {
  return op.regions().size() == 1 && (HasTrait(op, Trait::kLoop) || HasTrait(op, Trait::kBranch));
}

void CollectOps(const Block& block, std::vector<Op*>& ops) {
  for (Op& op : block.ops()) {
    ops.push_back(&op);
    if (HasKnownRegion(op)) CollectOps(*op.regions()[0], ops);
  }
}

}  // namespace

Value* MainResult(const Op& op) {
  if (!op.schema() || op.results().size() == 1)
    return op.results().size() == 1 && op.Writes(op.results()[0]) ? op.results().data() : nullptr;
  for (const SlotSchema& slot : op.schema()->outputs) {
    Value* result = slot.auxiliary ? nullptr : op.Output(slot.name.str());
    if (result && op.Writes(*result)) return result;
  }
  return nullptr;
}

bool IsDead(const Op& op) { return !op.HasUsedResults() && op.IsPure(); }

bool IsEditable(const Block& block) {
  const Op* owner = block.owner();
  return owner ? HasKnownRegion(*owner) && IsEditable(owner->block()) : block.index() == 0;
}

bool HasEditableArguments(const Op& op) {
  if (!HasKnownRegion(op) || HasTrait(op, Trait::kGradientRegion) || op.regions()[0]->forward())
    return false;
  return op.regions()[0]->yield().Inputs(kSavedSlot).empty() &&
         std::ranges::none_of(op.results(), [&](const Value& result) {
           return result.HasUses() && op.SlotOf(result).kind != SlotKind::kRegion;
         });
}

bool HasFreeArguments(const Op& op) {
  return HasEditableArguments(op) &&
         (HasTrait(op, Trait::kLoop) ||
          AttrReader(op.stored_attrs(), nullptr).Bool("is_scalar_condition"));
}

std::vector<Op*> EditableOps(const Graph& graph) {
  std::vector<Op*> ops;
  CollectOps(graph.top(), ops);
  return ops;
}

Rewriter::Rewriter(Graph& graph, Record& record, RewriterOptions options)
    : builder_(graph), record_(&record), options_(std::move(options)), state_(new State) {
  state_->first_variable = graph.variable_id_bound();
}

Rewriter::~Rewriter() = default;

const Rewrite& Rewriter::current() const { return state_->rewrite; }

std::span<Op* const> Rewriter::touched() const { return state_->touched; }

bool Rewriter::Apply(Symbol pattern, Op& root, llvm::function_ref<bool()> edit) {
  State& state = *state_;
  OARLOCK_CHECK(!state.root);
  if (state.open) Commit();
  state.touched.clear();
  if (record_->AtLimit()) return false;
  state.root = &root;
  state.rewrite.pattern = pattern;
  state.rewrite.site = record_->SiteOf(root);
  Announce(pattern, &root);
  bool applied = false;
  const absl::Status raised = Catching([&] { applied = edit(); });
  if (raised.ok()) Announce(pattern, nullptr);
  // A rule that edits and then returns false has still made a change.
  applied = state.open && (applied || state.edited);
  if (applied) {
    record_->remarks_.erase({root.id(), pattern.str()});
    Commit();
  } else if (state.open) {
    RollBack();
  }
  state.root = nullptr;
  OrRaise(raised);  // Only now, so that whoever catches it may go on editing.
  return applied;
}

void Rewriter::Explain(std::string reason) {
  const Op* root = state_->root;
  if (!root) return;
  const Rewrite& rewrite = state_->rewrite;
  record_->remarks_[{root->id(), rewrite.pattern.str()}] = {options_.pass, rewrite.pattern,
                                                            rewrite.site, root, std::move(reason)};
}

bool Rewriter::RequireEqual(Dim a, Dim b) {
  return MustEqual(a, b) || (explaining() && Decline(WhyNotEqual(a, b)));
}

bool Rewriter::RequireEqual(const Dims& a, const Dims& b) {
  if (a.size() != b.size()) return Decline(ToString(a), " and ", ToString(b), " differ in rank");
  return std::ranges::equal(a, b, [&](Dim x, Dim y) { return RequireEqual(x, y); });
}

void Rewriter::BeginEdit() {
  State& state = *state_;
  if (std::exchange(state.open, true)) return;
  state.rewrite.number = record_->rewrites().size() + 1;
  state.rewrite.pass = options_.pass;
  if (!state.root) state.rewrite.pattern = options_.pass;
}

void Rewriter::RemoveDeadOps() {
  State& state = *state_;
  while (!state.maybe_dead.empty()) {
    Op* op = state.maybe_dead.back();
    state.maybe_dead.pop_back();
    if (!op->erased() && IsDead(*op)) Remove(*op);
  }
}

void Rewriter::Commit() {
  State& state = *state_;
  CaptureWeights();
  RemoveDeadOps();
  for (Op* op : state.created) {
    if (op->erased()) continue;
    state.rewrite.added.push_back(op);
    if (record_->options().keep_text) absl::StrAppend(&state.rewrite.after, PrintOp(*op), "\n");
  }
  // Readers went first; a reader of the record wants the order of the program.
  std::ranges::reverse(state.rewrite.removed);
  record_->rewrites_.push_back(std::move(state.rewrite));
  builder_.ClearSharing();
  state.created.clear();
  RollBack();
}

// Also readies the state for the next rewrite.
void Rewriter::RollBack() {
  State& state = *state_;
  for (Op* op : llvm::reverse(state.created)) {
    if (op->erased()) continue;
    for (const Value& result : op->results()) state.maybe_orphans.push_back(result.home());
    builder_.Erase(*op);
  }
  for (const std::vector<Value*>* arguments : {&state.weight_arguments, &state.weights}) {
    for (const Value* weight : *arguments)
      builder_.RemoveArgumentsIf(weight->block(), [&](const Value& v) { return &v == weight; });
  }
  for (const Value* weight : state.weights)
    builder_.RemoveVariablesIf(graph().top(),
                               [&](const Variable& v) { return &v == weight->home(); });
  state.open = state.edited = false;
  state.root = nullptr;
  state.rewrite = {};
  state.fault.clear();
  state.created.clear();
  state.fresh.clear();
  state.weights.clear();
  state.weight_arguments.clear();
  state.maybe_dead.clear();
  state.heirs.clear();
}

void Rewriter::Touch(Op* op) {
  if (op) state_->touched.push_back(op);
}

// The use is about to let go of its value.
void Rewriter::Release(const Use& use) {
  const Value* value = use.get();
  if (!value) return;
  if (value->op()) state_->maybe_dead.push_back(value->op());
  // Patterns ask for values with one reader, and this may leave one.
  const Use* first = &*value->uses().begin();
  if (first->next() && !first->next()->next())
    Touch(&(first == &use ? first->next() : first)->user());
}

void Rewriter::Remove(Op& op) {
  State& state = *state_;
  if (op.origin() != state.rewrite.number) {
    state.rewrite.removed.push_back(&op);
    if (record_->options().keep_text) state.rewrite.before.insert(0, PrintOp(op) + "\n");
  }
  for (const Use& use : op.operands()) Release(use);
  for (const Value& result : op.results()) state.maybe_orphans.push_back(result.home());
  builder_.Erase(op);
}

void Rewriter::Erase(Op& op) {
  Edit();
  Remove(op);
}

Builder& Rewriter::Edit() {
  BeginEdit();
  state_->edited = true;
  return builder_;
}

void Rewriter::SetOperand(Use& use, Value* value) {
  Edit();
  const Value* old_value = use.get();
  if (value && (!old_value || old_value->home() != value->home())) {
    OARLOCK_CHECK(!use.BindsName() || !use.user().schema() || use.user().Is(kYield) ||
                  use.user().Is("fetch"));
    const auto shares_home = [&](const Value& result) { return result.home() == value->home(); };
    if (std::ranges::any_of(use.user().results(), shares_home))
      state_->maybe_overwriting.insert(&use.user());
  }
  Release(use);
  builder_.SetOperand(use, value);
  Touch(&use.user());
}

void Rewriter::Move(Op& op, Op& before) {
  Edit().Move(op, before);
  Touch(&op);
}

}  // namespace oarlock
