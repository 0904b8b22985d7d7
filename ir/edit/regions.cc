#include "ir/edit/regions.h"

#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/rewrite/order.h"
#include "llvm/ADT/STLExtras.h"
#include "support/raise.h"

namespace oarlock {
namespace {

// The argument that captures the value of this use, or null.
Value* CaptureOf(const Use& use) {
  if (use.user().SlotOf(use).kind != SlotKind::kRegion) return nullptr;
  return ArgumentOf(use).kind() == ValueKind::kCaptured ? &ArgumentOf(use) : nullptr;
}

}  // namespace

bool Encloses(const Block& outer, const Block& inner) {
  return &outer == &inner || (inner.owner() && Encloses(outer, inner.owner()->block()));
}

void MoveAhead(Rewriter& rewriter, const Value& value, Op& reader) {
  for (Op* op : OrRaise(OpsToMoveAhead(value, reader, rewriter.current().number)))
    rewriter.Move(*op, reader);
}

Value& Reach(Rewriter& rewriter, Value& value, Block& block) {
  if (&value.block() == &block) return value;
  if (!Encloses(value.block(), block)) {
    Require(value.kind() == ValueKind::kCaptured, value.name(),
            " is computed in a loop or a branch, and cannot be read outside it");
    return Reach(rewriter, *OperandOf(value)->get(), block);
  }
  Value* outer = &Reach(rewriter, value, block.owner()->block());
  Op& owner = *block.owner();
  for (const Use& use : owner.RegionOperands()) {
    if (use.get() == outer && CaptureOf(use)) return *CaptureOf(use);
  }
  if (!HasFreeArguments(owner))
    Raise(Invalid("the region of ", Describe(owner), " cannot capture ", value.name()));
  MoveAhead(rewriter, *outer, owner);
  // In the region, its name stands for something else.
  if (block.Find(outer->name()) != outer->home() ||
      std::ranges::count(block.arguments(), outer->home(), &Value::home) > 0)
    outer = rewriter.Create(owner, OpSpec("assign").In("X", outer)).results().data();
  rewriter.EditArguments(owner, {.capture = {outer}});
  return *block.arguments().back();
}

void SubstituteAcross(Rewriter& rewriter, Value& old_value, Value& new_value) {
  const bool outside = Encloses(new_value.block(), old_value.block());
  std::vector<Value*> captures;
  for (const Use& use : old_value.uses()) {
    Value* argument = CaptureOf(use);
    if (!outside && !(argument && Encloses(argument->block(), new_value.block()))) {
      Raise(Invalid(Describe(use.user()), " reads ", old_value.name(),
                    " outside the region that would compute it"));
    }
    // A result hands its name on, so that regions find the new value under it.
    if (argument && (!outside || !old_value.op())) captures.push_back(argument);
  }
  for (Value* argument : captures) SubstituteAcross(rewriter, *argument, new_value);
  if (outside) rewriter.Substitute(old_value, Reach(rewriter, new_value, old_value.block()));
}

void DropUnusedCaptures(Rewriter& rewriter, Block& region) {
  for (Block* block = &region; block->owner(); block = &block->owner()->block()) {
    ArgumentEdit edit;
    for (const Value* argument : block->arguments()) {
      if (argument->kind() == ValueKind::kCaptured && !argument->HasUses())
        edit.drop.push_back(argument);
    }
    if (!edit.drop.empty() && HasFreeArguments(*block->owner()))
      rewriter.EditArguments(*block->owner(), edit);
  }
}

Op& MoveAcross(Rewriter& rewriter, Op& op, Block& block, Op* before) {
  Require(op.regions().empty() && op.IsPure() && !op.Is(kUndef) &&
              std::ranges::none_of(op.operands(), &Use::BindsName),
          Describe(op), " has a region, an effect or state, and cannot leave its block");
  Block& source = op.block();
  Builder& builder = rewriter.Edit();
  // A capture rebuilds the op of each region on the way, which may be `before`.
  const Block* region = before && !before->regions().empty() ? before->regions()[0] : nullptr;
  const bool at_end = !before || before->Is(kYield);
  OpSpec spec(op);
  for (OpSpec::Input& slot : spec.inputs) {
    for (Value*& value : slot.values) value = value ? &Reach(rewriter, *value, block) : nullptr;
  }
  Op& place = at_end ? block.yield() : region ? *region->owner() : *before;
  for (const OpSpec::Input& slot : spec.inputs) {
    for (const Value* value : slot.values) {
      if (value) MoveAhead(rewriter, *value, place);
    }
  }
  for (OpSpec::Output& slot : spec.outputs) {
    for (OpSpec::Result& result : slot.results) {
      if (!result.home) continue;
      Require(!result.home->persistable(), Describe(op), " writes ", result.home->name());
      result.home =
          &builder.AddFreshVariable(block, result.home->name(), result.home->declaration());
    }
  }
  Op& moved = rewriter.Insert(place, spec);
  for (Value& result : op.results()) {
    if (result.HasUses()) SubstituteAcross(rewriter, result, moved.results()[result.index()]);
  }
  DropUnusedCaptures(rewriter, block);
  Require(!op.HasUsedResults(), Describe(op), " is still read where it stood");
  rewriter.Erase(op);
  DropUnusedCaptures(rewriter, source);
  return moved;
}

Block& AddRegion(Rewriter& rewriter, Op& before, bool loop, Value& condition,
                 std::span<Value* const> carried) {
  Builder& builder = rewriter.Edit();
  Block& region = builder.AddBlock();
  builder.Link(region, &before.block(), nullptr);
  OpSpec spec(loop ? "while" : "conditional_block");
  spec.In(loop ? "Condition" : "Cond", &condition);
  spec.attrs.push_back({"sub_block", AttrKind::kBlock});
  if (!loop) spec.Attr("is_scalar_condition", true);
  const Type scopes = Type::Unranked(TypeKind::kScopes);
  spec.Out(loop ? "StepScopes" : "Scope",
           &builder.AddFreshVariable(before.block(), "_scope", {scopes}), scopes);
  OpSpec::Input read{loop ? "X" : "Input", SlotKind::kNames};
  OpSpec::Output written{"Out", SlotKind::kNames};
  OpSpec::Output results{"sub_block", SlotKind::kRegion};
  std::vector<Value*> arguments;
  for (const Value* value : carried) {
    arguments.push_back(
        &builder.AddArgument(region, ValueKind::kCarried, *value->home(), value->type()));
    if (loop && value != &condition) read.names.emplace_back(value->name());
    written.names.emplace_back(value->name());
    results.results.push_back({value->home(), value->type()});
  }
  builder.Insert(region, nullptr, OpSpec(kYield).In(kCarriedSlot, arguments));
  spec.inputs.append({read, {"sub_block", SlotKind::kRegion, {carried.begin(), carried.end()}}});
  spec.outputs.append({written, results});
  spec.regions.push_back(&region);
  rewriter.Create(before, std::move(spec));
  return region;
}

}  // namespace oarlock
