#include "ir/program.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "ir/builder.h"
#include "ir/schema.h"
#include "llvm/ADT/SetVector.h"
#include "support/text.h"

namespace oarlock {
namespace {

std::vector<Op*> OpsByColumn(const Graph& graph, Symbol type) {
  std::vector<Op*> ops;
  for (Op* op : graph.feeds_and_fetches()) {
    if (!op->erased() && &op->block() == &graph.top() && op->type() == type) ops.push_back(op);
  }
  std::ranges::sort(ops, [](const Op* a, const Op* b) { return a->IsBefore(*b); });
  std::ranges::stable_sort(ops, {}, [](const Op* op) { return op->attrs().Int("col"); });
  return ops;
}

bool IsByProduct(const Op& op, const Value& result) {
  const SlotSchema* slot = op.SlotOf(result).schema;
  return slot && slot->auxiliary;
}

std::string Name(const Op& op, int position) {
  const int block = op.block().index();
  if (op.Is(kYield))
    return block == 0 ? "the end of the program" : absl::StrCat("the end of block ", block);
  return absl::StrCat(op.type(), " at op ", position,
                      block == 0 ? "" : absl::StrCat(" of block ", block));
}

// Of each variable, in the order of first writes.
std::vector<std::pair<const Variable*, Value*>> LastWrites(const Block& block) {
  std::vector<std::pair<const Variable*, Value*>> last;
  std::vector<int> places(block.graph().variable_id_bound(), -1);
  for (const Op& op : block.ops()) {
    if (op.Is(kUndef)) continue;
    for (Value& result : op.results()) {
      if (!op.Writes(result)) continue;
      int& place = places[result.home()->id()];
      if (place < 0) {
        place = static_cast<int>(last.size());
        last.emplace_back(result.home(), nullptr);
      }
      last[place].second = &result;
    }
  }
  return last;
}

Symbol Holder(Graph& graph, std::string_view name, TypeKind kind) {
  if (const Variable* usual = graph.top().FindLocal(name); usual && usual->type().kind() == kind)
    return name;
  for (const Variable* variable : graph.top().variables()) {
    if (variable->type().kind() == kind) return variable->name();
  }
  const Declaration declaration{Type::Unranked(kind), {.persistable = Flag::kTrue}};
  return Builder(graph).AddFreshVariable(graph.top(), name, declaration).name();
}

}  // namespace

bool IsDerived(const Op& op) {
  const AttrValue* scope = FindAttr(op.stored_attrs(), "op_namescope");
  return scope && scope->strings.size() == 1 && scope->strings[0] == kDerivedScope;
}

bool HasBackwardPart(const Graph& graph) {
  static const Symbol fill = "fill_constant";
  static const Symbol fill_like = "fill_any_like";
  const auto may_tell = [](const Signature& op) {
    return !op.schema || op.schema->role == Role::kGradient || op.type == fill ||
           op.type == fill_like;
  };
  return graph.HasHad(may_tell) && std::ranges::any_of(graph.top().ops(), [](const Op& op) {
           const bool fills = op.type() == fill || op.type() == fill_like;
           return fills ? RoleBits(op) == (kBackwardRole | kLossRole)
                        : RoleOf(op) == Role::kGradient;
         });
}

Role RoleOf(const Op& op) {
  if (op.schema()) return op.schema()->role;
  if (!ForwardType(op).empty()) return Role::kGradient;
  return op.Output("ParamOut") ? Role::kOptimizer : Role::kForward;
}

std::span<Use> InputsFor(const Op& op, SlotRole role) {
  constexpr std::string_view kUsualSlots[] = {"", "Param", "Grad", "LearningRate", "Filter"};
  if (!op.schema()) return op.Inputs(kUsualSlots[static_cast<int>(role)]);
  const auto slot = std::ranges::find(op.schema()->inputs, role, &SlotSchema::role);
  return slot == op.schema()->inputs.end() ? std::span<Use>() : op.Inputs(slot->name.str());
}

std::string_view ForwardType(const Op& op) {
  std::string_view type = op.type().str();
  return op.schema()                           ? op.schema()->gradient_of.str()
         : absl::ConsumeSuffix(&type, "_grad") ? type
                                               : "";
}

std::string_view ForwardSlot(const Slot& slot) {
  std::string_view name = slot.name.str();
  return slot.schema                                 ? slot.schema->gradient_of.str()
         : absl::ConsumeSuffix(&name, kGradientMark) ? name
                                                     : "";
}

bool IsQuantizer(const Op& op) { return absl::StrContains(op.type().str(), "quantize"); }

std::vector<Value*> ProgramInputs(const Graph& graph) {
  std::vector<Value*> inputs;
  for (const Op* feed : OpsByColumn(graph, "feed")) {
    if (Value* value = feed->Output("Out")) inputs.push_back(value);
  }
  for (Value* argument : graph.top().arguments()) {
    if (argument->kind() == ValueKind::kInput) inputs.push_back(argument);
  }
  return inputs;
}

std::vector<Value*> ProgramOutputs(const Graph& graph) {
  std::vector<Value*> outputs;
  for (const Op* fetch : OpsByColumn(graph, "fetch")) {
    if (Value* value = fetch->Input("X")) outputs.push_back(value);
  }
  for (const Use& use : graph.top().yield().Inputs(kOutputsSlot)) {
    if (use.get()) outputs.push_back(use.get());
  }
  return outputs;
}

std::vector<Variable*> StateVariables(const Graph& graph) {
  std::vector<Variable*> variables;
  for (const Block* block : graph.blocks()) {
    for (Variable* variable : block->variables()) {
      if (variable->IsState() && block->Find(variable->name()) == variable)
        variables.push_back(variable);
    }
  }
  std::ranges::sort(variables, {}, &Variable::name);
  return variables;
}

OpSpec FeedSpec(Variable& home, Type type) {
  OpSpec spec("feed");
  spec.inputs.push_back(
      {"X", SlotKind::kNames, {}, {Holder(home.block().graph(), "feed", TypeKind::kFeedList)}});
  return spec.Out("Out", &home, type).Attr("col", 0);
}

OpSpec FetchSpec(Value& value) {
  OpSpec spec("fetch");
  spec.outputs.push_back({"Out",
                          SlotKind::kNames,
                          {},
                          {Holder(value.block().graph(), "fetch", TypeKind::kFetchList)}});
  return spec.In("X", &value).Attr("col", 0);
}

void NumberColumns(Builder& builder, Symbol type) {
  const std::vector<Op*> ops = OpsByColumn(builder.graph(), type);
  for (int column = 0; column < std::ssize(ops); ++column)
    builder.SetAttrs(*ops[column], OpSpec(*ops[column]).Attr("col", column).attrs);
}

std::vector<Value*> WrittenState(const Graph& graph) {
  std::vector<Value*> state;
  for (const auto& [variable, value] : LastWrites(graph.top())) {
    if (variable->persistable()) state.push_back(value);
  }
  return state;
}

absl::StatusOr<Value*> FindLastValue(const Graph& graph, std::string_view name) {
  std::vector<std::string_view> names;
  for (const Op& op : llvm::reverse(graph.top().ops())) {
    for (Value& result : llvm::reverse(op.results())) {
      if (!op.Writes(result) || op.Is(kUndef)) continue;
      if (result.name() == name) return &result;
      names.push_back(result.name());
    }
  }
  for (Value* argument : graph.top().arguments()) {
    if (argument->name() == name) return argument;
    names.push_back(argument->name());
  }
  return absl::NotFoundError(
      absl::StrCat("the top block has no value named ", name, SuggestNearest(name, names)));
}

absl::Status SetOutputs(Graph& graph, std::span<const std::string> fetch) {
  Block& top = graph.top();
  Builder builder(graph);
  llvm::SetVector<Value*> outputs;
  for (const std::string& name : fetch) {
    Variable* variable = top.Find(name);
    absl::StatusOr<Value*> value = FindLastValue(graph, name);
    if (!value.ok() && variable && variable->IsState()) {
      value = &builder.AddArgument(top, ValueKind::kState, *variable, variable->type());
    }
    if (!value.ok()) return value.status();
    outputs.insert(*value);
  }
  if (!top.ops().empty() && top.yield().Is(kYield)) builder.Erase(top.yield());

  llvm::SetVector<Value*> fetched;
  for (const Op* op : OpsByColumn(graph, "fetch")) fetched.insert(op->Input("X"));
  const bool all_unread = fetched.empty() && fetch.empty();
  std::vector<Value*> state;
  for (const auto& [variable, value] : LastWrites(top)) {
    const Op& op = *value->op();
    if (variable->persistable()) {
      state.push_back(value);
    } else if (!IsByProduct(op, *value) && !op.Is("feed")) {
      const bool loss = RoleBits(op) == kLossRole;
      if (loss || (all_unread && !value->HasUses())) outputs.insert(value);
    }
  }
  outputs.set_subtract(fetched);
  builder.Insert(top, nullptr,
                 OpSpec(kYield).In(kOutputsSlot, outputs.getArrayRef()).In(kStateSlot, state));
  return absl::OkStatus();
}

OpNamer::OpNamer(const Graph& graph) : positions_(graph.op_id_bound()) {
  for (const Block* block : graph.blocks()) {
    int position = 0;
    for (const Op& op : block->ops()) positions_[op.id()] = op.Is(kUndef) ? position : position++;
  }
}

std::string OpNamer::operator()(const Op& op) const { return Name(op, Position(op)); }

std::string Describe(const Op& op) {
  int position = 0;
  for (const Op* earlier = op.previous(); earlier; earlier = earlier->previous())
    position += !earlier->Is(kUndef);
  return Name(op, position);
}

}  // namespace oarlock
