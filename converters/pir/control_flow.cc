// Ops with regions, whose own ops are lowered before their turn, and the stacks of their gradients.
#include "converters/pir/lowering.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace oarlock::pir {
namespace {

std::span<Use> YieldedBy(const Block& region) {
  const Op* last = region.yield().previous();
  return last && last->Is(kRegionYield) ? last->operands() : std::span<Use>();
}

Variables Yields(PirOp& op, const Block& region, size_t count) {
  Variables yielded;
  for (const Use& use : YieldedBy(region))
    llvm::append_range(yielded, op.lowering.VariablesOf(use.get()));
  Require(yielded.size() == count, "a region yields ", yielded.size(), " values, not ", count);
  return yielded;
}

// All at once, so a source that an earlier assignment would overwrite is saved first.
void AssignAtEnd(VariableWriter& writer, Block& region, Variables sources,
                 const Variables& targets) {
  const llvm::SaveAndRestore place(writer.before, &region.yield());
  llvm::DenseSet<const Variable*> earlier;
  for (auto [source, target] : llvm::zip(sources, targets)) {
    if (earlier.contains(source)) {
      Variable& saved = writer.NewVariable(source->name(), ".old", source->type());
      writer.Assign(*std::exchange(source, &saved), saved);
    }
    earlier.insert(target);
  }
  for (const auto [source, target] : llvm::zip(sources, targets)) writer.Assign(*source, *target);
}

// As paddle.static.nn.cond does it: a conditional_block for each side, then select_input.
void LowerIf(PirOp& op) {
  op.RequireOperands("T");
  const Variables results = op.DefineAll();
  const std::span<Block* const> regions = op.from.regions();
  const Variables yields[] = {Yields(op, *regions[0], results.size()),
                              Yields(op, *regions[1], results.size())};
  // Before the first side runs, which may overwrite the condition.
  const Term conditions[] = {op[0], Call("logical_not", {op[0]})};
  const Term mask = Cast(op[0], DType::kI32);
  Variables sides[2];
  for (int i = 0; i < 2; ++i) {
    for (const Variable* result : results)
      sides[i].push_back(&op.writer.NewVariable(result->name(), ".side", result->type()));
    AssignAtEnd(op.writer, *regions[i], yields[i], sides[i]);
    op.writer.InsertBranch(*conditions[i].get()->home(), *regions[i]);
  }
  for (const auto [result, if_true, if_false] : llvm::zip(results, sides[0], sides[1])) {
    op.writer.Insert(OpSpec("select_input")
                         .In("X", ValuesOf(op.Read({if_false, if_true})))
                         .In("Mask", mask.get())
                         .Out("Out", result));
  }
}

// The condition and the carried values are copied into variables, which the body writes last.
void LowerWhile(PirOp& op) {
  op.RequireOperands(std::string(op.from.Inputs(kOperands).size(), 'T'));
  const Variables initial = op.AllOperands();
  Block& body = *op.from.regions()[0];
  const Variables next = Yields(op, body, initial.size());
  Variables state = {&op.writer.NewVariable(initial[0]->name(), ".loop", initial[0]->type())};
  for (size_t i = 1; i < initial.size(); ++i) {
    Variable* result = op.Define(i - 1)[0];
    state.push_back(result->type().kind() == TypeKind::kArray ? initial[i] : result);
    op.Alias(i - 1, {state[i]});
  }
  for (const auto [from, to] : llvm::zip(initial, state)) op.writer.Assign(*from, *to);
  AssignAtEnd(op.writer, body, next, state);
  op.writer.InsertLoop(*state[0], body);
}

// A stack is a counter, which its handles stand for, and an array for each value that is read back.
void CreateStack(PirOp& op) {
  const Term zero = Constant(op.emitter, 0, DType::kI64, {1});
  Variable& depth = op.writer.NewVariable(op.writer.stem, ".depth", zero.type());
  op.writer.Move(*zero.get(), depth);
  op.lowering.stacks[&depth] = {&op.from};
  for (size_t i = 0; i < op.from.results().size(); ++i) op.Alias(i, {&depth});
}

void Step(PirOp& op, Variable& depth, double step) {
  op.writer.Insert(
      OpSpec("increment").In("X", op.Read(depth).get()).Out("Out", &depth).Attr("step", step));
}

void Push(PirOp& op, Stack& stack, Variable& depth) {
  Require(stack.tuple.empty(), "another op pushes on its stack");
  for (const Use& use : op.from.Inputs(kOperands).subspan(1)) {
    const bool read = op.lowering.survey.popped.contains({stack.creation, stack.tuple.size()});
    std::vector<Stack::Pushed>& members = stack.tuple.emplace_back();
    for (Variable* variable : read ? op.lowering.VariablesOf(use.get()) : Variables()) {
      Variable*& array = members.emplace_back(variable).array;
      if (!variable->type().dense() || op.lowering.constants.contains(variable)) continue;
      array = &op.rewriter.Edit().AddFreshVariable(depth.block(),
                                                   absl::StrCat(variable->name(), ".saved"),
                                                   {variable->type().WithKind(TypeKind::kArray)});
      op.writer.Insert(OpSpec("write_to_array")
                           .In("X", op.Read(*variable).get())
                           .In("I", op.Read(depth).get())
                           .Out("Out", array));
    }
  }
  Step(op, depth, 1);
}

void Pop(PirOp& op, const Stack& stack, Variable& depth) {
  Require(op.from.results().size() == stack.tuple.size(), "it pops ", op.from.results().size(),
          " values, but ", stack.tuple.size(), " were pushed");
  Step(op, depth, -1);
  for (const auto [i, members] : llvm::enumerate(stack.tuple)) {
    if (members.empty()) continue;
    Variables results = op.Define(i);
    Require(results.size() == members.size(), "a list differs from the one that was pushed");
    for (auto [result, pushed] : llvm::zip(results, members)) {
      op.writer.MakeRemovable(*result);
      const KnownConstant constant = op.lowering.constants.lookup(pushed.variable);
      if (pushed.array) {
        op.writer.Insert(OpSpec("read_from_array")
                             .In("X", op.Read(*pushed.array).get())
                             .In("I", op.Read(depth).get())
                             .Out("Out", result));
      } else if (constant.op) {
        OpSpec again(constant.op->type());
        again.attrs = constant.op->stored_attrs();
        op.writer.Insert(again.Out("Out", result));
        op.lowering.constants[result] = constant;
      } else {
        result = pushed.variable;
        Require(op.writer.IsVisible(result), "it hands on ", result->type(),
                ", which no tensor array can hold");
      }
    }
    op.Alias(i, results);
  }
}

}  // namespace

