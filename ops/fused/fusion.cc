#include "ops/fused/fusion.h"

#include <algorithm>

#include "ir/body.h"
#include "ir/builder.h"
#include "ir/regions.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace oarlock {
namespace {

using Values = llvm::SmallDenseMap<const Value*, Value*, 16>;

// A tensor that is only listed would be kept alive for nothing.
bool Counts(const SlotSchema* slot) { return slot && !(slot->optional && slot->shape_only); }

// The op on other operands, without homes, and with only the slots and attributes that it reads.
OpSpec Copied(const Op& op, const Values& copies) {
  OpSpec spec(op.type());
  for (const Slot& slot : op.signature().inputs) {
    if (slot.size == 0 || (!Counts(slot.schema) && slot.kind != SlotKind::kAttribute)) continue;
    OpSpec::Input& input = spec.inputs.emplace_back(slot.name, slot.kind);
    for (const Use& use : op.operands(slot)) input.values.push_back(copies.lookup(use.get()));
  }
  for (const Slot& slot : op.signature().outputs) {
    if (slot.schema) spec.outputs.emplace_back(slot.name).results.resize(slot.size);
  }
  for (const Attr& attr : op.stored_attrs()) {
    if (op.schema()->FindDeclared(attr.name.str())) spec.attrs.push_back(attr);
  }
  return spec;
}

void Record(const Op& op, const Op& copy, Values& copies) {
  for (const Slot& slot : op.signature().outputs) {
    for (uint32_t i = 0; i < slot.size; ++i)
      copies[&op.results(slot)[i]] = copy.Output(slot.name.str(), i);
  }
}

const Block& RegionOf(const OpView& op) {
  const Block* region = FusedBlock(op.op());
  Require(region,
          "it must have a region with an argument for each operand, which yields one value");
  return *region;
}

// The types of a region's values for operands that may differ from those in the graph.
class InnerTypes : public OpFacts {
 public:
  Type OperandType(const Op& op, int operand) const override {
    return types.lookup(op.operands()[operand].get());
  }

  llvm::SmallDenseMap<const Value*, Type, 16> types;
};

absl::Status InferFusion(ShapeContext& op) {
  const Block& region = RegionOf(op);
  InnerTypes facts;
  for (const Value* argument : region.arguments())
    facts.types[argument] = op.Input("X", argument->index());
  std::vector<Type> types;
  Dims contents;
  for (const Op& inner : region.ops()) {
    if (inner.Is(kYield)) break;
    const absl::Status status = ApplyShapeRule(inner, facts, types, contents);
    if (!status.ok()) return InContext(status, inner.type().str());
    for (const Value& result : inner.results()) facts.types[&result] = types[result.index()];
  }
  op.Set("Out", facts.OperandType(region.yield(), 0));
  return absl::OkStatus();
}

void InlineRegion(BodyContext& op) {
  const Block& region = RegionOf(op);
  Values copies;
  for (const Value* argument : region.arguments())
    copies[argument] = op.In("X", argument->index()).get();
  for (const Op& inner : region.ops()) {
    if (!inner.Is(kYield)) Record(inner, op.emitter().Emit(Copied(inner, copies)).op(), copies);
  }
  op.Set("Out", op.emitter()(copies.lookup(region.yield().Input(kOutputsSlot))));
}

}  // namespace

llvm::SmallVector<Value*, 4> FusedOperands(const Op& op) {
  llvm::SmallVector<const Use*, 4> uses;
  for (const Use& use : op.operands()) {
    const Slot& slot = op.SlotOf(use);
    if (use.get() && (Counts(slot.schema) || slot.kind == SlotKind::kAttribute))
      uses.push_back(&use);
  }
  std::ranges::sort(uses, {}, [&](const Use* use) {
    return std::tuple(!op.SlotOf(*use).schema, op.SlotOf(*use).schema, use);
  });
  return llvm::map_to_vector<4>(uses, [](const Use* use) { return use->get(); });
}

OpSpec FusionOf(std::span<Op* const> ops) {
  Block& outer = ops.back()->block();
  Builder builder(outer.graph());
  Block& region = builder.AddBlock();
  builder.Link(region, &outer, nullptr);
  // A value that exists only in the region now keeps its name.
  const auto home_for = [&](const Value& value, bool stays_outside) {
    const Declaration declaration = {.type = WithoutSymbols(value.type()),
                                     .source = Declaration::kImplied};
    return stays_outside || region.FindLocal(value.name())
               ? &builder.AddFreshVariable(region, value.name(), declaration)
               : &builder.AddVariable(region, value.name(), declaration);
  };
  const auto is_outside = [&](const Use& use) { return !llvm::is_contained(ops, &use.user()); };
  Values copies;
  std::vector<Value*> operands;
  Value* last = nullptr;
  for (const Op* op : ops) {
    for (Value* operand : FusedOperands(*op)) {
      if (copies.contains(operand)) continue;
      operands.push_back(operand);
      copies[operand] = &builder.AddArgument(region, ValueKind::kBound, *home_for(*operand, true),
                                             operand->type());
    }
    OpSpec spec = Copied(*op, copies);
    for (OpSpec::Output& slot : spec.outputs) {
      for (const auto& [result, value] : llvm::zip(slot.results, op->Outputs(slot.name.str()))) {
        if (op->Writes(value))
          result = {home_for(value, std::ranges::any_of(value.uses(), is_outside)), value.type()};
      }
    }
    const Op& copy = builder.Insert(region, nullptr, spec);
    Record(*op, copy, copies);
    last = &*std::ranges::find_if(copy.results(), &Value::home);
  }
  builder.Insert(region, nullptr, OpSpec(kYield).In(kOutputsSlot, last));
  OpSpec spec("fusion");
  spec.In("X", operands).Out("Out", nullptr, last->type());
  spec.attrs.push_back({"sub_block", AttrKind::kBlock});
  spec.inputs.emplace_back("sub_block", SlotKind::kRegion);
  spec.outputs.emplace_back("sub_block", SlotKind::kRegion);
  spec.regions.push_back(&region);
  return spec;
}

Block& CopyFusedBlock(const Block& region, Block& outer) {
  Builder builder(outer.graph());
  Block& copy = builder.AddBlock();
  builder.Link(copy, &outer, nullptr);
  const auto home_like = [&](const Variable* home) {
    return home ? &builder.AddFreshVariable(copy, home->name(), home->declaration()) : nullptr;
  };
  Values copies;
  for (const Value* argument : region.arguments()) {
    copies[argument] = &builder.AddArgument(copy, ValueKind::kBound, *home_like(argument->home()),
                                            argument->type());
  }
  for (const Op& op : region.ops()) {
    OpSpec spec(op);
    for (OpSpec::Input& slot : spec.inputs) {
      for (Value*& value : slot.values) value = copies.lookup(value);
    }
    for (OpSpec::Output& slot : spec.outputs) {
      for (OpSpec::Result& result : slot.results) result.home = home_like(result.home);
    }
    Record(op, builder.Insert(copy, nullptr, spec), copies);
  }
  return copy;
}

OARLOCK_SCHEMAS {
  // Each op in it rounds as it would by itself. The result may lie on any operand.
  Define("fusion")
      .In("X*")
      .Out("Out")
      .Infer(InferFusion)
      .Body(InlineRegion)
      .InPlace("X", "Out")
      .Is(Trait::kFusion)
      .Is(Trait::kRoundsAsStored)
      .Is(Trait::kOarlockOnly);
}

}  // namespace oarlock
