#include "ir/regions.h"

#include <algorithm>

#include "ir/dims.h"
#include "ir/program.h"
#include "ir/schema.h"

namespace oarlock {

const Block* FusedBlock(const Op& op) {
  if (op.regions().size() != 1 || !HasTrait(op, Trait::kFusion)) return nullptr;
  const Block& block = *op.regions()[0];
  const std::span<Value* const> arguments = block.arguments();
  const bool fits = arguments.size() == op.operands().size() &&
                    arguments.size() == op.Inputs("X").size() &&
                    (arguments.empty() || arguments[0]->kind() == ValueKind::kBound) &&
                    op.results().size() == 1 && !block.ops().empty() &&
                    block.yield().operands().size() == 1 && block.yield().Input(kOutputsSlot);
  return fits ? &block : nullptr;
}

Use* OperandOf(const Value& argument) {
  const Op* owner = argument.block().owner();
  if (!owner) return nullptr;
  if (FusedBlock(*owner)) return &owner->operands()[argument.index()];
  const size_t region =
      std::ranges::find(owner->regions(), &argument.block()) - owner->regions().begin();
  return &owner->RegionOperands(region)[argument.index()];
}

Value& ArgumentOf(const Use& operand) {
  const Op& op = operand.user();
  for (size_t region = 0;; ++region) {
    const std::span<Use> operands = op.RegionOperands(region);
    if (&operand < operands.data() + operands.size()) {
      return *op.regions()[region]->arguments()[&operand - operands.data()];
    }
  }
}

Use* FindYielded(const Block& block, std::string_view slot, std::string_view name) {
  for (Use& use : block.yield().Inputs(slot)) {
    if (use.get() && use.get()->name() == name) return &use;
  }
  return nullptr;
}

std::vector<BoundLink> BoundLinks(const Op& op) {
  std::vector<BoundLink> links;
  const Block& body = *op.regions()[0];
  const std::vector<std::string> names =
      AttrReader(op.stored_attrs(), nullptr).Strings("original_output_grad");
  const std::span<Use> gradients = op.Inputs("Out@GRAD");
  for (Value* argument : body.arguments()) {
    if (argument->kind() != ValueKind::kBound) continue;
    const size_t i = std::ranges::find(names, argument->name()) - names.begin();
    if (i >= names.size() || i >= gradients.size() || !gradients[i].get()) continue;
    BoundLink link{argument, &gradients[i], nullptr,
                   FindYielded(body, kGradientsSlot, argument->name())};
    for (Use& output : op.Inputs("Out")) {
      if (output.get() && GradientName(output.get()->name()) == argument->name())
        link.output = &output;
    }
    links.push_back(link);
  }
  return links;
}

std::vector<GradientLink> GradientLinks(const Op& op) {
  const bool loop = HasTrait(op, Trait::kLoop);
  const std::span<Use> inputs = op.Inputs(loop ? "X" : "Input");
  const std::span<Value> results = op.Outputs(loop ? "X@GRAD" : "Input@GRAD");
  const std::vector<BoundLink> bound = BoundLinks(op);
  std::vector<GradientLink> links;
  for (size_t i = 0; i < std::min(inputs.size(), results.size()); ++i) {
    if (!inputs[i].get() || !results[i].home()) continue;
    const std::string name = GradientName(inputs[i].get()->name());
    GradientLink link{&inputs[i], FindYielded(*op.regions()[0], kGradientsSlot, name), &results[i],
                      nullptr};
    for (const BoundLink& candidate : bound) {
      if (candidate.initial->get()->home() == results[i].home()) link.bound = candidate.argument;
    }
    links.push_back(link);
  }
  return links;
}

Type Join(Type a, Type b) {
  if (!a || !b) return a ? a : b;
  if (a.kind() != b.kind()) return Type::Unranked(TypeKind::kDense);
  const DType dtype = a.dtype() == b.dtype() ? a.dtype() : DType::kUnknown;
  if (!a.ranked() || !b.ranked() || a.rank() != b.rank() || dtype == DType::kUnknown) {
    return Type::Unranked(a.kind(), dtype);
  }
  Dims dims = a.dims();
  for (int i = 0; i < a.rank(); ++i) {
    if (!MustEqual(dims[i], b.dim(i))) dims[i] = kDynamic;
  }
  return a.WithDims(dims);
}

bool MayBeSameType(Type a, Type b) {
  if (a.kind() != b.kind()) return false;
  if (a.dtype() != b.dtype() && a.dtype() != DType::kUnknown && b.dtype() != DType::kUnknown)
    return false;
  return !a.ranked() || !b.ranked() || MayEqual(a.dims(), b.dims());
}

Type WithoutSymbols(Type type) {
  if (std::ranges::none_of(type.dims(), IsSymbol)) return type;
  Dims dims = type.dims();
  std::ranges::replace_if(dims, IsSymbol, kDynamic);
  return type.WithDims(dims);
}

}  // namespace oarlock
