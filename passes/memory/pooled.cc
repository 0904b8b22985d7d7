#include "passes/memory/pooled.h"

#include <algorithm>

#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {

PooledValues::PooledValues(const Graph& graph)
    : pooled_(graph.value_id_bound()), undefined_(graph.value_id_bound()) {
  for (const Value* argument : graph.top().arguments()) Set(*argument, false);
  Visit(graph.top());
}

void PooledValues::Set(const Value& value, bool undefined, bool pooled) {
  undefined_[value.id()] = undefined;
  pooled_[value.id()] = undefined || pooled || !value.type().IsStatic();
}

void PooledValues::Visit(const Block& block) {
  for (const Op& op : block.ops()) {
    const auto is_undefined = [&](const Use& use) {
      return use.get() && undefined_[use.get()->id()];
    };
    const bool undefined = op.Is(kUndef) || (std::ranges::any_of(op.operands(), is_undefined) &&
                                             HasTrait(op, Trait::kForwards));
    for (const Value& result : op.results()) {
      if (op.Writes(result)) Set(result, undefined, !ControlRegions(op).empty());
    }
    for (size_t i = 0; i < ControlRegions(op).size(); ++i) VisitRegion(op, i);
  }
}

void PooledValues::VisitRegion(const Op& op, size_t index) {
  const Block& body = *op.regions()[index];
  for (const Value* argument : body.arguments()) {
    if (argument->kind() > ValueKind::kCaptured) {
      Set(*argument, true);
      continue;
    }
    const Value& operand = *op.RegionOperands(index)[argument->index()].get();
    if (argument->kind() == ValueKind::kCaptured) {
      Set(*argument, undefined_[operand.id()], contains(operand));
      continue;
    }
    const Value& result = op.RegionResults(index)[argument->index()];
    Set(*argument, undefined_[operand.id()], argument->type() != result.type());
    Set(result, undefined_[operand.id()], contains(*argument));
  }
  Visit(body);
}

std::vector<const Value*> StateUpdatedInPlace(const Graph& graph, const PooledValues& pooled) {
  std::vector<const Value*> last(graph.variable_id_bound());
  for (const Use& use : graph.top().yield().Inputs(kStateSlot)) {
    if (!pooled.contains(*use.get())) last[use.get()->home()->id()] = use.get();
  }
  for (const Value* argument : graph.top().arguments()) {
    const Value*& value = last[argument->home()->id()];
    if (value && value->type() != argument->type()) value = nullptr;
  }
  return last;
}

}  // namespace oarlock
