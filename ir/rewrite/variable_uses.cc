#include "ir/rewrite/variable_uses.h"

namespace oarlock {

std::vector<bool> VariablesWithValues(const Graph& graph) {
  std::vector<bool> used(graph.variable_id_bound());
  for (const Block* block : graph.blocks()) {
    for (const Value* argument : block->arguments()) {
      if (argument->HasUses() || argument->kind() != ValueKind::kState)
        used[argument->home()->id()] = true;
    }
    for (const Op& op : block->ops()) {
      for (const Value& result : op.results()) {
        if (result.home()) used[result.home()->id()] = true;
      }
    }
  }
  return used;
}

void MarkSpelledVariables(const Graph& graph, std::vector<bool>& used) {
  const Symbol role_var = "op_role_var";
  for (const Block* block : graph.blocks()) {
    for (const Op& op : block->ops()) {
      const auto mark = [&](std::string_view name) {
        if (const Variable* variable = block->Find(name)) used[variable->id()] = true;
        for (const Block* region : op.regions()) {
          if (const Variable* variable = region->Find(name)) used[variable->id()] = true;
        }
      };
      for (const std::vector<Slot>* slots : {&op.signature().inputs, &op.signature().outputs}) {
        for (const Slot& slot : *slots) {
          for (Symbol name : slot.names) mark(name.str());
        }
      }
      for (const Attr& attr : op.stored_attrs()) {
        if (attr.name != role_var && op.schema() && op.regions().empty()) continue;
        for (const std::string& name : attr.value.strings) mark(name);
      }
    }
  }
}

}  // namespace oarlock
