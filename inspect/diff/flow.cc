#include "inspect/diff/flow.h"

#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/Hashing.h"

namespace oarlock::diff {
namespace {

class FlowMaker {
 public:
  FlowMaker(Flow& flow, Trust trust)
      : flow_(flow),
        trust_(trust),
        sources_(flow.graph.value_id_bound()),
        variables_(flow.graph.variable_id_bound()) {}

  void Run() {
    const Graph& graph = flow_.graph;
    flow_.nodes.reserve(graph.op_id_bound());
    for (const Value* argument : graph.top().arguments()) AddVariable(*argument->home(), argument);
    for (const Block* block : graph.blocks()) {
      for (const Variable* variable : block->variables()) {
        const TypeKind kind = variable->type().kind();
        if (variable->persistable() && kind != TypeKind::kFeedList &&
            kind != TypeKind::kFetchList && block->Find(variable->name()) == variable &&
            variables_[variable->id()].node < 0)
          AddVariable(*variable, nullptr);
      }
    }
    AddOps(graph.top(), {}, trust_ == Trust::kNothing);
    Mark(kStateSlot, &Output::is_last_write);
    Mark(kOutputsSlot, &Output::is_result);
    int unowned = 0;
    for (const Block* block : graph.blocks().subspan(1)) {
      if (block->owner()) continue;
      Begin({.kind = Node::kLink, .type = absl::StrCat("block ", unowned++)});
      flow_.outputs.push_back({{Port::kBlock}});
      End();
      AddRegion(nullptr, 0, *block, LastOutput(), /*named=*/true);
    }
  }

 private:
  void Mark(std::string_view slot, bool Output::* mark) {
    for (const Use& use : flow_.graph.top().yield().Inputs(slot)) {
      if (use.get() && sources_[use.get()->id()].node >= 0)
        flow_.outputs[sources_[use.get()->id()].output].*mark = true;
    }
  }

  Source LastOutput() const {
    return {static_cast<int32_t>(flow_.nodes.size() - 1),
            static_cast<uint32_t>(flow_.outputs.size() - 1)};
  }

  void Begin(Node node, Source block = {}) {
    node.first_input = flow_.inputs.size();
    node.first_output = flow_.outputs.size();
    flow_.nodes.push_back(node);
    if (block.node >= 0) flow_.inputs.push_back({{Port::kBlock}, block});
  }

  void Read(Port port, const Value* value) {
    if (value) flow_.inputs.push_back({port, sources_[value->id()], value});
  }

  void Write(Port port, const Value& value) {
    if (!value.home()) return;
    flow_.outputs.push_back({port, &value});
    if (value.home()->persistable())
      flow_.inputs.push_back(
          {{Port::kHome, port.slot, port.index}, variables_[value.home()->id()], &value});
  }

  void End() {
    Node& node = flow_.nodes.back();
    node.last_input = flow_.inputs.size();
    node.last_output = flow_.outputs.size();
    const auto by_port = [](const auto& a, const auto& b) { return a.port < b.port; };
    std::sort(flow_.inputs.begin() + node.first_input, flow_.inputs.end(), by_port);
    std::sort(flow_.outputs.begin() + node.first_output, flow_.outputs.end(), by_port);
    for (uint32_t i = node.first_output; i < node.last_output; ++i) {
      const Value* value = flow_.outputs[i].value;
      if (!value) continue;
      sources_[value->id()] = {LastOutput().node, i};
      ++flow_.writes[value->home()->id()];
    }
  }

  void AddVariable(const Variable& variable, const Value* argument) {
    Begin({.kind = Node::kVariable, .type = "variable", .variable = &variable});
    flow_.outputs.push_back({{}, argument});
    End();
    variables_[variable.id()] = LastOutput();
  }

  void AddOps(const Block& block, Source owner, bool named) {
    for (const Op& op : block.ops()) {
      if (op.Is(kUndef) || op.Is(kYield)) continue;
      const int32_t node = AddOp(op, owner, named);
      // An op whose use of its block is unknown may find any value there by name.
      const bool by_name = named || (trust_ != Trust::kEdges && !op.schema());
      for (size_t i = 0; i < op.regions().size(); ++i) {
        const uint32_t output = flow_.nodes[node].last_output - op.regions().size() + i;
        AddRegion(&op, i, *op.regions()[i], {node, output}, by_name);
      }
    }
  }

  // Paddle fills these lists from sets, so their order differs between two runs of one script.
  static bool IsUnordered(const Op& op, const Slot& slot) {
    return !op.regions().empty() && HasTrait(op, Trait::kGradientRegion) && slot.schema &&
           slot.schema->list && slot.name != "Cond";
  }

