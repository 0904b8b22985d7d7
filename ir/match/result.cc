#include "ir/match/result.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/schema.h"
#include "ir/user_ops.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock {
namespace {

using Node = Pattern::Node;

// Whether an op is all said by its operands, its attributes and the homes of its results.
bool MayBeMade(const Schema& schema) {
  return (schema.infer || schema.user) && schema.effect != Effect::kHiddenAlias &&
         std::ranges::none_of(schema.inputs, &SlotSchema::names_only) &&
         std::ranges::none_of(schema.outputs, &SlotSchema::names_only);
}

// The element types of a slot for conditions or indices. Any other holds data, and gives them all.
Elements ControlElements(const Schema* schema, Symbol name) {
  const SlotSchema* slot = schema ? schema->FindInput(name.str()) : nullptr;
  return slot && !(slot->elements & kInexact) ? slot->elements : kAnyElements;
}

Tensor ExactNumber(const Node& node) {
  return node.tensor ? node.tensor
                     : Tensor::FromDoubles(DType::kF64, {}, std::span(&*node.value, 1));
}

void WriteTo(OpSpec& spec, Symbol output, std::span<Value* const> values) {
  std::vector<OpSpec::Result> results;
  for (const Value* value : values) results.push_back({value->home(), value->type()});
  spec.Out(output, results);
}

// An operand under the name of an output says which variable that writes. So does a tied one.
void AddHomes(const Schema& schema, OpSpec& spec) {
  for (OpSpec::Input& slot : spec.inputs) {
    const std::span<Value* const> values(slot.values.data(), slot.values.size());
    for (const SlotPair& pair : schema.tied) {
      if (pair.input == slot.name) WriteTo(spec, pair.output, values);
    }
    const SlotSchema* output = schema.FindOutput(slot.name.str());
    if (!output || schema.FindInput(slot.name.str())) continue;
    WriteTo(spec, slot.name, values);
    slot.kind = SlotKind::kKept;
    if (!output->kept) slot.values.clear();
  }
  llvm::erase_if(spec.inputs, [](const OpSpec::Input& slot) { return slot.values.empty(); });
  for (const SlotSchema& output : schema.outputs) {
    Require(!output.kept || std::ranges::count(spec.outputs, output.name, &OpSpec::Output::name),
            spec.type, " changes a variable, so give that as ", output.name);
  }
}

void AddWantedResults(const Node& node, const Schema* schema, OpSpec& spec) {
  const auto ensure = [&](Symbol name, size_t count) {
    auto* slot = std::ranges::find(spec.outputs, name, &OpSpec::Output::name);
    auto& results = (slot == spec.outputs.end() ? spec.outputs.emplace_back(name) : *slot).results;
    results.resize(std::max(results.size(), count));
  };
  constexpr int64_t kMostResults = 1 << 16;
  const AttrReader attrs(spec.attrs, nullptr);
  const int64_t listed = std::max(attrs.Int("num"), std::ssize(attrs.Ints("sections")));
  Require(listed <= kMostResults, spec.type, " may have at most ", kMostResults, " results");
  if (schema && listed > 0 && !schema->outputs.empty() && schema->outputs[0].list)
    ensure(schema->outputs[0].name, listed);
  for (const auto& [slot, index] : node.wanted_results) {
    const SlotSchema* declared = schema ? schema->FindOutput(slot.str()) : nullptr;
    Require(index >= 0 && index < (!declared || declared->list ? kMostResults : 1), spec.type,
            " has no result ", slot, "[", index, "]");
    ensure(slot, index + 1);
  }
}

}  // namespace

std::span<const std::string_view> PaddleHints() {
  static const auto& hints = *new std::vector<std::string_view>(absl::StrSplit(
      "Scale_in Scale_in_eltwise Scale_out Scale_weights Scale_x Scale_y exhaustive_search "
      "force_fp32_output is_test mkldnn_data_type onednn_data_type op_callstack op_device "
      "op_namescope op_role op_role_var out_threshold use_addto use_cudnn use_mkldnn use_onednn "
      "use_quantizer with_quant_attr workspace_size_MB",
      ' '));
  return hints;
}

ResultMaker::~ResultMaker() = default;

Value& ResultMaker::Make(const Pattern& pattern, Value* like, bool as_like) {
  const Node& node = pattern.node();
  if (Value* given = Given(pattern)) return *given;
  if (node.value) {
    const Tensor number = ExactNumber(node);
    return Number(number, like, IsFloat(number.dtype()) ? DType::kF32 : number.dtype());
  }
  if (node.kind == Node::kResult) {
    const Op& op = MakeOp(node.operands[0], like);
    Value* result = op.Output(node.slot.str(), node.index);
    if (!result) Raise(Misfit(op.type(), " has no result ", node.slot, "[", node.index, "]"));
    return *result;
  }
  if (node.kind == Node::kOp) {
    const Op& op = MakeOp(pattern, like, as_like);
    if (!MainResult(op)) Raise(Misfit(op.type(), " has no main result"));
    return *MainResult(op);
  }
  Require(node.kind != Node::kAll, "several values stand where one is needed");
  const auto made = arrays_.find(&node);
  if (Value* value = made == arrays_.end() ? nullptr : Reuse(*made->second.second)) return *value;
  Value& value = Array(node, like);
  arrays_.insert_or_assign(&node, std::pair(pattern, &value));
  return value;
}

