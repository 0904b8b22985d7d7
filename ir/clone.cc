#include <algorithm>

#include "ir/builder.h"
#include "ir/dims/expr.h"

namespace oarlock {
namespace {

class Cloner {
 public:
  Cloner(const Graph& source, Graph& target)
      : source_(source),
        builder_(target),
        variables_(source.variable_id_bound()),
        values_(source.value_id_bound()) {}

  void Run() {
    builder_.info() = source_.info();
    for (size_t i = 1; i < source_.blocks().size(); ++i) builder_.AddBlock();
    for (const Block* block : source_.blocks()) CopyDeclarations(*block);
    for (const Block* block : source_.blocks()) CopyOps(*block);
    // The copy must not hand out the symbols that its types already hold.
    builder_.ReserveSymbols(last_symbol_);
  }

 private:
  Block* Map(const Block* block) {
    return block ? builder_.graph().blocks()[block->index()] : nullptr;
  }
  Variable* Map(const Variable* variable) {
    return variable ? variables_[variable->id()] : nullptr;
  }

  void Record(const Value& value, Value& copy) {
    values_[value.id()] = &copy;
    if (value.type().IsStatic()) return;
    for (Dim dim : value.type().dims())
      last_symbol_ = std::max(last_symbol_, LastUnknown(OfDim(dim)));
  }

  void CopyDeclarations(const Block& block) {
    Block& copy = *Map(&block);
    builder_.Link(copy, Map(block.parent()), Map(block.forward()));
    builder_.SetExtra(copy, block.extra());
    for (const Variable* variable : block.variables()) {
      Variable& added = builder_.AddVariable(copy, variable->name(), variable->declaration());
      const VariableDetails& details = variable->details();
      if (details.weight || !details.attrs.empty() || !details.extra.empty())
        builder_.details(added) = details;
      variables_[variable->id()] = &added;
    }
  }

  void CopyOps(const Block& block) {
    Block& copy = *Map(&block);
    for (const Value* argument : block.arguments()) {
      Record(*argument, builder_.AddArgument(copy, argument->kind(), *Map(argument->home()),
                                             argument->type()));
    }
    for (const Op& op : block.ops()) {
      OpSpec spec(op);
      for (OpSpec::Input& slot : spec.inputs) {
        for (Value*& value : slot.values) value = value ? values_[value->id()] : nullptr;
      }
      for (OpSpec::Output& slot : spec.outputs) {
        for (OpSpec::Result& result : slot.results) result.home = Map(result.home);
      }
      for (Block*& region : spec.regions) region = Map(region);
      Op& added = builder_.Insert(copy, nullptr, spec);
      builder_.SetOrigin(added, op.origin());
      builder_.SetSharing(added, op.sharing());
      for (const Value& result : op.results()) Record(result, added.results()[result.index()]);
    }
  }

  const Graph& source_;
  Builder builder_;
  std::vector<Variable*> variables_;
  std::vector<Value*> values_;
  uint32_t last_symbol_ = 0;
};

}  // namespace

std::unique_ptr<Graph> Clone(const Graph& graph) {
  auto copy = std::make_unique<Graph>();
  Cloner(graph, *copy).Run();
  return copy;
}

}  // namespace oarlock
