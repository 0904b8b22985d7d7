#include "converters/pir/variable_writer.h"

#include <algorithm>

#include "converters/pir/graph_form.h"
#include "ir/names.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/rewrite/complete.h"
#include "ir/rewrite/variable_uses.h"
#include "ir/schema.h"

namespace oarlock::pir {
namespace {

bool IsLive(const Value* value) { return value && !value->op()->erased(); }

std::vector<Symbol> SortedNames(std::span<Variable* const> variables) {
  std::vector<Symbol> names;
  for (const Variable* variable : variables) names.emplace_back(variable->name());
  std::ranges::sort(names, {}, &Symbol::str);
  return names;
}

}  // namespace

bool VariableWriter::IsVisible(const Variable* variable) const {
  const Block* at = &block();
  while (variable && at && at != &variable->block()) at = at->parent();
  return variable && at;
}

Value& VariableWriter::Latest(Variable& variable) {
  History& history = open_blocks_[&block()][&variable];
  if (!history.latest) {
    const OpSpec undef = OpSpec(kUndef).Out("Out", &variable, variable.type());
    history.initial = history.latest =
        rewriter_.Edit().Insert(block(), &block().ops().front(), undef).results().data();
  }
  return *history.latest;
}

Variable& VariableWriter::NewVariable(std::string_view name, std::string_view suffix, Type type) {
  return rewriter_.Edit().AddFreshVariable(block(), absl::StrCat(name, suffix), {type});
}

Op& VariableWriter::Insert(OpSpec spec) {
  const Schema* schema = FindSchema(spec.type.str());
  if (schema) AddResults(spec, *schema);
  for (OpSpec::Input& slot : spec.inputs) {
    for (Value*& value : slot.values) value = value ? &Latest(*value->home()) : nullptr;
  }
  for (OpSpec::Output& slot : spec.outputs) {
    for (OpSpec::Result& result : slot.results) {
      if (!result.home) MakeRemovable(*(result.home = &NewVariable(stem, ".part", {})));
      result.type = result.home->type();
    }
    const SlotSchema* declared = schema ? schema->FindOutput(slot.name.str()) : nullptr;
    if (!declared || !declared->kept) continue;
    spec.inputs.push_back({slot.name, SlotKind::kKept});
    for (const OpSpec::Result& result : slot.results)
      spec.inputs.back().values.push_back(&Latest(*result.home));
  }
  spec.Attr("op_role",
            static_cast<int>(schema && schema->role == Role::kOptimizer ? kOptimizerRole : role));
  Op* made = &rewriter_.Create(*before, std::move(spec));
  if (OverwritesOperand(*made)) {
    // Here that is meant, but the rewriter would give an op of its own another variable.
    Op& copy = rewriter_.Edit().Insert(block(), made, OpSpec(*made));
    rewriter_.Edit().SetOrigin(copy, made->origin());
    rewriter_.Edit().Erase(*std::exchange(made, &copy));
  }
  Op& op = *made;
  for (Value& result : op.results()) {
    Type& declared = rewriter_.Edit().declaration(*result.home()).type;
    if (!declared) declared = WithoutSymbols(result.type());
    if (op.Writes(result)) open_blocks_[&block()][result.home()].latest = &result;
  }
  return op;
}

void VariableWriter::Assign(Variable& from, Variable& to) {
  if (&from != &to) Insert(OpSpec("assign").In("X", &Latest(from)).Out("Out", &to));
}

void VariableWriter::Move(Value& value, Variable& to) {
  if (value.op()->origin() != rewriter_.current().number || value.op()->Is(kUndef) ||
      !removable_.contains(value.home()) || std::ranges::any_of(value.uses(), &Use::BindsName))
    return Assign(*value.home(), to);
  rewriter_.Edit().SetHome(value, &to);
  rewriter_.Edit().SetType(value, to.type());
  open_blocks_[&block()][&to].latest = &value;
}

void VariableWriter::Erase(Op& op) {
  for (Use& use : op.operands()) rewriter_.Edit().SetOperand(use, nullptr);
  rewriter_.Erase(op);
}

// What is left of PIR goes too: the ops that make lists, and the yield.
void VariableWriter::Prune(Block& block) {
  const auto removable = [&](const Value& result) { return removable_.contains(result.home()); };
  for (Op* next = block.yield().previous(); next;) {
    Op& op = *std::exchange(next, next->previous());
    if (op.HasUsedResults()) continue;
    if (op.Is(kUndef) || op.Is(kCombine) || op.Is(kRegionYield) ||
        (!op.results().empty() && std::ranges::all_of(op.results(), removable)))
      Erase(op);
  }
  rewriter_.Edit().RemoveArgumentsIf(block, [](const Value&) { return true; });
}

void VariableWriter::ReplaceInitial(const History& history, Value& value) {
  if (!IsLive(history.initial)) return;
  rewriter_.Edit().ReplaceAllUses(*history.initial, value);
  rewriter_.Edit().Erase(*history.initial->op());
}

void VariableWriter::InsertWithRegion(OpSpec spec, Symbol read_slot, Symbol scope_slot,
                                      Block& body) {
  Builder& builder = rewriter_.Edit();
  const Histories histories = std::move(open_blocks_[&body]);
  open_blocks_.erase(&body);
  std::vector<Variable*> written;
  std::vector<Value*> yielded;
  for (const auto& [variable, history] : histories) {
    if (&variable->block() == &body || history.latest == history.initial) continue;
    written.push_back(variable);
    yielded.push_back(history.latest);
  }
  builder.Erase(body.yield());
  builder.Insert(body, nullptr,
                 yielded.empty() ? OpSpec(kYield) : OpSpec(kYield).In(kCarriedSlot, yielded));
  Prune(body);

  OpSpec::Input operands{"sub_block", SlotKind::kRegion};
  OpSpec::Output results{"sub_block", SlotKind::kRegion};
  std::vector<Variable*> read;
  for (const ValueKind kind : {ValueKind::kCarried, ValueKind::kCaptured}) {
    for (const auto& [variable, history] : histories) {
      const bool carried = history.latest != history.initial;
      if (&variable->block() == &body || carried != (kind == ValueKind::kCarried)) continue;
      // A loop lists all that it writes as read too.
      if (IsLive(history.initial) || (carried && spec.type == "while")) {
        read.push_back(variable);
      } else if (!carried) {
        continue;
      }
      ReplaceInitial(history, builder.AddArgument(body, kind, *variable, variable->type()));
      operands.values.push_back(&Latest(*variable));
      if (carried) results.results.push_back({variable});
    }
  }
  spec.inputs.append({{read_slot, SlotKind::kNames, {}, SortedNames(read)}, operands});
  spec.outputs.append({{"Out", SlotKind::kNames, {}, SortedNames(written)}, results});
  spec.Out(scope_slot, &NewVariable("scopes", "", Type::Unranked(TypeKind::kScopes)));
  spec.Attr("sub_block", AttrKind::kBlock).regions = {&body};
  Insert(std::move(spec));
}

// No gradient op of ProgramDesc's will read its scopes, so it is a test.
void VariableWriter::InsertLoop(Variable& condition, Block& body) {
  InsertWithRegion(OpSpec("while").In("Condition", &Latest(condition)).Attr("is_test", true), "X",
                   "StepScopes", body);
}

void VariableWriter::InsertBranch(Variable& condition, Block& body) {
  InsertWithRegion(
      OpSpec("conditional_block").In("Cond", &Latest(condition)).Attr("is_scalar_condition", true),
      "Input", "Scope", body);
}

void VariableWriter::CloseTop(std::span<Variable* const> inputs,
                              std::span<Variable* const> outputs) {
  Builder& builder = rewriter_.Edit();
  Block& top = rewriter_.graph().top();
  const auto holder = [&](const char* name, TypeKind kind) -> std::vector<Symbol> {
    const Declaration declaration = {Type::Unranked(kind), {.persistable = Flag::kTrue}};
    return {builder.AddFreshVariable(top, name, declaration).name()};
  };
  before = &top.yield();
  role = 0;
  OpSpec feed("feed");
  OpSpec fetch("fetch");
  if (!inputs.empty())
    feed.inputs = {{"X", SlotKind::kNames, {}, holder("feed", TypeKind::kFeedList)}};
  if (!outputs.empty())
    fetch.outputs = {{"Out", SlotKind::kNames, {}, holder("fetch", TypeKind::kFetchList)}};
  for (int i = 0; i < std::ssize(outputs); ++i)
    Insert(fetch.In("X", &Latest(*outputs[i])).Attr("col", i));
  Prune(top);

  const Histories& histories = open_blocks_[&top];
  for (const auto& [variable, history] : histories) {
    if (variable->persistable() && IsLive(history.initial))
      ReplaceInitial(history,
                     builder.AddArgument(top, ValueKind::kState, *variable, variable->type()));
  }
  before = &*std::ranges::find_if(top.ops(), [](const Op& op) { return !op.Is(kUndef); });
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Op& op = Insert(feed.Out("Out", inputs[i]).Attr("col", i));
    ReplaceInitial(histories.lookup(inputs[i]), op.results()[0]);
  }

  builder.DropErasedBlocks();
  const std::vector<bool> used = VariablesWithValues(rewriter_.graph());
  for (Block* block : rewriter_.graph().blocks()) {
    builder.RemoveVariablesIf(*block, [&](const Variable& variable) {
      return !used[variable.id()] && (!variable.persistable() || removable_.contains(&variable));
    });
  }
}

}  // namespace oarlock::pir