Op& ResultMaker::MakeOp(const Pattern& pattern, Value* like, bool as_like) {
  const Node& node = pattern.node();
  if (const Value* given = Given(pattern); given && given->op()) return *given->op();
  Require(node.kind == Node::kOp, "only an op has results");
  const auto made = ops_.find(&node);
  if (Op* op = made == ops_.end() ? nullptr : Reuse(*made->second.second)) return *op;
  Op& op = Operation(node, like, as_like);
  ops_.insert_or_assign(&node, std::pair(pattern, &op));
  return op;
}

Value& ResultMaker::Number(const Tensor& number, Value* like, DType dtype) {
  if (like) dtype = like->type().dtype();
  const Tensor converted = number.Cast(dtype);
  if (!converted) Raise(Misfit("there is no op for a constant of type ", dtype));
  if (!IsFloat(dtype) && converted.ToDoubles() != number.ToDoubles())
    Raise(Misfit(number.ToDoubles()[0], " is no ", dtype));
  return Constant(converted.Reshaped(Dims(like ? std::min(like->type().rank(), 1) : 0, 1)));
}

Op& ResultMaker::Create(Rewriter& rewriter, Op& before, OpSpec spec, KnownValues& known) {
  Op& op = rewriter.Create(before, std::move(spec));
  for (const Use& use : op.operands()) {
    const Value* value = use.get();
    if (!value || !value->type().IsStatic() || value->type().size() > kMaxKnownElements) continue;
    if (const Tensor data = rewriter.Constant(*value)) known.Set(*value, data, {});
  }
  return op;
}

Value& ResultMaker::Array(const Node& node, Value* like) {
  if (!node.tensor) Raise(Misfit("the result uses a part that the pattern has not matched"));
  if (node.kind == Node::kConstant) return Constant(node.tensor);
  std::vector<const Value*> sources;
  for (const Pattern& source : node.operands) sources.push_back(&Make(source, like));
  return Weight(node, sources);
}

// Numbers go last, since each takes the type of the first other operand that plays a like part.
void ResultMaker::AddOperands(const Node& node, Value* like, OpSpec& spec) {
  const Schema* schema = spec.schema();
  std::vector<std::pair<Symbol, Pattern>> operands;
  if (schema) {
    for (const auto& [slot, index] : PositionalSlots(*schema, node.operands.size()))
      operands.emplace_back(slot, node.operands[operands.size()]);
  }
  Require(operands.size() == node.operands.size(), spec.type, " has no slot for its operand ",
          operands.size() + 1, "; name each slot of an op without a schema");
  llvm::append_range(operands, node.named_operands);
  std::vector<Value*> values(operands.size());
  std::map<Elements, Value*> neighbours;
  for (const bool numbers : {false, true}) {
    for (auto [operand, value] : llvm::zip(operands, values)) {
      const auto& [slot, part] = operand;
      if ((part.node().value && !Given(part)) != numbers) continue;
      const Elements elements = ControlElements(schema, slot);
      Value*& neighbour = neighbours[elements];
      if (!numbers || (!neighbour && elements == kAnyElements)) {
        value = &Make(part, like);
      } else {
        value = &Number(ExactNumber(part.node()), neighbour,
                        elements & kIntegers ? DType::kI64 : DType::kBool);
      }
      if (!neighbour) neighbour = value;
    }
  }
  for (const auto [operand, value] : llvm::zip(operands, values)) {
    auto* slot = std::ranges::find(spec.inputs, operand.first, &OpSpec::Input::name);
    (slot == spec.inputs.end() ? spec.inputs.emplace_back(operand.first) : *slot)
        .values.push_back(value);
  }
}

Op& ResultMaker::Operation(const Node& node, Value* like, bool as_like) {
  if (node.types.size() != 1 || !node.free_attrs.empty() || node.any_inputs)
    Raise(Misfit("an op of the result must have one type, and definite attributes and inputs"));
  OpSpec spec(node.types[0]);
  spec.user_op = node.user_op.get();
  const Schema* schema = ResolveType(spec, graph_);
  const std::string_view type = spec.type.str();
  if (schema && !MayBeMade(*schema))
    Raise(Misfit(type, " is tied to the names of variables, and cannot be made here"));
  AddOperands(node, like, spec);
  // Paddle's default is "bilinear" for every kind.
  if (schema && !schema->user && schema->FindDeclared("interp_method"))
    spec.Attr("interp_method", type.substr(0, type.find('_')));
  AttrList hints;
  for (const Attr& attr : node.attrs) {
    const AttrValue* declared = schema ? schema->FindDeclared(attr.name.str()) : nullptr;
    if (schema && !declared &&
        (node.own_attrs || llvm::is_contained(PaddleHints(), attr.name.str()))) {
      hints.push_back(attr);
    } else {
      spec.Attr(attr.name, attr.value);
    }
  }
  if (schema) AddHomes(*schema, spec);
  AddWantedResults(node, schema, spec);
  if (!schema && spec.outputs.empty())
    spec.Out("Out", nullptr, as_like && like ? like->type() : Type());

  // The emitter refuses a wrong name before it builds, and a wrong type afterwards.
  const uint32_t before = graph_.op_id_bound();
  Op* op = nullptr;
  absl::Status status = Catching([&] { op = &Emit(std::move(spec), hints); });
  if (graph_.op_id_bound() > before &&
      (absl::IsInvalidArgument(status) || absl::IsUnimplemented(status))) {
    status = Misfit("the new ", type,
                    " is invalid: ", absl::StripPrefix(status.message(), absl::StrCat(type, ": ")));
  }
  OrRaise(node.line.Mark(status));
  return *op;
}

}  // namespace oarlock
