#include "passes/fusion/body_pattern.h"

#include <algorithm>

#include "ir/match/node.h"
#include "ir/rewrite/complete.h"
#include "ir/rewrite/rewriter.h"
#include "ir/user_ops.h"
#include "ops/user/constant_like.h"
#include "ops/user/user_op.h"

namespace oarlock {
namespace {

// A copy in which no op is a user's.
Expansion Opened(const Expansion& body) {
  Expansion copy{.graph = std::make_unique<Graph>()};
  Builder builder(*copy.graph);
  Block& top = copy.graph->top();
  for (const Value* operand : body.operands) {
    Variable& home = builder.AddFreshVariable(top, operand->name(), {});
    copy.operands.push_back(&builder.AddArgument(top, ValueKind::kInput, home, operand->type()));
  }
  Emitter emitter(top, copy.known);
  std::function<Terms(const Expansion&, std::span<Value* const>)> open;
  open = [&](const Expansion& source, std::span<Value* const> operands) {
    std::vector<Value*> values(source.graph->value_id_bound());
    for (const auto [argument, operand] : llvm::zip(source.operands, operands))
      values[argument->id()] = operand;
    for (const Op& op : source.graph->top().ops()) {
      if (op.Is(kYield)) break;
      OpSpec spec(op);
      std::vector<Value*> given;
      for (OpSpec::Input& slot : spec.inputs) {
        for (Value*& value : slot.values) given.push_back(value = values[value->id()]);
      }
      for (OpSpec::Output& slot : spec.outputs) std::ranges::fill(slot.results, OpSpec::Result());
      if (IsUserOp(op) && op.schema()->body) {
        const Terms results = open(OrRaise(Expand(op, source.known)), given);
        for (const Value& result : op.results())
          values[result.id()] = results[result.index()].get();
        continue;
      }
      const AttrList attrs = std::exchange(spec.attrs, {});
      const Op& made = emitter.Emit(std::move(spec), attrs).op();
      for (const Value& result : op.results())
        values[result.id()] = &made.results()[result.index()];
    }
    Terms results;
    for (const Value* result : source.results) results.push_back(emitter(values[result->id()]));
    return results;
  };
  for (const Term result : open(body, copy.operands)) copy.results.push_back(result.get());
  builder.Insert(top, nullptr, OpSpec(kYield).In(kOutputsSlot, copy.results));
  return copy;
}

bool IsConstant(const Op& op) { return op.Is(kConstantLike) || op.operands().empty(); }

Pattern ConstantPattern(const Op& op, const Evaluator* evaluate, BodyPattern& body) {
  if (!evaluate) return m::Constant();
  if (op.Is(kConstantLike)) return m::Const(op.attrs().Float("value"));
  const absl::StatusOr<std::vector<Tensor>> results =
      *evaluate ? (*evaluate)(op, {}) : Unsupported("there is no evaluator");
  const Pattern constant = m::Constant();
  body.constants.emplace_back(constant, results.ok() ? results->front() : Tensor());
  return constant;
}

// The matcher compares only the attributes that are given or have a default.
void RequireNoOtherAttrs(const Pattern& pattern, const OpSpec& spec) {
  for (const Attr& optional : spec.schema()->optional_attrs) {
    if (FindAttr(spec.attrs, optional.name.str())) continue;
    pattern.Where(
        absl::StrCat("no attribute ", optional.name), [name = optional.name](auto& value) {
          const AttrReader attrs = value.op()->attrs();
          return std::ranges::none_of(attrs.Floats(name.str()), [](double x) { return x != 0; }) &&
                 attrs.String(name.str()).empty();
        });
  }
}

Pattern OpPattern(const Op& op, bool exact, std::span<const std::optional<Pattern>> values) {
  const Schema& schema = *op.schema();
  std::vector<Pattern> positional;
  std::vector<std::pair<Symbol, Pattern>> named;
  bool in_order = true;
  for (const SlotSchema& slot : schema.inputs) {
    const std::span<Use> uses = op.Inputs(slot.name.str());
    for (const Use& use : uses) {
      const Pattern& operand = *values[use.get()->id()];
      in_order ? positional.push_back(operand)
               : static_cast<void>(named.emplace_back(slot.name, operand));
    }
    in_order &= !uses.empty() && !slot.list;
  }
  const Pattern pattern =
      schema.user ? UserOp(schema)(positional) : m::Op(op.type().str(), positional);
  for (const auto& [slot, operand] : named) pattern.In(slot.str(), operand);
  if (!exact) return pattern.AnyAttrs();
  OpSpec spec(op);
  DeriveAttrs(spec, op.block().graph());
  for (const auto& [name, value] : spec.attrs) {
    if (schema.FindDeclared(name.str()) && name != "infer_flags") pattern.Attr(name.str(), value);
  }
  RequireNoOtherAttrs(pattern, spec);
  return pattern.AnyAttrs("infer_flags");
}

}  // namespace

absl::StatusOr<Expansion> BodyFor(const OpForm& form) {
  Graph graph;
  Builder builder(graph);
  const auto variable = [&] { return &builder.AddFreshVariable(graph.top(), "x", {}); };
  OpSpec spec(form.schema->type);
  spec.user_op = form.schema;
  spec.attrs = form.attrs;
  for (const auto& [slot, type] : form.operands) {
    if (spec.inputs.empty() || spec.inputs.back().name != slot) spec.inputs.emplace_back(slot);
    spec.inputs.back().values.push_back(
        &builder.AddArgument(graph.top(), ValueKind::kInput, *variable(), type));
  }
  for (const SlotSchema& slot : form.schema->outputs) spec.Out(slot.name, variable());
  OARLOCK_ASSIGN_OR_RETURN(
      Expansion body, Expand(builder.Insert(graph.top(), nullptr, spec), OpFacts::FromGraph()));
  if (!form.opened) return body;
  return Catching([&]() -> absl::StatusOr<Expansion> { return Opened(body); });
}

std::optional<BodyPattern> PatternOf(const Expansion& body, const Evaluator* evaluate) {
  BodyPattern pattern{m::Any()};
  std::vector<std::optional<Pattern>> values(body.graph->value_id_bound());
  for (const Value* operand : body.operands) {
    if (std::ranges::none_of(operand->uses(), [](auto& use) { return !IsConstant(use.user()); }))
      return std::nullopt;
    values[operand->id()] = pattern.operands.emplace_back(m::Any());
  }
  for (const Op& op : body.graph->top().ops()) {
    if (op.Is(kYield)) break;
    const Pattern part =
        IsConstant(op) ? ConstantPattern(op, evaluate, pattern) : OpPattern(op, evaluate, values);
    pattern.parts.emplace(op.id(), part);
    for (const Value& result : op.results()) {
      const Slot& slot = op.SlotOf(result);
      values[result.id()] = &result == MainResult(op)
                                ? part
                                : part.Result(slot.name.str(), result.index() - slot.begin);
    }
  }
  std::vector<Pattern> roots;
  for (const Value* result : body.results) {
    if (!result->op() || IsConstant(*result->op())) return std::nullopt;
    roots.push_back(*values[result->id()]);
  }
  pattern.roots = roots.size() == 1 ? roots[0] : m::All(roots);
  return pattern;
}

std::string OutlineText(const OpForm& form, const Expansion& body) {
  std::string text;
  for (const auto& [slot, type] : form.operands) absl::StrAppend(&text, slot, " ");
  for (const auto& [name, value] : form.attrs)
    absl::StrAppend(&text, value.kind == AttrKind::kBool ? value.ints[0] : 0);
  for (const Op& op : body.graph->top().ops()) {
    absl::StrAppend(&text, " ", op.type());
    for (const Use& use : op.operands()) absl::StrAppend(&text, ",", use.get()->id());
  }
  return text;
}

}  // namespace oarlock
