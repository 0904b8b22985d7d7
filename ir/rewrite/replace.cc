// Replacing one value by another: when that is allowed, and what becomes of the name.
#include <algorithm>

#include "ir/dims.h"
#include "ir/names.h"
#include "ir/regions.h"
#include "ir/rewrite/complete.h"
#include "ir/rewrite/order.h"
#include "ir/rewrite/state.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "support/raise.h"

namespace oarlock {
namespace {

// More ops than any pattern has.
constexpr size_t kMaxBypassed = 64;

bool IsBound(const Value& value) { return std::ranges::any_of(value.uses(), &Use::BindsName); }

bool MayChangeHome(const Value& value, const Variable& home) {
  const Op* op = value.op();
  if (IsPinned(value) || op->Is(kUndef) || op->HidesAlias() || value.home()->persistable())
    return false;
  // Paddle cannot tell two results of one name apart.
  return std::ranges::count(op->results(), &home, &Value::home) == 0;
}

// The attributes that speak of an op's result rather than of the op.
bool MarksResult(const Attr& attr) {
  if (attr.name == "op_role") return !attr.value.ints.empty() && (attr.value.ints[0] & kLossRole);
  return attr.name == "op_role_var" && !attr.value.strings.empty();
}

bool HasMarkedResult(const Op* op) {
  return op && std::ranges::any_of(op->stored_attrs(), MarksResult);
}

AttrList WithMarksOf(const Op& source, const Op& target) {
  AttrList attrs = target.stored_attrs();
  for (const Attr& attr : source.stored_attrs()) {
    if (!MarksResult(attr) && attr.name != "out_threshold") continue;
    std::erase_if(attrs, [&](const Attr& old) { return old.name == attr.name; });
    attrs.push_back(attr);
  }
  return attrs;
}

// Quantisers leave these on an op for a back end to read, and no schema declares them.
const Attr* FindQuantisation(const Op& op) {
  for (const Attr& attr : op.stored_attrs()) {
    const std::string_view name = attr.name.str();
    if (!name.ends_with("_scale") && name != "enable_int8" && name != "quantization_type") continue;
    const bool declared = op.schema() && FindAttr(op.schema()->defaults, name);
    if (!declared && attr.value != AttrValue(false)) return &attr;
  }
  return nullptr;
}

bool Reads(const Op& op, const Variable& variable) {
  return std::ranges::any_of(
      op.operands(), [&](const Use& use) { return use.get() && use.get()->home() == &variable; });
}

// An op without a schema pins its results, since it may find them by name, but a new one has no
// name to go by yet. It must not overwrite an operand, so an old value that it reads has to move.
bool NewUnknownOpMayTakeOver(const Op& op, const Value& old_value) {
  if (op.schema() || !op.regions().empty() ||
      std::ranges::count(op.results(), old_value.home(), &Value::home) > 0)
    return false;
  const Op& writer = *old_value.op();
  const bool movable = writer.schema() && writer.regions().empty() && !writer.Is("feed") &&
                       !writer.Is(kUndef) && !old_value.home()->persistable() &&
                       std::ranges::none_of(writer.operands(), &Use::BindsName);
  return std::ranges::all_of(op.operands(), [&](const Use& use) {
    return !use.get() || use.get()->home() != old_value.home() ||
           (use.get() == &old_value && movable);
  });
}

std::vector<uint8_t> CountWrites(const Graph& graph) {
  std::vector<uint8_t> writes(graph.variable_id_bound());
  const auto count = [&](const Value& value) {
    uint8_t& known = writes[value.home()->id()];
    known = std::min(known + 1, 2);
  };
  for (const Value* argument : graph.top().arguments()) count(*argument);
  for (const Block* block : graph.blocks()) {
    for (const Op& op : block->ops()) {
      for (const Value& result : op.results()) {
        if (op.Writes(result)) count(result);
      }
    }
  }
  return writes;
}

}  // namespace

Rewriter::Naming Rewriter::NamingFor(const Value& old_value, const Value& new_value) const {
  const Variable& old_home = *old_value.home();
  const Variable& new_home = *new_value.home();
  if (&old_home == &new_home) return Naming::kKeep;
  if (old_value.op() && state_->fresh.contains(&new_value) &&
      (MayChangeHome(new_value, old_home) || NewUnknownOpMayTakeOver(*new_value.op(), old_value)))
    return Naming::kTakeOver;
  if (!IsBound(old_value)) return Naming::kKeep;
  const bool same_flags =
      !old_home.persistable() && old_home.stop_gradient() == new_home.stop_gradient();
  return same_flags && MayChangeHome(new_value, old_home) && !Reads(*new_value.op(), old_home)
             ? Naming::kTakeOver
             : Naming::kCopy;
}

// Looks at the ops between `old_value` and the values from which `new_value` is made.
bool Rewriter::MayBypass(const Value& old_value, const Value& new_value) {
  const uint32_t number = state_->rewrite.number;
  const bool keep_gradients = goal() <= Goal::kUnstated && !old_value.stop_gradient();
  llvm::SmallPtrSet<const Value*, 8> sources;
  llvm::SmallVector<const Value*, 8> made = {&new_value};
  for (size_t i = 0; i < made.size() && i < kMaxBypassed; ++i) {
    const Op* op = made[i]->op();
    if (!op || !state_->open || op->origin() != number) {
      sources.insert(made[i]);
      continue;
    }
    if (goal() == Goal::kTraining && keep_gradients && !op->operands().empty() &&
        !(op->schema() && op->schema()->differentiable)) {
      return Decline(op->type(), " has no gradient");
    }
    for (const Use& use : op->operands()) {
      if (use.get()) made.push_back(use.get());
    }
  }
  const Op* earliest = old_value.op();
  bool from_argument = false;
  for (const Value* source : sources) {
    from_argument |= !source->op();
    if (source->op() && earliest && source->op()->IsBefore(*earliest)) earliest = source->op();
  }

  // Each value comes with the first one on the way to it that stops gradients.
  llvm::SmallVector<std::pair<const Value*, const Value*>, 8> passed = {{&old_value, nullptr}};
  for (size_t i = 0; i < passed.size() && i < kMaxBypassed; ++i) {
    auto [value, stop] = passed[i];
    if (sources.contains(value)) {
      if (keep_gradients && stop && !value->stop_gradient())
        return Decline(stop->name(), " stops gradients");
      continue;
    }
    const Op* op = value->op();
    if (!op || (!from_argument && op->IsBefore(*earliest))) continue;
    const bool twin = new_value.op() && &new_value.op()->stored_attrs() == &op->stored_attrs();
    if (const Attr* attr = twin || (i > 0 && !value->HasOneUse()) ? nullptr : FindQuantisation(*op))
      return Decline(op->type(), " would lose its quantisation attribute ", attr->name);
    if (twin && op->type() == new_value.op()->type()) continue;
    for (const Use& use : op->operands()) {
      if (use.get()) passed.emplace_back(use.get(), stop || !value->stop_gradient() ? stop : value);
    }
  }
  return true;
}

bool Rewriter::MayReplace(const Value& old_value, const Value& new_value) {
  if (!state_->fault.empty()) return Decline(state_->fault);
  if (&old_value == &new_value) return Decline("the replacement is the value itself");
  if (&old_value.block() != &new_value.block())
    return Decline(new_value.name(), " is in another block");
  if (!MayBeSameType(old_value.type(), new_value.type()))
    return Decline("the type would change from ", old_value.type(), " to ", new_value.type());
  const Op* op = old_value.op();
  const Naming naming = NamingFor(old_value, new_value);
  if (naming == Naming::kCopy) {
    // A copy is no gain over a copy or a small constant.
    const bool no_gain = !op || op->Is("assign") || (op->operands().empty() && new_value.op());
    if (no_gain || !old_value.type().dense())
      return Decline("the name ", old_value.name(), " has to stay");
  }
  if (goal() == Goal::kRun) return true;
  const bool fresh = state_->fresh.contains(&new_value);
  if (goal() <= Goal::kUnstated && !fresh && new_value.home()->id() < state_->first_variable &&
      old_value.stop_gradient() != new_value.stop_gradient()) {
    return Decline("stop_gradient differs between ", old_value.name(), " and ", new_value.name());
  }
  // A gradient op finds forward values by name, and so would see a later write.
  if (goal() == Goal::kTraining && !fresh) {
    std::vector<uint8_t>& writes = state_->writes;
    if (writes.empty()) writes = CountWrites(graph());
    for (const Variable* home : {old_value.home(), new_value.home()}) {
      if (home->id() < writes.size() && writes[home->id()] > 1)
        return Decline(home->name(), " is written more than once");
    }
  }
  if (!fresh && naming != Naming::kCopy && HasMarkedResult(op))
    return Decline(op->type(), " marks the loss or a parameter's gradient");
  return !state_->root || MayBypass(old_value, new_value);
}

void Rewriter::Redirect(Value& old_value, Value& new_value) {
  State& state = *state_;
  Edit();
  if (options_.before_replace && !state.rewrite.whole)
    options_.before_replace(*this, old_value, new_value);
  Op* old_op = old_value.op();
  Value* named = &new_value;
  Variable& new_home = *new_value.home();
  const Naming naming = NamingFor(old_value, new_value);
  const bool trades_homes = naming == Naming::kTakeOver && !new_value.op()->schema() &&
                            Reads(*new_value.op(), *old_value.home());
  if (state.fresh.contains(&new_value) && (naming != Naming::kTakeOver || trades_homes) &&
      old_value.stop_gradient()) {
    builder_.declaration(new_home).flags.stop_gradient = Flag::kTrue;
    builder_.declaration(new_home).source = Declaration::kFile;
  }
  switch (naming) {
    case Naming::kKeep:
      state.successors[old_value.home()] = new_value.home();
      break;
    case Naming::kTakeOver:
      state.successors[new_value.home()] = old_value.home();
      state.maybe_orphans.push_back(new_value.home());
      builder_.SetHome(new_value, old_value.home());
      if (trades_homes) {
        builder_.declaration(new_home).type = old_value.home()->type();
        builder_.SetHome(old_value, &new_home);
      }
      state.maybe_overwriting.insert(new_value.op());
      for (const Use& use : new_value.uses()) state.maybe_overwriting.insert(&use.user());
      break;
    case Naming::kCopy: {
      Op* producer = new_value.op();
      Op& before = producer && old_op->IsBefore(*producer) ? *producer->next() : *old_op;
      Op& copy = Create(
          before,
          OpSpec("assign").In("X", &new_value).Out("Out", old_value.home(), old_value.type()));
      builder_.SetAttrs(copy, WithMarksOf(*old_op, copy));
      named = copy.results().data();
    }
  }
  if (old_op && state.fresh.erase(&new_value)) {
    builder_.SetAttrs(*new_value.op(), WithMarksOf(*old_op, *new_value.op()));
    // Later ops' types hold the symbols of the old one.
    if (old_value.type().ranked() && !new_value.type().IsStatic() && !state.rewrite.whole)
      builder_.SetType(new_value, old_value.type());
  }
  llvm::SmallVector<Use*, 4> uses;
  for (Use& use : old_value.uses()) {
    if (&use.user() != new_value.op()) uses.push_back(&use);
  }
  for (Use* use : uses)
    SetOperand(*use, named != &new_value && use->BindsName() ? named : &new_value);
  if (old_op) state.maybe_dead.push_back(old_op);
}

bool Rewriter::Replace(Value& old_value, Value& new_value) {
  if (!MayReplace(old_value, new_value)) return false;
  Redirect(old_value, new_value);
  return true;
}

bool Rewriter::Replace(Op& op, std::span<Value* const> new_values) {
  OARLOCK_CHECK(new_values.size() == op.results().size());
  for (const Value& result : op.results()) {
    const Value* new_value = new_values[result.index()];
    const bool rebuilt = options_.is_rebuilt && llvm::all_of(result.uses(), options_.is_rebuilt);
    if (!new_value && result.HasUses() && !rebuilt)
      return Decline("its result ", result.name(), " is read too");
    if (new_value && !MayReplace(result, *new_value)) return false;
  }
  for (Value& result : op.results()) {
    if (Value* new_value = new_values[result.index()]) Redirect(result, *new_value);
  }
  if (!op.HasUsedResults()) Erase(op);
  return true;
}

bool Rewriter::Replace(std::span<Value* const> old_values, std::span<Value* const> new_values) {
  OARLOCK_CHECK(old_values.size() == new_values.size());
  for (const auto [old_value, new_value] : llvm::zip(old_values, new_values)) {
    if (!MayReplace(*old_value, *new_value)) return false;
    if (llvm::count(new_values, new_value) > 1)
      return Decline(new_value->name(), " would stand for two values");
  }
  const absl::StatusOr<Reordering> order = Reorder(old_values, new_values, state_->rewrite.number);
  if (!order.ok()) return Decline(order.status().message());
  if (!order->inner_uses.empty())
    return Decline("the replacement reads ", order->inner_uses[0]->get()->name());
  for (Op* op : order->ops) Move(*op, *order->before);
  for (const auto [old_value, new_value] : llvm::zip(old_values, new_values))
    Redirect(*old_value, *new_value);
  return true;
}

void Rewriter::Substitute(Value& old_value, Value& new_value) {
  if (&old_value == &new_value) return;
  Edit();
  Reordering order =
      OrRaise(Reorder(std::array{&old_value}, std::array{&new_value}, state_->rewrite.number));
  // An argument has no op that could hand its name on. What finds it by name goes on reading it.
  for (Use& use : old_value.uses()) {
    if (old_value.op() || !use.BindsName()) continue;
    const Op& user = use.user();
    const bool captures = user.SlotOf(use).kind == SlotKind::kRegion &&
                          ArgumentOf(use).kind() == ValueKind::kCaptured;
    Require(captures || (user.schema() && !user.schema()->tied.empty()), user.type(), " finds ",
            old_value.name(), " by its name");
    order.inner_uses.push_back(&use);
  }
  for (Op* op : order.ops) Move(*op, *order.before);
  for (Use* use : order.inner_uses) builder_.SetOperand(*use, nullptr);
  Redirect(old_value, new_value);
  for (Use* use : order.inner_uses) builder_.SetOperand(*use, &old_value);
}

bool Rewriter::Replace(Op& op, Value& new_value) {
  const Value* result = MainResult(op);
  if (!result) return Decline(op.type(), " has no main result");
  llvm::SmallVector<Value*, 6> new_values(op.results().size());
  new_values[result->index()] = &new_value;
  return Replace(op, std::span(new_values.data(), new_values.size()));
}

bool Rewriter::Replace(Op& op, OpSpec spec) {
  AddResultIfUnknown(spec, graph());
  Value* result = MainResult(Create(op, std::move(spec)));
  return result ? Replace(op, *result) : Decline("the new op has no main result");
}

}  // namespace oarlock
