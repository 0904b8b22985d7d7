// Walks bodies and regions, and decides for each op whether it becomes nodes, is opened in turn, or
// is left to its own kernel.
#include <algorithm>

#include "ir/devices.h"
#include "ir/regions.h"
#include "kernels/body_kernel.h"
#include "kernels/codegen/dataflow.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/paddle/formula.h"

namespace oarlock::codegen {
namespace {

using Refs = std::vector<Ref>;  // By position; one that is absent has no type.

void RequireKnown(bool known) {
  if (!known) Raise(Unsupported("its sizes depend on its data"));
}

class Lowering {
 public:
  explicit Lowering(const KernelSetup& setup) : setup_(setup), op_(setup.op()) {}

  Dataflow Run() && {
    Refs operands;
    for (const Use& use : op_.operands()) operands.push_back(Read(use));
    const auto has_elements = [&](const Value& result) {
      return op_.Writes(result) && setup_.facts().ResultType(op_, result.index()).size() != 0;
    };
    if (std::ranges::none_of(op_.results(), has_elements)) return std::move(flow_);
    Refs results(op_.results().size());
    if (HasTrait(op_, Trait::kPrimitive)) {
      const std::optional<Ref> out = LowerPrimitive(flow_, setup_, operands);
      if (!out) Raise(Unsupported("its element type is not supported"));
      results[op_.Output("Out")->index()] = *out;
    } else if (const Block* region = FusedBlock(op_)) {
      results[0] = OpenRegion(*region, operands);
    } else {
      results = OpenBody(OrRaise(ExpandForKernel(setup_)), operands, 0);
    }
    std::vector<int> taken;
    for (const Value& result : op_.results()) {
      const SlotSchema* slot = op_.SlotOf(result).schema;
      const Type type = setup_.facts().ResultType(op_, result.index());
      if (!results[result.index()].type || !has_elements(result) || !type ||
          (slot && slot->auxiliary && !result.HasUses()))
        continue;
      Ref ref = flow_.Convert(results[result.index()], type.dtype());
      const Node& node = flow_.nodes[ref.node];
      if (node.kind == Node::kOperand || !ref.IsRun() || node.type.size() != ref.type.size() ||
          llvm::is_contained(taken, ref.node) || (!type.IsStatic() && node.type != ref.type))
        ref = flow_.Copy(ref);
      flow_.results.emplace_back(result.index(), taken.emplace_back(ref.node));
    }
    return std::move(flow_);
  }

 private:
  Ref Read(const Use& use) {
    const Slot& slot = op_.SlotOf(use);
    const Operand operand = setup_.In(slot.name.str(), static_cast<int>(use.index() - slot.begin));
    flow_.operands.push_back(-1);
    if (operand.index != use.index()) return {};
    if (!use.ReadsData()) return {-1, operand.type, Selection::Whole(operand.type.dims())};
    RequireKnown(operand.type.IsStatic());
    const Tensor* known = setup_.facts().Data(op_, use.index());
    // Setup data lies on the host, wherever the op runs.
    Ref ref = known && IsSetupData(use) ? flow_.Table(*known)
                                        : flow_.Add({.kind = Node::kOperand,
                                                     .type = operand.type,
                                                     .position = use.index(),
                                                     .constant = operand.constant});
    flow_.operands.back() = ref.node;
    ref.known = known;
    return ref;
  }

  Refs OperandsOf(const Op& op) const {
    Refs operands;
    for (const Use& use : op.operands()) operands.push_back(values_.lookup(use.get()));
    return operands;
  }

  Refs OpenBody(Expansion expansion, const Refs& operands, int depth) {
    const Block& block = expansion.graph->top();
    const std::vector<Value*> results = expansion.results;
    for (const auto& [argument, operand] : llvm::zip(expansion.operands, operands)) {
      if (!argument || !argument->HasUses()) continue;
      values_[argument] = operand.node < 0 ? Ref{-1, argument->type(), operand.at}
                                           : flow_.Convert(operand, argument->type().dtype());
    }
    const size_t body = flow_.bodies.size();
    flow_.bodies.push_back(std::move(expansion));
    for (const Op& op : block.ops()) {
      if (op.Is(kYield)) break;
      const Tensor* known =
          op.results().size() == 1 ? flow_.bodies[body].known.Data(op.results()[0]) : nullptr;
      if (known) {
        (values_[op.results().data()] = flow_.Table(*known)).known = known;
        continue;
      }
      std::vector<Type> types;
      for (const Value& result : op.results()) types.push_back(result.type());
      Visit(op, OperandsOf(op), std::move(types), /*fused=*/false, depth);
    }
    Refs refs;
    for (const Value* result : results) refs.push_back(values_.lookup(result));
    return refs;
  }

