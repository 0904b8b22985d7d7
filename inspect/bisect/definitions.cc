#include "inspect/bisect/definitions.h"

#include "ir/builder.h"
#include "ir/regions.h"
#include "ir/text/printer.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/xxhash.h"

namespace oarlock::bisect {
namespace {

// Equal in all forks of one process, which is all that is compared.
llvm::hash_code HashOf(const Op& op) {
  llvm::hash_code hash = llvm::hash_value(llvm::StringRef(op.type().str()));
  for (const Attr& attr : op.stored_attrs()) {
    if (!IsBookkeeping(attr.name.str()))
      hash = llvm::hash_combine(hash, llvm::StringRef(attr.name.str()), attr.value.Hash());
  }
  for (const Use& use : op.operands()) {
    if (!use.get()) continue;
    hash = llvm::hash_combine(hash, llvm::StringRef(use.get()->name()));
    if (use.get()->kind() != ValueKind::kState) continue;
    const Tensor& weight = use.get()->home()->weight();
    const llvm::StringRef bytes(reinterpret_cast<const char*>(weight.data()), weight.byte_size());
    hash = llvm::hash_combine(hash, llvm::xxh3_64bits(bytes));
  }
  for (const Block* region : op.regions()) {
    for (const Op& inner : region->ops()) hash = llvm::hash_combine(hash, HashOf(inner));
  }
  return hash;
}

}  // namespace

ValueKeys KeysOf(const Graph& graph) {
  ValueKeys keys;
  llvm::DenseMap<const Variable*, int> writes;
  for (const Op& op : llvm::reverse(graph.top().ops())) {
    for (const Value& result : op.results()) {
      if (!op.Is(kUndef) && op.Writes(result) && result.type().dense())
        keys[&result] = absl::StrCat(result.name(), "#", ++writes[result.home()]);
    }
  }
  return keys;
}

std::vector<Definition> DefinitionsOf(const Graph& graph,
                                      llvm::function_ref<int(const Op&)> place) {
  const ValueKeys keys = KeysOf(graph);
  std::vector<Definition> definitions;
  for (const Op& op : graph.top().ops()) {
    Definition definition{.hash = HashOf(op),
                          .text = PrintOp(op),
                          .has_region = !ControlRegions(op).empty(),
                          .op = place(op)};
    for (const Use& use : op.operands()) {
      if (keys.contains(use.get()) && use.ReadsData())
        definition.operands.push_back(keys.lookup(use.get()));
    }
    for (const Value& result : op.results()) {
      if (!keys.contains(&result) || std::ranges::none_of(result.uses(), &Use::ReadsData)) continue;
      definition.key = keys.lookup(&result);
      definition.name = result.name();
      definitions.push_back(definition);
    }
  }
  return definitions;
}

std::vector<std::string> Observe(Graph& graph, std::span<const std::string> keys) {
  if (keys.empty()) return {};
  llvm::StringMap<Value*> values;
  for (const auto& [value, key] : KeysOf(graph)) values[key] = const_cast<Value*>(value);
  Builder builder(graph);
  Block& top = graph.top();
  std::vector<Value*> outputs;
  for (const Use& use : top.yield().Inputs(kOutputsSlot)) outputs.push_back(use.get());
  std::vector<std::string> names;
  for (const std::string& key : keys) {
    Value* value = values.lookup(key);
    names.emplace_back();
    if (!value) continue;
    // A copy, since a run gives one value for each name.
    Variable& home = builder.AddFreshVariable(
        top, "observed", {.type = WithoutSymbols(value->type()), .source = Declaration::kImplied});
    const OpSpec copy = OpSpec("assign").In("X", value).Out("Out", &home, value->type());
    outputs.push_back(builder.Insert(top, value->op()->next(), copy).results().data());
    names.back() = home.name();
  }
  const OpSpec yield = OpSpec(top.yield()).In(kOutputsSlot, outputs);
  builder.Erase(top.yield());
  builder.Insert(top, nullptr, yield);
  return names;
}

}  // namespace oarlock::bisect