  int32_t AddOp(const Op& op, Source owner, bool named) {
    // Their `col` orders these, and their names are how a caller knows them.
    const bool outer = op.Is("feed") || op.Is("fetch");
    const bool effect = op.regions().empty() ? !op.IsPure() : !op.schema();
    const bool ordered = trust_ == Trust::kNothing || (trust_ == Trust::kEffects && effect);
    Begin({Node::kOp, ordered && !outer, named || outer, op.type(), &op}, owner);
    for (const Slot& slot : op.signature().inputs) {
      if (slot.kind == SlotKind::kRegion || IsUnordered(op, slot)) continue;
      const Port::Kind kind = slot.kind == SlotKind::kKept ? Port::kKept : Port::kValue;
      for (uint32_t i = 0; i < slot.size; ++i)
        Read({kind, slot.name, i}, op.operands(slot)[i].get());
    }
    for (const Slot& slot : op.signature().outputs) {
      if (slot.kind == SlotKind::kRegion || IsUnordered(op, slot)) continue;
      for (uint32_t i = 0; i < slot.size; ++i)
        Write({Port::kValue, slot.name, i}, op.results(slot)[i]);
    }
    for (uint32_t i = 0; i < op.regions().size(); ++i)
      flow_.outputs.push_back({{Port::kBlock, {}, i}});
    End();
    return LastOutput().node;
  }

  struct Operand {
    Symbol slot;
    const Value* value;
  };

  void AddRegion(const Op* op, size_t index, const Block& block, Source owner, bool named) {
    const auto link = [&](Symbol role, std::initializer_list<Operand> operands,
                          const Value* result) {
      Begin({.kind = Node::kLink, .named = named, .type = role, .op = op}, owner);
      for (const Operand& operand : operands) Read({.slot = operand.slot}, operand.value);
      if (result) Write({}, *result);
      End();
    };
    const auto value = [](const Use* use) { return use ? use->get() : nullptr; };
    const bool fused = IsFused(block);
    const bool gradient = op && HasTrait(*op, Trait::kGradientRegion);
    const std::vector<BoundLink> bound = gradient ? BoundLinks(*op) : std::vector<BoundLink>();

    for (const Value* argument : block.arguments()) {
      const ValueKind kind = argument->kind();
      const bool passed = kind == ValueKind::kCarried || kind == ValueKind::kCaptured || fused;
      const Value* outer = passed ? value(OperandOf(*argument)) : nullptr;
      if (kind == ValueKind::kSaved) outer = saved_.lookup({block.forward(), argument->home()});
      const auto given = std::ranges::find(bound, argument, &BoundLink::argument);
      if (kind == ValueKind::kCarried) {
        link("carried value", {{"start", outer}}, argument);
      } else if (outer) {
        sources_[argument->id()] = sources_[outer->id()];
      } else if (given != bound.end()) {
        link("carried gradient", {{"start", value(given->initial)}, {"of", value(given->output)}},
             argument);
      } else {
        const std::string key =
            named || gradient ? std::string(argument->name()) : absl::StrCat(argument->index());
        link("argument " + key, {}, argument);
      }
    }

    AddOps(block, owner, named);

    for (const Use& use : block.yield().Inputs(kSavedSlot)) {
      if (use.get()) saved_[{&block, use.get()->home()}] = use.get();
    }
    if (!op) return;
    if (fused) link("yield", {{"value", block.yield().Input(kOutputsSlot)}}, nullptr);
    const std::span<Use> carried = block.yield().Inputs(kCarriedSlot);
    for (size_t i = 0; i < carried.size(); ++i) {
      link("yield", {{"value", carried[i].get()}, {"for", block.arguments()[i]}},
           &op->RegionResults(index)[i]);
    }
    if (!gradient) return;
    for (const BoundLink& each : bound)
      link("yield", {{"value", value(each.next)}, {"for", each.argument}}, nullptr);
    for (const GradientLink& each : GradientLinks(*op)) {
      link("gradient",
           {{"value", value(each.yielded)}, {"of", value(each.input)}, {"for", each.bound}},
           each.result);
    }
    for (const Use& use : op->operands()) {
      const Slot& slot = op->SlotOf(use);
      if (IsUnordered(*op, slot)) link(slot.name, {{"value", use.get()}}, nullptr);
    }
  }

  Flow& flow_;
  const Trust trust_;
  std::vector<Source> sources_;    // By value id.
  std::vector<Source> variables_;  // By variable id.
  llvm::DenseMap<std::pair<const Block*, const Variable*>, const Value*> saved_;
};

}  // namespace

uint64_t Port::Hash() const { return llvm::hash_combine(kind, slot.key(), index); }

std::string Port::ToString() const {
  return absl::StrCat(kind == kKept ? "kept " : "", slot,
                      index == 0 ? "" : absl::StrCat("[", index, "]"));
}

bool operator<(const Port& a, const Port& b) {
  return std::tuple(a.kind, a.slot.str(), a.index) < std::tuple(b.kind, b.slot.str(), b.index);
}

Flow::Flow(const Graph& program, Trust trust)
    : graph(program), writes(program.variable_id_bound()) {
  FlowMaker(*this, trust).Run();
}

}  // namespace oarlock::diff