  // The region's own types may be open, so the shape rules run again.
  Ref OpenRegion(const Block& region, const Refs& operands) {
    for (const Value* argument : region.arguments())
      values_[argument] = operands[argument->index()];
    for (const Op& op : region.ops()) {
      if (op.Is(kYield)) break;
      const Refs own = OperandsOf(op);
      std::vector<Type> types;
      Dims contents;
      OrRaise(ApplyShapeRule(op, RefFacts(own), types, contents));
      Visit(op, own, std::move(types), /*fused=*/true, 0);
    }
    return values_.lookup(region.yield().Input(kOutputsSlot));
  }

  void Visit(const Op& op, const Refs& operands, std::vector<Type> types, bool fused, int depth) {
    RefFacts facts(operands);
    facts.results = std::move(types);
    bool has_elements = false;
    for (const Value& result : op.results()) {
      const Type type = facts.results[result.index()];
      if (!op.Writes(result)) continue;
      RequireKnown(type.IsStatic());
      has_elements |= type.size() > 0;
    }
    const Refs results = has_elements ? Results(OpView(op, facts), operands, fused, depth)
                                      : Refs(op.results().size());
    for (const Value& result : op.results()) {
      const Type type = facts.results[result.index()];
      if (!result.HasUses()) continue;
      const Ref& given = results[result.index()];
      if (!op.Writes(result) || (type.size() > 0 && (!given.type || given.at.dims != type.dims())))
        Raise(Unsupported(op.type(), " does not give its result ", op.SlotOf(result).name));
      values_[&result] =
          type.size() == 0 ? flow_.Filled(type, 0) : flow_.Convert(given, type.dtype());
    }
  }

  Refs Results(const OpView& view, const Refs& operands, bool fused, int depth) {
    const Op& op = view.op();
    Refs results(op.results().size());
    if (AsFormula(view, operands, results)) return results;
    for (const Use& use : op.operands())
      RequireKnown(!IsSetupData(use) || operands[use.index()].known);
    if (const std::optional<Ref> out = LowerPrimitive(flow_, view, operands)) {
      results[op.Output("Out")->index()] = *out;
      return results;
    }
    // A kernel of the op's own is tuned, but it ends a chain and copies what could be a view.
    const Schema* schema = op.schema();
    if (schema && schema->body &&
        (fused || schema->view || !FindKernel(setup_.device(), view.type()))) {
      Require(depth < kMaxNesting, "the body of ", op.type(), " never ends");
      return OpenBody(OrRaise(Expand(op, view.facts())), operands, depth + 1);
    }
    Node call{.kind = Node::kCall, .inputs = operands, .op = &op};
    for (const Use& use : op.operands()) {
      Ref& input = call.inputs[use.index()];
      if (!use.ReadsData() || IsSetupData(use)) input.node = -1;
      if (input.node >= 0 &&
          input.at.RunOffset(input.type.dtype()).value_or(1) % kDeviceAlignment != 0)
        input = flow_.Copy(input);
    }
    flow_.Add(std::move(call));
    for (const Value& result : op.results()) {
      if (!op.Writes(result)) continue;
      results[result.index()] = flow_.Add({.kind = Node::kCallResult,
                                           .type = view.facts().ResultType(op, result.index()),
                                           .position = result.index()});
    }
    return results;
  }

  // With the formula that the op's own kernel has, so that fusing it changes no bit.
  bool AsFormula(const OpView& op, const Refs& operands, Refs& results) {
    const elementwise::FormulaOp* kind = elementwise::FindFormulaOp(op.type());
    const Type out = kind ? op.Output(kind->result) : Type();
    const Type numbers = out.dtype() == DType::kBool ? op.Input("X") : out;
    const auto fits = [](const Ref& ref) { return ref.node < 0 || ChainTypeOf(ref.type.dtype()); };
    if (!IsFloat(numbers.dtype()) || !std::ranges::all_of(operands, fits)) return false;
    const DType computes_in = *ChainTypeOf(numbers.dtype());
    elementwise::FormulaCall call = OrRaise(CallOf(*kind, op));
    Refs inputs;
    for (const auto& [slot, dims, constant] : call.arguments) {
      const Ref given = slot.empty() ? flow_.Filled(Type(computes_in, {}), constant)
                                     : operands[op.op().Inputs(slot)[0].index()];
      const bool whole = given.type.size() == out.size();
      inputs.push_back(Broadcast(flow_.Reshape(given, whole ? out.dims() : dims), out.dims()));
    }
    results[op.op().Output(kind->result)->index()] =
        flow_.Formula(std::move(call.formula), out, computes_in, std::move(inputs));
    return true;
  }

  const KernelSetup& setup_;
  const Op& op_;
  Dataflow flow_;
  llvm::SmallDenseMap<const Value*, Ref, 16> values_;
};

}  // namespace

Dataflow Lower(const KernelSetup& setup) { return Lowering(setup).Run(); }

}  // namespace oarlock::codegen
