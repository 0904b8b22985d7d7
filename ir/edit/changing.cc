// The edits of a transaction that change what is there.
#include <algorithm>

#include "ir/body.h"
#include "ir/edit/regions.h"
#include "ir/edit/state.h"
#include "ir/regions.h"
#include "ir/rewrite/complete.h"
#include "llvm/Support/SaveAndRestore.h"

namespace oarlock {

void Transaction::Replace(Value& old_value, const Pattern& new_value, SourceLine line) {
  Do(line, [&] {
    State& state = *state_;
    const llvm::SaveAndRestore block(state.block, &Live(old_value).block());
    Value& made = Make(new_value, &Live(old_value));
    Value& replacement = Reach(rewriter_, made, *state.block);
    Value& replaced = Live(old_value);
    if (!MayBeSameType(replaced.type(), replacement.type()))
      state.lines.insert_or_assign(&replacement, line);
    state.replaced_types.try_emplace(&replacement, state.checkpoint.TypeThen(replaced));
    state.stale_types |= replaced.type() != replacement.type();
    state.regions.insert(state.block);
    for (const Use& use : replaced.uses()) state.regions.insert_range(use.user().regions());
    SubstituteAcross(rewriter_, replaced, replacement);
  });
}

void Transaction::SetWeight(Variable& variable, const Tensor& tensor, SourceLine line) {
  Do(line, [&] {
    Require(variable.IsState(), variable.name(), " is not persistable");
    Builder& builder = rewriter_.Edit();
    const Type type(tensor.dtype(), tensor.dims());
    builder.details(variable).weight = tensor;
    // Other blocks may declare it again.
    for (const Block* block : rewriter_.graph().blocks()) {
      Variable* copy = block->FindLocal(variable.name());
      if (copy && block->Find(variable.name()) == &variable && !tensor.rows &&
          Join(copy->type(), type) != copy->type())
        builder.declaration(*copy).type = type;
    }
    for (Value* argument : rewriter_.graph().top().arguments()) {
      if (argument->home() != &variable || tensor.rows) continue;
      state_->lines.insert_or_assign(argument, line);
      state_->stale_types |= argument->type() != type || !IsFloat(type.dtype());
      builder.SetType(*argument, type);
    }
    rewriter_.state_->constants.clear();
  });
}

Op& Transaction::Rebuild(Op& op, OpSpec spec, const SourceLine& line) {
  Require(op.regions().empty() && !op.Is("feed") && !op.Is("fetch"), Describe(op),
          " has a region, or is an input or an output");
  DeriveAttrs(spec, rewriter_.graph());
  state_->regions.insert(&op.block());
  Op& made = rewriter_.Rebuild(op, std::move(spec));
  for (const Value& result : op.results()) {
    const Type replaced = state_->replaced_types.lookup(&result);
    state_->replaced_types[&made.results()[result.index()]] =
        replaced ? replaced : state_->checkpoint.TypeThen(result);
  }
  state_->lines.insert_or_assign(&made, line);
  state_->stale_types = true;
  return made;
}

Op& Transaction::SetInput(Op& op, std::string_view slot, size_t index, const Pattern& value,
                          SourceLine line) {
  Op* made = nullptr;
  Do(line, [&] {
    Require(Live(op).Input(slot, index), op.type(), " has no input ", slot, "[", index, "]");
    const llvm::SaveAndRestore block(state_->block, &Live(op).block());
    Value& operand = Reach(rewriter_, Make(value, Live(op).Input(slot, index)), *state_->block);
    Op& live = Live(op);
    const Use& use = live.Inputs(slot)[index];
    Require(!live.schema() || !use.BindsName(), op.type(), " finds ", use.get()->name(),
            " by its name");
    MoveAhead(rewriter_, operand, live);
    OpSpec spec(live);
    spec.inputs[&live.SlotOf(use) - live.signature().inputs.data()].values[index] = &operand;
    made = &Rebuild(live, std::move(spec), line);
  });
  return *made;
}

Op& Transaction::SetAttrs(Op& op, const AttrList& attrs, SourceLine line) {
  Op* made = nullptr;
  Do(line, [&] {
    OpSpec spec(Live(op));
    OrRaise(ChangeAttrs(Live(op), attrs, spec));
    made = &Rebuild(Live(op), std::move(spec), line);
  });
  return *made;
}

void Transaction::Erase(Op& op, SourceLine line) {
  Do(line, [&] {
    Op& live = Live(op);
    // A step need not write its state.
    Op& yield = rewriter_.graph().top().yield();
    std::vector<Value*> written;
    for (const Use& use : yield.Inputs(kStateSlot)) {
      if (use.get()->op() != &live) written.push_back(use.get());
    }
    if (written.size() < yield.Inputs(kStateSlot).size())
      rewriter_.Rebuild(yield, OpSpec(yield).In(kStateSlot, written));
    state_->regions.insert(&live.block());
    for (const Value& result : live.results()) {
      for (const Use& use : result.uses())
        Raise(Invalid(Describe(use.user()), " reads ", result.name()));
    }
    Require(ControlRegions(live).empty() || HasEditableArguments(live),
            "other ops may find the values of its region by name");
    if (point() == &live) state_->before = live.next();
    rewriter_.Erase(live);
  });
}

Op& Transaction::Move(Op& op, SourceLine line) {
  Op* moved = nullptr;
  Do(line, [&] {
    Op& live = *(moved = &Live(op));
    Op& before = PlaceIn(live.block());
    Require(!live.Is("feed"), "the inputs stay at the start");
    if (&before.block() != &live.block()) {
      moved = &MoveAcross(rewriter_, live, before.block(), &before);
      auto& heirs = rewriter_.state_->heirs;
      heirs[&live] = moved;
      for (Value& result : live.results()) heirs[&result] = &moved->results()[result.index()];
      return;
    }
    if (&before == &live) return;
    for (const Use& use : live.operands()) {
      Require(!use.get() || !use.get()->op() || use.get()->op()->IsBefore(before), Describe(live),
              " would come before its operand ", use.get() ? use.get()->name() : "");
    }
    for (const Value& result : live.results()) {
      for (const Use& use : result.uses()) {
        if (use.user().IsBefore(before))
          Raise(Invalid(Describe(live), " would come after its reader ", Describe(use.user())));
      }
    }
    rewriter_.Move(live, before);
  });
  return *moved;
}

void Transaction::Inline(Op& op, int64_t times, SourceLine line) {
  Do(line, [&] {
    RefreshTypes();
    Op& live = Live(op);
    state_->regions.insert(&live.block());
    if (point() == &live) state_->before = live.next();
    if (!ControlRegions(live).empty()) {
      InlineRegion(rewriter_, live, times);
      state_->stale_types = true;
      return;
    }
    Require(times == 1, "only the region of a loop or a branch can be repeated");
    std::vector<Value*> operands;
    for (const Use& use : live.operands()) operands.push_back(use.get());
    const auto insert = [&](OpSpec spec) -> Op& { return rewriter_.Create(live, std::move(spec)); };
    Emitter emitter(rewriter_.graph(), insert, state_->known);
    const Terms results =
        oarlock::Inline(OrRaise(ExpandForProgram(live, state_->known)), emitter, operands);
    for (auto [result, term] : llvm::zip(live.results(), results)) {
      Require(term || !result.HasUses(), "its body does not give ", result.name());
      if (result.HasUses()) rewriter_.Substitute(result, *term.get());
    }
    rewriter_.Erase(live);
  });
}

}  // namespace oarlock