bool IsControlFlow(const Op& op) {
  const std::span<Value> results = op.Outputs(kResults);
  const bool loop = op.Is("pd_op.while");
  if (op.regions().size() != (loop ? 1 : 2) || (!loop && !op.Is("pd_op.if"))) return false;
  for (const Block* region : op.regions()) {
    const auto count = [&](ValueKind kind) {
      return std::ranges::count(region->arguments(), kind, &Value::kind);
    };
    if (count(ValueKind::kCaptured) + count(ValueKind::kBound) != region->arguments().size() ||
        count(ValueKind::kBound) > (loop ? results.size() : 0))
      return false;
  }
  const auto is_one_variable = [](const Value& result) {
    return result.home() && result.home()->type() && result.home()->type().kind() != kVector;
  };
  return !loop || (op.Inputs(kOperands).size() == results.size() + 1 &&
                   std::ranges::all_of(results, is_one_variable));
}

void LowerControlFlow(PirOp& op) {
  const Op& from = op.from;
  if (IsControlFlow(from)) return from.Is("pd_op.if") ? LowerIf(op) : LowerWhile(op);
  Require(!from.Is("pd_op.if") && !from.Is("pd_op.while") && !from.Is("pd_op.pylayer"),
          "its regions do not fit its operands and results");
  if (from.Is("cf.stack_create")) return CreateStack(op);
  Require(from.Is("cf.tuple_push") || from.Is("cf.tuple_pop") || from.Is("cf.has_elements"),
          kNoCounterpart);
  Variable* depth = op[0] ? op[0].get()->home() : nullptr;
  const auto stack = op.lowering.stacks.find(depth);
  Require(stack != op.lowering.stacks.end(),
          "its stack does not come straight from cf.stack_create");
  if (from.Is("cf.tuple_push")) return Push(op, stack->second, *depth);
  if (from.Is("cf.tuple_pop")) return Pop(op, stack->second, *depth);
  op.Give(0, Constant(op.emitter, 0, DType::kI64, {1}) < op[0]);
}

bool InlineLayer(Conversion& conversion) {
  Op& layer = conversion.op();
  Require(layer.regions().size() == 1 &&
          layer.regions()[0]->arguments().size() == layer.RegionOperands().size() &&
          std::ranges::all_of(layer.RegionOperands(), &Use::get));
  const Block& region = *layer.regions()[0];
  // An operand that gets no gradient has no type, or no value at all.
  const std::span<Use> yielded = YieldedBy(region);
  const std::span<Value> all = layer.results();
  const auto exists = [](const Value* value) { return value && value->home() && value->type(); };
  auto sources = llvm::make_filter_range(yielded, [&](Use& x) { return exists(x.get()); });
  auto results = llvm::make_filter_range(all, [&](Value& x) { return exists(&x); });
  Require(std::distance(sources.begin(), sources.end()) ==
          std::distance(results.begin(), results.end()));

  Rewriter& rewriter = conversion.rewriter();
  Builder& builder = rewriter.Edit();
  for (const auto [argument, use] : llvm::zip(region.arguments(), layer.RegionOperands()))
    builder.ReplaceAllUses(*argument, *use.get());
  for (const Op& op : region.ops()) {
    if (op.Is(kYield) || op.Is(kRegionYield)) continue;
    OpSpec spec(op);
    for (OpSpec::Output& slot : spec.outputs) {
      for (auto& [home, type] : slot.results) {
        if (!home || &home->block() != &region) continue;
        const Variable& inner = *home;
        home = &builder.AddVariable(layer.block(), inner.name(), inner.declaration());
        builder.details(*home) = inner.details();
      }
    }
    for (Block* inner : spec.regions) builder.Link(*inner, &layer.block(), nullptr);
    const Op& copy = builder.Insert(layer.block(), &layer, spec);
    for (auto [older, newer] : llvm::zip(op.results(), copy.results()))
      builder.ReplaceAllUses(older, newer);
  }
  for (auto [use, result] : llvm::zip(sources, results)) {
    const OpSpec assign =
        OpSpec("pd_op.assign").In(kOperands, use.get()).Out(kResults, result.home(), result.type());
    builder.ReplaceAllUses(result, rewriter.Create(layer, assign).results()[0]);
  }
  for (const Value& result : layer.results()) {
    while (result.HasUses()) builder.SetOperand(*result.uses().begin(), nullptr);
  }
  rewriter.Erase(layer);
  return true;
}

}  // namespace oarlock::pir
