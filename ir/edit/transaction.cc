// The course of a transaction, and what is seen to at its end.
#include "ir/edit/transaction.h"

#include <algorithm>

#include "ir/edit/regions.h"
#include "ir/edit/state.h"
#include "ir/regions.h"
#include "ir/verifier.h"
#include "llvm/ADT/MapVector.h"

namespace oarlock {
namespace {

void ForEachValue(const Graph& graph, llvm::function_ref<void(const Value&)> visit) {
  for (const Block* block : graph.blocks()) {
    for (const Value* argument : block->arguments()) visit(*argument);
    for (const Op& op : block->ops()) std::ranges::for_each(op.results(), visit);
  }
}

}  // namespace

Transaction::State::State(Transaction& owner, SourceLine line)
    : ResultMaker(owner.rewriter_.graph()),
      owner(owner),
      line(std::move(line)),
      checkpoint(owner.rewriter_.graph()),
      rewriter_then(*owner.rewriter_.state_),
      block(&owner.rewriter_.graph().top()) {}

Transaction::Transaction(Rewriter& rewriter, Symbol name, SourceLine line) : rewriter_(rewriter) {
  Rewriter::State& rewriting = *rewriter.state_;
  Require(!rewriting.root && !rewriting.rewrite.whole,
          "a transaction cannot begin within another rewrite");
  if (rewriting.open) rewriter.Commit();
  state_ = std::make_unique<State>(*this, std::move(line));
  rewriter.BeginEdit();
  rewriting.rewrite.pattern = name;
  rewriting.rewrite.whole = true;
}

Transaction::~Transaction() {
  if (state_->committed) return;
  state_->checkpoint.Restore();
  *rewriter_.state_ = state_->rewriter_then;
}

void Transaction::Do(const SourceLine& line, llvm::function_ref<void()> edit) {
  State& state = *state_;
  OrRaise(state.failure);
  absl::Status status;
  try {
    status = Catching([&] { edit(); });
  } catch (...) {
    state.failure = line.Mark(Invalid("an edit of this transaction was cut short"));
    throw;
  }
  if (status.ok()) return;
  const bool bad_input = IsMisfit(status) || IsUndecided(status);
  state.failure.Update(line.Mark(bad_input ? Invalid(status.message()) : status));
  Raise(state.failure);
}

std::span<const std::pair<const void*, void*>> Transaction::heirs() const {
  const auto& heirs = rewriter_.state_->heirs;
  return {heirs.begin(), heirs.end()};
}

void* Transaction::HeirOf(void* object) const {
  while (void* heir = rewriter_.state_->heirs.lookup(object)) object = heir;
  return object;
}

Op& Transaction::Live(Op& op) const {
  Op& heir = *static_cast<Op*>(HeirOf(&op));
  Require(!heir.erased(), "this ", op.type(), " has been erased");
  Require(&heir.block().graph() == &rewriter_.graph(), "this op belongs to another graph");
  if (!IsEditable(heir.block()))
    Raise(Invalid(Describe(heir), " is in the block of an unknown op"));
  return heir;
}

Value& Transaction::Live(Value& value) const {
  Value& heir = *static_cast<Value*>(HeirOf(&value));
  Require(heir.op() ? !heir.op()->erased() : llvm::is_contained(heir.block().arguments(), &heir),
          value.name(), " has been erased");
  Require(&heir.block().graph() == &rewriter_.graph(), value.name(), " belongs to another graph");
  Require(IsEditable(heir.block()), value.name(), " is in the block of an unknown op");
  return heir;
}

void Transaction::RefreshTypes() {
  if (!std::exchange(state_->stale_types, false)) return;
  rewriter_.Edit().DropErasedBlocks();
  state_->known = OrRaise(InferTypes(rewriter_.graph(), {.evaluate = rewriter_.evaluator()}));
}

// Brings the yield, the captures and the columns in line with the ops.
void Transaction::Settle() {
  Op& yield = rewriter_.graph().top().yield();
  const std::vector<Value*> written = WrittenState(rewriter_.graph());
  if (!std::ranges::is_permutation(yield.Inputs(kStateSlot), written, {}, &Use::get))
    rewriter_.Rebuild(yield, OpSpec(yield).In(kStateSlot, written));
  rewriter_.CaptureWeights();
  rewriter_.RemoveDeadOps();
  for (Block* region : state_->regions) {
    if (region->owner() && !region->owner()->erased()) DropUnusedCaptures(rewriter_, *region);
  }
  rewriter_.RemoveDeadOps();
  Builder& builder = rewriter_.Edit();
  NumberColumns(builder, "feed");
  NumberColumns(builder, "fetch");
  builder.DropErasedBlocks();
}

void Transaction::CheckTypes() {
  State& state = *state_;
  Graph& graph = rewriter_.graph();
  const auto type_then = [&](const Value& value) {
    const Type replaced = state.replaced_types.lookup(&value);
    return WithoutSymbols(replaced ? replaced : state.checkpoint.TypeThen(value));
  };
  const auto has_changed = [&](const Value& value) {
    return type_then(value) != WithoutSymbols(value.type());
  };
  llvm::MapVector<const Op*, absl::Status> verdicts;
  const auto on_op = [&](const Op& op, const absl::Status& status) {
    // An op whose rule failed before has had no ranks.
    const bool was_right = op.origin() == rewriter_.current().number ||
                           std::ranges::any_of(op.results(), &Type::ranked, type_then);
    absl::Status verdict = was_right ? status : absl::OkStatus();
    for (const Use& use : op.operands()) {
      const Value* value = op.schema() ? nullptr : use.get();
      if (value && type_then(*value) && !MayBeSameType(type_then(*value), value->type()))
        verdict = Invalid("it has no schema to tell what it makes of ", value->type());
    }
    if (!verdict.ok() || verdicts.contains(&op)) verdicts[&op] = verdict;
  };
  OrRaise(InferTypes(graph, {.evaluate = rewriter_.evaluator(), .on_op = on_op}).status());

  for (const auto& [op, verdict] : verdicts) {
    if (verdict.ok()) continue;
    // The nearest edit on the way of the changed types is to blame.
    llvm::SetVector<const void*> causes;
    std::vector<const Op*> ops = {op};
    for (size_t i = 0; i < ops.size(); ++i) {
      causes.insert(ops[i]);
      for (const Use& use : ops[i]->operands()) {
        const Value* value = use.get();
        while (value && value->kind() == ValueKind::kCaptured) value = OperandOf(*value)->get();
        if (value && has_changed(*value) && causes.insert(value) && value->op())
          ops.push_back(value->op());
      }
    }
    const auto* cause =
        llvm::find_if(causes, [&](auto* each) { return state.lines.contains(each); });
    const SourceLine& line = cause == causes.end() ? state.line : state.lines.at(*cause);
    state.failure = line.Mark(
        Invalid("after these edits, ", Describe(*op), " is invalid: ", verdict.message()));
    Raise(state.failure);
  }

  llvm::MapVector<Variable*, Type> declared;
  ForEachValue(graph, [&](const Value& value) {
    Variable* home = value.home();
    if (home && value.type() && !home->persistable() && has_changed(value) &&
        (!home->type().ranked() || Join(home->type(), value.type()) != home->type()))
      declared[home] = Type();
  });
  ForEachValue(graph, [&](const Value& value) {
    if (const auto entry = declared.find(value.home()); entry != declared.end())
      entry->second = Join(entry->second, WithoutSymbols(value.type()));
  });
  for (const auto& [home, type] : declared) {
    if (type.ranked() || !home->type()) rewriter_.Edit().declaration(*home).type = type;
  }
}

void Transaction::Commit(llvm::function_ref<void()> done) {
  State& state = *state_;
  OrRaise(state.failure);
  Rewriter::State& rewriting = *rewriter_.state_;
  if (!rewriting.edited && rewriting.created.empty()) return;
  const absl::Status status = Catching([&] {
    Settle();
    OrRaise(Verify(rewriter_.graph()));
    CheckTypes();
  });
  OrRaise(state.failure);
  OrRaise(state.line.Mark(status));
  if (done) done();
  const auto first = std::ranges::find(rewriting.created, false, &Op::erased);
  if (first != rewriting.created.end()) rewriting.rewrite.site = rewriter_.record().SiteOf(**first);
  rewriter_.Commit();
  state.committed = true;
}

absl::Status Transact(Rewriter& rewriter, Symbol name, llvm::function_ref<void(Transaction&)> edit,
                      SourceLine line) {
  if (rewriter.record().AtLimit()) return absl::OkStatus();
  return Catching([&] {
    Transaction transaction(rewriter, name, std::move(line));
    edit(transaction);
    transaction.Commit();
  });
}

}  // namespace oarlock
