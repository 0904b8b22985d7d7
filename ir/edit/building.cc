// The edits of a transaction that add something.
#include <algorithm>

#include "ir/dims/inputs.h"
#include "ir/edit/regions.h"
#include "ir/edit/state.h"
#include "ir/regions.h"

namespace oarlock {
namespace {

void RequireFree(const Graph& graph, std::string_view name) {
  Require(!name.empty() && name != "@EMPTY@", "\"", name, "\" is no name for a variable");
  for (const Block* block : graph.blocks())
    Require(!block->FindLocal(name), "there is a variable named ", name, " already");
}

bool HasOp(const Graph& graph, Symbol type) {
  return std::ranges::count(graph.top().ops(), type, &Op::type) > 0;
}

// Later than any that a program has.
constexpr int kLastColumn = std::numeric_limits<int32_t>::max();

}  // namespace

Value* Transaction::State::Given(const Pattern& pattern) {
  return pattern.node().given ? &owner.Live(*pattern.node().given) : nullptr;
}

Op* Transaction::State::Reuse(Op& op) {
  Op* heir = static_cast<Op*>(owner.HeirOf(&op));
  if (heir->erased()) return nullptr;
  const Block& here = before ? owner.Live(*before).block() : *block;
  return Encloses(heir->block(), here) || Encloses(here, heir->block()) ? heir : nullptr;
}

Value* Transaction::State::Reuse(Value& value) {
  if (!value.op()) return &value;
  const Block& here = before ? owner.Live(*before).block() : *block;
  return !value.op()->erased() && Encloses(value.block(), here) ? &value : nullptr;
}

Value& Transaction::State::Constant(const Tensor& tensor) {
  std::optional<OpSpec> spec = ConstantSpec(tensor, owner.rewriter_.goal());
  return spec ? owner.Emit(*std::move(spec)).results()[0] : Weight({.tensor = tensor}, {});
}

Value& Transaction::State::Weight(const Pattern::Node& node,
                                  std::span<const Value* const> sources) {
  return *owner.rewriter_.CreateWeight(node.tensor, sources, node.name);
}

Op& Transaction::State::Emit(OpSpec spec, const AttrList& hints) {
  return owner.Emit(std::move(spec), hints);
}

Op* Transaction::point() const {
  return state_->before ? static_cast<Op*>(HeirOf(state_->before)) : nullptr;
}

void Transaction::InsertBefore(Op& op, SourceLine line) {
  Do(line, [&] {
    // The feed ops stay together at the start.
    Op* before = &Live(op);
    while (before->Is("feed")) before = before->next();
    state_->before = before;
  });
}

void Transaction::InsertAfter(Op& op, SourceLine line) {
  Do(line, [&] { InsertBefore(*Live(op).next(), line); });
}

void Transaction::InsertAtEnd() { state_->before = nullptr; }

Op& Transaction::PlaceIn(Block& block) const {
  if (state_->before) return Live(*state_->before);
  Op* end = &block.yield();
  while (end->previous() && end->previous()->Is("fetch")) end = end->previous();
  return *end;
}

Op& Transaction::Emit(OpSpec spec, const AttrList& hints) {
  State& state = *state_;
  RefreshTypes();
  Block* block = state.before ? &Live(*state.before).block() : state.block;
  for (const OpSpec::Input& slot : spec.inputs) {
    for (Value* value : slot.values) {
      if (!state.before && Encloses(*block, Live(*value).block())) block = &Live(*value).block();
    }
  }
  for (OpSpec::Input& slot : spec.inputs) {
    for (Value*& value : slot.values) value = &Reach(rewriter_, Live(*value), *block);
  }
  Op& before = PlaceIn(*block);
  for (const OpSpec::Input& slot : spec.inputs) {
    for (const Value* value : slot.values) MoveAhead(rewriter_, *value, before);
  }
  const auto insert = [&](OpSpec complete) -> Op& {
    return State::Create(rewriter_, before, std::move(complete), state.known);
  };
  Op& op = Emitter(rewriter_.graph(), insert, state.known).Emit(std::move(spec), hints).op();
  for (const Value& result : op.results()) {
    if (!op.Writes(result)) continue;
    const Variable& home = *result.home();
    Require(!block->owner() || &home.block() == block ||
                std::ranges::any_of(block->arguments(),
                                    [&](const Value* argument) {
                                      return argument->kind() == ValueKind::kCarried &&
                                             argument->home() == &home;
                                    }),
            "a region can write only what it carries, and not ", home.name());
    Require(!home.persistable() || !home.type() || MayBeSameType(home.type(), result.type()),
            home.name(), " is ", home.type(), ", and cannot become ", result.type());
    if (home.persistable()) rewriter_.state_->constants.clear();
  }
  return op;
}

Value& Transaction::Make(const Pattern& pattern, Value* like) {
  RefreshTypes();
  return Live(state_->Make(pattern, like, /*as_like=*/true));
}

Value& Transaction::Copy(Value& value, Variable* home) {
  return Emit(OpSpec("assign").In("X", &value).Out("Out", home)).results()[0];
}

Value& Transaction::Named(Value& value, std::string_view name) {
  if (name.empty() || value.name() == name) return value;
  RequireFree(rewriter_.graph(), name);
  auto& fresh = rewriter_.state_->fresh;
  const bool unnamed =
      fresh.contains(&value) && std::ranges::none_of(value.uses(), &Use::BindsName);
  Value& named = unnamed ? value : Copy(value, nullptr);
  rewriter_.Edit().Rename(*named.home(), name);
  fresh.erase(&named);
  return named;
}

Value& Transaction::Add(const Pattern& expression, std::string_view name, SourceLine line) {
  Value* value = nullptr;
  Do(line, [&] { value = &Named(Make(expression), name); });
  return *value;
}

Op& Transaction::AddOp(const Pattern& expression, SourceLine line) {
  Op* op = nullptr;
  Do(line, [&] {
    RefreshTypes();
    op = &state_->MakeOp(expression, nullptr);
  });
  return *op;
}

Value& Transaction::AddInput(std::string_view name, Type type,
                             const std::vector<std::string>& dim_names, SourceLine line) {
  Value* input = nullptr;
  Do(line, [&] {
    Graph& graph = rewriter_.graph();
    RequireFree(graph, name);
    Dims dims = type.dims();
    Require(
        type.dense() && type.ranked() && type.rank() <= kMaxRank && dim_names.size() <= dims.size(),
        "an input cannot be ", type);
    for (size_t axis = 0; axis < dim_names.size(); ++axis) {
      if (dim_names[axis].empty()) continue;
      Require(IsUserDimName(dim_names[axis]), "\"", dim_names[axis],
              "\" is no name for a dimension");
      dims[axis] = DimExpr::Named(dim_names[axis]).dim();
    }
    type = WithoutSymbols(type.WithDims(dims));
    Builder& builder = rewriter_.Edit();
    Variable& home = builder.AddVariable(
        graph.top(), name, {type, {.stop_gradient = Flag::kTrue, .need_check_feed = Flag::kTrue}});
    SetDimNames(home, dims);
    if (HasOp(graph, "feed") || ProgramInputs(graph).empty()) {
      Op& first = *std::ranges::find_if(graph.top().ops(), [](Op& op) { return !op.Is("feed"); });
      input = rewriter_.Insert(first, FeedSpec(home, type).Attr("col", kLastColumn)).Output("Out");
    } else {
      input = &builder.AddArgument(graph.top(), ValueKind::kInput, home, type);
    }
    state_->stale_types |= !type.IsStatic();
    RefreshTypes();
  });
  return *input;
}

void Transaction::AddOutput(const Pattern& value, std::string_view name, SourceLine line) {
  Do(line, [&] {
    Graph& graph = rewriter_.graph();
    Value& output = Reach(rewriter_, Named(Make(value), name), graph.top());
    for (const Value* other : ProgramOutputs(graph))
      Require(other->name() != output.name(), "there is an output named ", output.name(),
              " already");
    rewriter_.state_->fresh.erase(&output);
    rewriter_.Edit();
    Op& yield = graph.top().yield();
    if (HasOp(graph, "fetch") || yield.Inputs(kOutputsSlot).empty()) {
      rewriter_.Insert(yield, FetchSpec(output).Attr("col", kLastColumn));
      return;
    }
    OpSpec spec(yield);
    std::ranges::find(spec.inputs, kOutputsSlot, &OpSpec::Input::name)->values.push_back(&output);
    rewriter_.Rebuild(yield, std::move(spec));
  });
}

Value& Transaction::Persistable(std::string_view name, const Tensor& tensor, Flags flags) {
  RequireFree(rewriter_.graph(), name);
  Require(bool{tensor}, name, " needs elements");
  rewriter_.Edit();
  Value& value = oarlock::AddWeight(rewriter_.graph(), name, tensor, flags);
  rewriter_.state_->rewrite.weights.push_back(value.home());
  return value;
}

Value& Transaction::AddWeight(std::string_view name, const Tensor& tensor, bool trainable,
                              SourceLine line) {
  const Flags flags = {Flag::kTrue, Flag::kTrue, trainable ? Flag::kFalse : Flag::kTrue};
  Value* value = nullptr;
  Do(line, [&] { value = &Persistable(name, tensor, flags); });
  return *value;
}

Value& Transaction::AddState(std::string_view name, const Tensor& tensor, SourceLine line) {
  Value* value = nullptr;
  Do(line, [&] { value = &Persistable(name, tensor, {Flag::kTrue, Flag::kFalse, Flag::kTrue}); });
  return *value;
}

void Transaction::Update(Value& state, const Pattern& next, SourceLine line) {
  Do(line, [&] {
    Value& old_value = Live(state);
    Require(old_value.home()->IsState(), state.name(), " is not persistable");
    Copy(Make(next, &old_value), old_value.home());
  });
}

}  // namespace oarlock
