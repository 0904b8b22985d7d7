#include "ops/retype.h"

#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

class RetypedFacts : public OpFacts {
 public:
  RetypedFacts(DType from, DType to) : from_(from), to_(to) {}

  Type OperandType(const Op& op, int operand) const override {
    const Type type = OpFacts::OperandType(op, operand);
    return IsRetyped(op.operands()[operand], from_) ? type.WithDType(to_) : type;
  }

 private:
  DType from_;
  DType to_;
};

// By position; empty if the shape rule fails.
std::vector<Type> ResultTypes(const Op& op, DType from, DType to) {
  std::vector<Type> types;
  Dims contents;
  if (!ApplyShapeRule(op, RetypedFacts(from, to), types, contents).ok()) types.clear();
  return types;
}

Value& NewCast(Rewriter& rewriter, Value& x, DType to) {
  OpSpec cast("cast");
  cast.In("X", &x).Out("Out", nullptr, x.type().WithDType(to));
  cast.Attr("in_dtype", static_cast<int>(x.type().dtype())).Attr("out_dtype", static_cast<int>(to));
  return rewriter.Create(cast);
}

Value& CastFor(Rewriter& rewriter, const Op& reader, Value& x, DType to) {
  Value* source = x.op() && x.op()->Is("cast") ? x.op()->Input("X") : nullptr;
  if (source && source->type().dtype() == to && Widens(to, x.type().dtype()) &&
      source->stop_gradient() == x.stop_gradient())
    return *source;
  for (const Use& use : x.uses()) {
    Value* cast = use.user().Is("cast") ? use.user().Output("Out") : nullptr;
    if (cast && cast->type().dtype() == to && use.user().IsBefore(reader) && !cast->stop_gradient())
      return *cast;
  }
  return NewCast(rewriter, x, to);
}

}  // namespace

bool IsRetyped(const Use& use, DType from) {
  const SlotSchema* slot = use.user().SlotOf(use).schema;
  return use.get() && use.get()->type().dtype() == from && slot && !slot->setup_data &&
         (slot->role != SlotRole::kWide || from != DType::kF32);
}

bool CanRetype(const Op& op, DType from, DType to) {
  const Value* main = MainResult(op);
  // A table is not widened, but gains most from being narrowed.
  const bool as_stored =
      HasTrait(op, Trait::kRoundsAsStored) && !(HasTrait(op, Trait::kLooksUp) && IsHalf(to));
  if (!op.schema() || !op.regions().empty() || !main || main->type().dtype() != from ||
      op.Is("cast") || HasTrait(op, Trait::kForwards) || as_stored)
    return false;
  const auto is_fixed = [&](const Use& use) {
    return IsRetyped(use, from) && (use.BindsName() || !use.get()->type().dense() ||
                                    op.SlotOf(use).schema->may_be_undefined);
  };
  if (std::ranges::any_of(op.operands(), is_fixed)) return false;
  const std::vector<Type> types = ResultTypes(op, from, to);
  return !types.empty() && types[main->index()].dense() && types[main->index()].dtype() == to;
}

std::vector<Value*> Retyped(Rewriter& rewriter, Op& op, DType from, DType to,
                            std::pair<const Value*, Value*> known) {
  const std::vector<Type> types = ResultTypes(op, from, to);
  const auto changes = [&](const Value& result) {
    return op.Writes(result) && result.type().dtype() == from &&
           types[result.index()].dtype() == to;
  };
  OpSpec spec(op);
  const Use* use = op.operands().data();
  for (OpSpec::Input& slot : spec.inputs) {
    for (Value*& operand : slot.values) {
      if (!IsRetyped(*use++, from)) continue;
      operand = operand == known.first ? known.second : &CastFor(rewriter, op, *operand, to);
    }
  }
  const Value* old = op.results().data();
  for (OpSpec::Output& slot : spec.outputs) {
    for (OpSpec::Result& result : slot.results) {
      if (changes(*old++)) result = {nullptr, result.type.WithDType(to)};
    }
  }
  // Create sorts the slots, so results are found again by name.
  const Op& made = *rewriter.Create(std::move(spec)).op();
  std::vector<Value*> results;
  for (const Value& result : op.results()) {
    const Slot& slot = op.SlotOf(result);
    Value* next =
        result.home() ? made.Output(slot.name.str(), result.index() - slot.begin) : nullptr;
    if (next && changes(result)) {
      if (result.stop_gradient()) {
        Declaration& declared = Builder(rewriter.graph()).declaration(*next->home());
        declared.flags.stop_gradient = Flag::kTrue;
        declared.source = Declaration::kFile;
      }
      const bool wanted = result.HasUses() || &result == MainResult(op);
      next = wanted ? &NewCast(rewriter, *next, from) : nullptr;
    }
    results.push_back(next);
  }
  return results;
}

}  // namespace oarlock
