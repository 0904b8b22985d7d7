// Ops with other slots, and regions with other arguments.
#include <algorithm>

#include "ir/names.h"
#include "ir/regions.h"
#include "ir/rewrite/state.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

template <typename Slots>
auto& RegionSlot(Slots& slots) {
  return *std::ranges::find_if(slots,
                               [](const auto& slot) { return slot.kind == SlotKind::kRegion; });
}

template <typename Slots>
void EditNames(Slots& slots, const llvm::DenseSet<const void*>& dropped,
               std::span<const Symbol> added) {
  for (auto& slot : slots) {
    if (slot.kind != SlotKind::kNames) continue;
    std::erase_if(slot.names, [&](Symbol name) { return dropped.contains(name.key()); });
    for (Symbol name : added) {
      if (std::ranges::find(slot.names, name) == slot.names.end()) slot.names.push_back(name);
    }
  }
}

}  // namespace

// The new op takes the uses and the place of the old one, which is left for the caller to erase.
Op& Rewriter::Swap(Op& op, const OpSpec& spec) {
  Edit();
  Op& made = Insert(op, spec);
  llvm::DenseMap<std::pair<const Variable*, const void*>, Value*> heirs;
  for (Value& result : made.results()) {
    heirs[{result.home(), made.SlotOf(result).name.key()}] = &result;
    heirs.try_emplace({result.home(), nullptr}, &result);
  }
  const bool whole = state_->rewrite.whole;
  const bool comparable = options_.before_replace && ControlRegions(op).empty() && !whole;
  if (whole) state_->heirs[&op] = &made;
  for (Value& result : op.results()) {
    Value* heir = heirs.lookup({result.home(), op.SlotOf(result).name.key()});
    if (!heir) heir = heirs.lookup({result.home(), nullptr});
    if (whole && heir) state_->heirs[&result] = heir;
    if (!result.HasUses()) continue;
    OARLOCK_CHECK(heir);
    if (comparable) options_.before_replace(*this, result, *heir);
    for (const Use& use : result.uses()) Touch(&use.user());
    builder_.ReplaceAllUses(result, *heir);
  }
  return made;
}

Op& Rewriter::Rebuild(Op& op, OpSpec spec) {
  const uint32_t first_fresh = graph().variable_id_bound();
  for (OpSpec::Output& slot : spec.outputs) {
    if (!op.Outputs(slot.name.str()).empty()) continue;
    for (OpSpec::Result& result : slot.results) {
      if (result.home) continue;
      result.home = &builder_.AddFreshVariable(op.block(), absl::StrCat(spec.type, ".tmp"),
                                               {.source = Declaration::kImplied});
    }
  }
  const bool overwrote = OverwritesOperand(op) && !state_->maybe_overwriting.contains(&op);
  Op& made = Swap(op, spec);
  if (!overwrote) state_->maybe_overwriting.insert(&made);
  Remove(op);
  if (graph().variable_id_bound() == first_fresh) return made;
  std::vector<Type> types;
  Dims contents;
  ApplyShapeRule(made, OpFacts::FromGraph(), types, contents).IgnoreError();
  for (Value& result : made.results()) {
    if (!result.home() || result.home()->id() < first_fresh) continue;
    state_->fresh.insert(&result);
    CompleteResult(made, result, types[result.index()]);
  }
  return made;
}

Op& Rewriter::EditArguments(Op& op, const ArgumentEdit& edit) {
  OARLOCK_CHECK(op.regions().size() == 1);
  Edit();
  Block& body = *op.regions()[0];
  llvm::DenseSet<const Value*> dropped(edit.drop.begin(), edit.drop.end());
  llvm::DenseMap<const Value*, Value*> operands;  // By argument, as are the next.
  llvm::DenseMap<const Value*, Value*> yielded;
  llvm::DenseMap<const Value*, Type> result_types;
  llvm::DenseMap<const Variable*, Value*> arguments;
  for (size_t i = 0; i < op.RegionOperands().size(); ++i) {
    Value* argument = body.arguments()[i];
    operands[argument] = op.RegionOperands()[i].get();
    if (!dropped.contains(argument)) arguments[argument->home()] = argument;
    if (argument->kind() != ValueKind::kCarried) continue;
    yielded[argument] = body.yield().Inputs(kCarriedSlot)[i].get();
    result_types[argument] = op.RegionResults()[i].type();
  }
  llvm::DenseSet<const void*> dropped_names;
  for (const Value* argument : edit.drop) dropped_names.insert(Symbol(argument->name()).key());

  std::vector<Symbol> added_names;
  for (Value* outer : edit.carry) {
    Value* captured = arguments.lookup(outer->home());
    if (captured && captured->kind() == ValueKind::kCarried) continue;
    Value& argument =
        builder_.AddArgument(body, ValueKind::kCarried, *outer->home(), outer->type());
    if (captured) {
      builder_.ReplaceAllUses(*captured, argument);
      dropped.insert(captured);
    }
    arguments[outer->home()] = yielded[&argument] = &argument;
    operands[&argument] = outer;
    result_types[&argument] = outer->type();
    added_names.emplace_back(outer->name());
  }
  OpSpec spec(op);
  EditNames(spec.outputs, dropped_names, added_names);
  for (Value* outer : edit.capture) {
    Value*& argument = arguments[outer->home()];
    if (argument) continue;
    argument = &builder_.AddArgument(body, ValueKind::kCaptured, *outer->home(), outer->type());
    operands[argument] = outer;
    added_names.emplace_back(outer->name());
  }
  EditNames(spec.inputs, dropped_names, added_names);

  auto& inputs = RegionSlot(spec.inputs).values = {};
  auto& results = RegionSlot(spec.outputs).results = {};
  std::vector<Value*> carried;
  for (const Value* argument : body.arguments()) {
    if (dropped.contains(argument) || !operands.contains(argument)) continue;
    inputs.push_back(operands[argument]);
    if (argument->kind() != ValueKind::kCarried) continue;
    carried.push_back(yielded[argument]);
    results.push_back({argument->home(), result_types[argument]});
  }
  Op& yield = body.yield();
  record_->SetSite(builder_.Insert(body, nullptr, OpSpec(yield).In(kCarriedSlot, carried)),
                   record_->SiteOf(yield));
  for (const Use& use : yield.operands()) Release(use);
  builder_.Erase(yield);
  builder_.RemoveArgumentsIf(body,
                             [&](const Value& argument) { return dropped.contains(&argument); });
  return Rebuild(op, std::move(spec));
}

// A weight that was made in a region reaches it through each op around it.
void Rewriter::CaptureWeights() {
  State& state = *state_;
  const auto take = [&](Block& region, std::span<Value* const> outer) {
    Op& owner = *region.owner();
    OpSpec spec(owner);
    std::vector<Symbol> names;
    for (Value* value : outer) {
      RegionSlot(spec.inputs).values.push_back(value);
      names.emplace_back(value->name());
    }
    EditNames(spec.inputs, {}, names);
    const Site site = record_->SiteOf(owner);
    record_->SetSite(Rebuild(owner, std::move(spec)), site);
  };
  Block* region = state.weight_arguments.empty() ? nullptr : &state.weight_arguments[0]->block();
  while (region && region->owner()) {
    Block& outer = region->owner()->block();
    std::vector<Value*> values = state.weights;
    if (outer.owner()) {
      for (Value*& value : values)
        value = &builder_.AddArgument(outer, ValueKind::kCaptured, *value->home(), value->type());
    }
    take(*std::exchange(region, &outer), values);
  }
  state.weights.clear();
  state.weight_arguments.clear();
}

}  // namespace oarlock
