// Builds the result of a rule or an edit, whether C++ or Python has described it.
#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/emitter.h"
#include "ir/match/node.h"
#include "ir/rewrite/rewriter.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock {
namespace {

using Node = Pattern::Node;

// Whether an op is all said by its operands, its attributes and new names for its results.
bool StandsAlone(const Schema& schema) {
  const auto tied_to_names = [](const SlotSchema& slot) {
    return slot.names_only || slot.binds_name || slot.kept;
  };
  return schema.infer && schema.tied.empty() && schema.effect != Effect::kHiddenAlias &&
         std::ranges::none_of(schema.inputs, tied_to_names) &&
         std::ranges::none_of(schema.outputs, tied_to_names);
}

// The element types of a slot for conditions or indices. Any other holds data, and gives them all.
Elements ControlElements(const Schema* schema, Symbol name) {
  const SlotSchema* slot = schema ? schema->FindInput(name.str()) : nullptr;
  return slot && !(slot->elements & kInexact) ? slot->elements : kAnyElements;
}

// Each method returns null once it has declined.
class ResultMaker {
 public:
  ResultMaker(Rewriter& rewriter, Op& root, const Match* match)
      : rewriter_(rewriter), root_(root), match_(match) {}

  // A number takes the element type of `like`, and an op without a schema the type `expected`.
  Value* Make(const Pattern& pattern, Type like, Type expected = {}) {
    const Node& node = pattern.node();
    if (Value* given = Given(pattern)) return Available(*given);
    if (IsNumber(pattern)) return Number(node, like);
    Value*& made = made_[&node];
    if (!made) made = node.kind == Node::kOp ? Operation(node, like, expected) : Array(node, like);
    return made;
  }

 private:
  template <typename... Parts>
  Value* Decline(const Parts&... parts) {
    rewriter_.Decline(parts...);
    return nullptr;
  }

  Value* Given(const Pattern& pattern) const {
    Value* matched = match_ ? match_->Find(pattern) : nullptr;
    return matched ? matched : pattern.node().given;
  }

  bool IsNumber(const Pattern& pattern) const { return pattern.node().value && !Given(pattern); }

  Value* Available(Value& value) {
    if (&value.block() != &root_.block()) return Decline(value.name(), " is in another block");
    if (value.op() && !value.op()->IsBefore(root_))
      return Decline(value.name(), " has not been computed at that point");
    return &value;
  }

  Value* Number(const Node& node, Type like) {
    const Tensor exact = node.tensor
                             ? node.tensor
                             : Tensor::FromDoubles(DType::kF64, {}, std::span(&*node.value, 1));
    const Tensor number = exact.Cast(like.dtype());
    if (number && !IsFloat(like.dtype()) && number.ToDoubles() != exact.ToDoubles())
      return Decline(*node.value, " is no ", like.dtype());
    const Dims dims(std::min(like.rank(), 1), 1);
    Value* value = number ? rewriter_.CreateConstant(number.Reshaped(dims)) : nullptr;
    return value ? value : Decline("there is no op for a constant of type ", like.dtype());
  }

  Value* Array(const Node& node, Type like) {
    if (!node.tensor) return Decline("the result uses a part that the pattern has not matched");
    Value* value = node.kind == Node::kConstant ? rewriter_.CreateConstant(node.tensor) : nullptr;
    if (value) return value;
    std::vector<const Value*> sources;
    for (const Pattern& source : node.operands) {
      if (!sources.emplace_back(Make(source, like))) return nullptr;
    }
    value = rewriter_.CreateWeight(node.tensor, sources);
    return value ? value : Decline("this block cannot take a new weight");
  }

