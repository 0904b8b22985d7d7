#include "inspect/view/outline.h"

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "support/text.h"

namespace oarlock::view {
namespace {

const Value* Behind(const Value& argument) {
  const Use* outer = nullptr;
  if (argument.kind() == ValueKind::kCaptured || IsFused(argument.block()))
    outer = OperandOf(argument);
  if (argument.kind() == ValueKind::kSaved && argument.block().forward())
    outer = FindYielded(*argument.block().forward(), kSavedSlot, argument.name());
  return outer ? outer->get() : nullptr;
}

// The ops of the region get these edges themselves.
bool IsPassedOn(const Use& use) {
  if (FusedBlock(use.user())) return true;
  const Slot& slot = use.user().SlotOf(use);
  if (slot.kind == SlotKind::kRegion) return ArgumentOf(use).kind() == ValueKind::kCaptured;
  return use.user().Is(kYield) ? slot.name == kSavedSlot
                               : !use.user().regions().empty() && !use.ReadsData();
}

void AddInput(Outline& outline, const Value& input) {
  if (input.kind() != ValueKind::kInput || outline.producers[input.id()] >= 0) return;
  outline.producers[input.id()] = outline.size();
  outline.nodes.push_back({.input = &input});
}

void AddBlock(Outline& outline, const Block& block, int owner) {
  for (const Value* argument : block.arguments()) {
    const Value* outer = Behind(*argument);
    outer = outer ? outline.origins[outer->id()] : nullptr;
    outline.origins[argument->id()] = outer ? outer : argument;
    outline.producers[argument->id()] = owner;
  }
  for (const Op& op : block.ops()) {
    for (const Value& result : op.results()) outline.origins[result.id()] = &result;
    if (op.Is(kUndef) || (op.Is(kYield) && owner < 0)) continue;
    // An input stands just before its first reader, and so folds with it.
    for (const Use& use : op.operands()) {
      if (use.get()) AddInput(outline, outline.Origin(*use.get()));
    }
    const int node = outline.node_of[op.id()] = outline.size();
    outline.nodes.push_back({.op = &op, .planned = &op});
    for (const Use& use : op.operands()) {
      const int from = use.get() && !IsPassedOn(use) ? outline.Producer(*use.get()) : -1;
      if (from < 0) continue;
      outline.nodes[from].out.push_back({from, node, &use});
      outline.nodes[node].in.push_back({from, node, &use});
    }
    for (const Block* region : op.regions()) AddBlock(outline, *region, node);
    for (const Value& result : op.results()) outline.producers[result.id()] = outline.size() - 1;
  }
}

// Three stretches, also where a schedule has mixed the updates into the backward part.
void SetPhases(Outline& outline) {
  int first = outline.size();
  int last = -1;
  for (int i = 0; i < outline.size(); ++i) {
    const Op* op = outline.nodes[i].op;
    if (!op) continue;
    const bool gradient = RoleOf(*op) == Role::kGradient;
    const bool marked = RoleBits(*op) & kBackwardRole;
    if (op->block().index() == 0 && (gradient || marked)) first = std::min(first, i);
    if (gradient || (last == i - 1 && last >= 0 && (op->Is("sum") || op->block().owner())))
      last = i;
  }
  for (int i = first; last >= 0 && i < outline.size(); ++i)
    outline.nodes[i].phase = i <= last ? Phase::kBackward : Phase::kUpdate;
}

}  // namespace

Outline::Outline(const Graph& program)
    : graph(program),
      name(program),
      node_of(program.op_id_bound(), -1),
      origins(program.value_id_bound()),
      producers(program.value_id_bound(), -1) {
  for (const Block* block : graph.blocks()) {
    if (!block->owner()) AddBlock(*this, *block, -1);
  }
  for (const Value* argument : graph.top().arguments()) AddInput(*this, *argument);
  SetPhases(*this);
}

const Sharing* Outline::SharingAt(const Edge& edge) const {
  const std::span<const Sharing> all = nodes[edge.to].planned->sharing();
  const auto found = std::ranges::find(all, edge.use->index(), &Sharing::operand);
  return found == all.end() ? nullptr : &*found;
}

bool Outline::Adopt(const Outline& planned) {
  const auto same = [](const Node& a, const Node& b) {
    if (!a.op || !b.op) return a.op == b.op;
    return a.op->type() == b.op->type() && a.op->operands().size() == b.op->operands().size() &&
           std::ranges::equal(a.op->results(), b.op->results(), {}, &Value::name, &Value::name);
  };
  if (!std::ranges::equal(nodes, planned.nodes, same)) return false;
  for (int i = 0; i < size(); ++i) nodes[i].planned = planned.nodes[i].op;
  return true;
}

absl::StatusOr<std::vector<int>> Outline::NodesAt(std::string_view variable) const {
  std::vector<int> writers;
  std::vector<int> readers;
  std::vector<std::string_view> names;
  for (int i = 0; i < size(); ++i) {
    const auto note = [&](const Value* value, std::vector<int>& found) {
      if (!value || !value->home()) return;
      names.push_back(value->name());
      if (value->name() == variable) found.push_back(i);
    };
    note(nodes[i].input, writers);
    if (!nodes[i].op) continue;
    for (const Value& result : nodes[i].op->results())
      note(&result, result.home() && result.home()->persistable() ? readers : writers);
    for (const Use& use : nodes[i].op->operands()) note(use.get(), readers);
  }
  OARLOCK_REQUIRE(!writers.empty() || !readers.empty(), "no op reads or writes ", variable,
                  SuggestNearest(variable, names));
  return writers.empty() ? readers : writers;
}

}  // namespace oarlock::view