  // Numbers go last, since each takes the type of the first other operand that plays a like part.
  bool AddOperands(const Node& node, const Schema* schema, Type like, OpSpec& spec) {
    std::vector<std::pair<Symbol, Pattern>> operands;
    if (schema) {
      for (const auto& [slot, index] : PositionalSlots(*schema, node.operands.size()))
        operands.emplace_back(slot, node.operands[operands.size()]);
    }
    Require(operands.size() == node.operands.size(), spec.type, " has no slot for its operand ",
            operands.size() + 1, "; name each slot of an op without a schema");
    llvm::append_range(operands, node.named_operands);
    std::vector<Value*> values(operands.size());
    std::map<Elements, Type> neighbours;
    for (const bool numbers : {false, true}) {
      for (auto [operand, value] : llvm::zip(operands, values)) {
        if (IsNumber(operand.second) != numbers) continue;
        const Elements elements = ControlElements(schema, operand.first);
        const Type alone = elements == kAnyElements || (elements & ElementsOf(like.dtype()))
                               ? like
                               : Type(elements & kIntegers ? DType::kI64 : DType::kBool, {});
        value = Make(operand.second,
                     numbers ? neighbours.emplace(elements, alone).first->second : like);
        if (!value) return false;
        neighbours.emplace(elements, value->type());
      }
    }
    for (const auto [operand, value] : llvm::zip(operands, values)) {
      auto slot = std::ranges::find(spec.inputs, operand.first, &OpSpec::Input::name);
      (slot == spec.inputs.end() ? spec.inputs.emplace_back(operand.first) : *slot)
          .values.push_back(value);
    }
    return true;
  }

  Value* Operation(const Node& node, Type like, Type expected) {
    if (node.types.size() != 1 || !node.free_attrs.empty() || node.any_inputs)
      return Decline("an op of the result must have one type, and definite attributes and inputs");
    OpSpec spec(node.types[0]);
    const std::string_view type = spec.type.str();
    const Schema* schema = FindSchema(type);
    if (schema && !StandsAlone(*schema))
      return Decline(type, " is tied to the names of variables, and cannot be made here");
    if (!AddOperands(node, schema, like, spec)) return nullptr;
    if (!schema) spec.Out("Out", nullptr, expected);
    // Paddle's default is "bilinear" for every kind.
    if (schema && schema->FindDeclared("interp_method"))
      spec.Attr("interp_method", type.substr(0, type.find('_')));
    hints_.clear();
    for (const Attr& attr : node.attrs) {
      const bool foreign = schema && !schema->FindDeclared(attr.name.str());
      if (foreign && (node.own_attrs || llvm::is_contained(PaddleHints(), attr.name.str()))) {
        hints_.push_back(attr);
      } else {
        spec.Attr(attr.name, attr.value);
      }
    }
    return Emit(std::move(spec));
  }

  // A wrong name is the author's mistake, and an error. A wrong type only rules this site out.
  Value* Emit(OpSpec spec) {
    const Symbol type = spec.type;
    const size_t before = created_;
    Value* result = nullptr;
    const absl::Status status = Catching([&] {
      // The shared emitter does not see the hints, and would take two such ops for one.
      Emitter apart(rewriter_.graph(), insert_, known_);
      result = MainResult((hints_.empty() ? emitter_ : apart).Emit(std::move(spec)).op());
    });
    if (created_ == before) OrRaise(status);
    if (!status.ok())
      return Decline("the new ", type, " is invalid: ",
                     absl::StripPrefix(status.message(), absl::StrCat(type, ": ")));
    return result ? result : Decline(type, " has no main result");
  }

  Op& Create(OpSpec spec) {
    ++created_;
    for (const Attr& attr : hints_) spec.Attr(attr.name, attr.value);
    Op& op = rewriter_.Create(root_, std::move(spec));
    for (const Use& use : op.operands()) {
      const Value* value = use.get();
      if (!value || !value->type().IsStatic() || value->type().size() > kMaxKnownElements) continue;
      if (const Tensor data = rewriter_.Constant(*value)) known_.Set(*value, data, {});
    }
    return op;
  }

  Rewriter& rewriter_;
  Op& root_;
  const Match* match_;
  KnownValues known_;
  const Emitter::Insert insert_ = [this](OpSpec spec) -> Op& { return Create(std::move(spec)); };
  Emitter emitter_{rewriter_.graph(), insert_, known_};
  std::map<const Node*, Value*> made_;
  AttrList hints_;  // Of the op being emitted: attributes that pass though its schema lacks them.
  size_t created_ = 0;
};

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

Value* BuildResult(const Pattern& result, Rewriter& rewriter, Op& root, const Value& like,
                   const Match* match) {
  return ResultMaker(rewriter, root, match).Make(result, like.type(), like.type());
}

bool ReplaceByResult(const Pattern& result, Rewriter& rewriter, Op& root, const Match* match) {
  const Value* old_value = MainResult(root);
  if (!old_value) return rewriter.Decline(root.type(), " has no main result");
  Value* value = BuildResult(result, rewriter, root, *old_value, match);
  return value && rewriter.Replace(root, *value);
}

}  // namespace oarlock
