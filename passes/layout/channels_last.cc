// Moves f32 convolutions to the NHWC layout, in which a vector holds the channels of one pixel.
//
//   op(x) -> transpose(op'(transpose(x)))
//
// Each rewrite is right by itself, and transpositions that meet cancel. Other ops follow only if an
// operand is channels-last already, so the transpositions drift to the edges of the network. An op
// stays as it is unless the AxisRule of its schema covers each of its operands and results.
#include <algorithm>

#include "ir/axis_rule.h"
#include "ir/program.h"
#include "ops/paddle/elementwise.h"
#include "passes/layout/images.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

bool ComesChannelsLast(const Value* value) {
  return IsImage(value) && TransposedFrom(*value, kToChannelsFirst);
}

OpSpec Transposition(Value& x, const Permutation& axes) {
  return OpSpec("transpose").In("X", &x).Attr("axis", Dims(axes.begin(), axes.end()));
}

Type ChannelsLastType(Type image) {
  return image.WithDims({image.dim(0), image.dim(2), image.dim(3), image.dim(1)});
}

// The image with its channels last, for `reader`.
Value& ChannelsLast(Value& image, const Op& reader, Rewriter& rewriter) {
  if (Value* source = TransposedFrom(image, kToChannelsFirst)) return *source;
  for (const Use& use : image.uses()) {
    Value* result = use.user().Output("Out");
    if (result && TransposedFrom(*result, kToChannelsLast) && use.user().IsBefore(reader)) {
      return *result;
    }
  }
  return rewriter.Create(Transposition(image, kToChannelsLast));
}

// A slot that holds gradients carries the axes as its forward slot does.
AxisRole AxisRoleOf(const Op& op, Symbol name) {
  const Schema& schema = *op.schema();
  const SlotSchema* slot = schema.FindInput(name.str());
  if (!slot) slot = schema.FindOutput(name.str());
  return schema.axes->RoleOf(
      (slot && slot->gradient_of != Symbol() ? slot->gradient_of : name).str());
}

class Conversion {
 public:
  Conversion(Op& op, Rewriter& rewriter)
      : op_(op), rule_(*op.schema()->axes), rewriter_(rewriter), spec_(op) {}

  bool Run() { return Attributes() && Operands() && Results() && Replace(); }

 private:
  bool Attributes() {
    const OpView view(op_);
    if (rule_.when && !rule_.when(view)) return rewriter_.Decline("this form has a fixed layout");
    if (!rule_.format_attr.empty()) {
      const std::string_view format = view.String(rule_.format_attr);
      if (format != "NCHW" && format != "AnyLayout") return false;
      spec_.Attr(rule_.format_attr, "NHWC");
    }
    if (rule_.axes_attr.empty()) return true;
    if (op_.Input(rule_.axes_attr)) return rewriter_.Decline("a tensor gives the axis");
    if (!view.Find(rule_.axes_attr)) return false;
    AttrValue axes = *view.Find(rule_.axes_attr);
    if (!axes.floats.empty()) return false;
    for (int64_t& axis : axes.ints) {
      if (axis < -4 || axis >= 4) return false;
      axis = kToChannelsFirst[(axis + 4) % 4];
    }
    spec_.Attr(rule_.axes_attr, std::move(axes));
    return true;
  }

  bool Operands() {
    for (OpSpec::Input& slot : spec_.inputs) {
      const AxisRole role = AxisRoleOf(op_, slot.name);
      if (role == AxisRole::kUnmoved || slot.kind == SlotKind::kAttribute) continue;
      for (Value*& operand : slot.values) {
        if (!operand) continue;
        if (role == AxisRole::kUnknown) return Uncovered(slot.name);
        if (IsImage(operand)) {
          operand = &ChannelsLast(*operand, op_, rewriter_);
        } else if (role != AxisRole::kBroadcast) {
          return rewriter_.Decline(slot.name.str(), " is no image");
        } else if (!Align(slot.name, operand)) {
          return false;
        }
      }
    }
    return true;
  }

  // An operand of lower rank must meet the same axes afterwards.
  bool Align(Symbol slot, Value*& operand) {
    const Type type = operand->type();
    if (!type.IsStatic() || type.size() == 0 || type.rank() > 4)
      return rewriter_.Decline(slot.str(), " has no static shape below an image's rank");
    if (type.size() == 1) return true;
    const int64_t axis = elementwise::BroadcastAxis(OpView(op_));
    if (type.rank() == 1 && axis == 1) {
      spec_.Attr("axis", 3);
      return true;
    }
    const auto is_its_gradient = [&](const Value& result) {
      return result.home() && ForwardSlot(op_.SlotOf(result)) == slot.str();
    };
    if (std::ranges::any_of(op_.results(), is_its_gradient))
      return rewriter_.Decline("the gradient of ", slot.str(), " would change its shape");
    const absl::StatusOr<Dims> dims = elementwise::AlignDims(type.dims(), axis, 4);
    if (!dims.ok()) return false;
    Value& image = rewriter_.Create(OpSpec("reshape2").In("X", operand).Attr("shape", *dims));
    operand = &ChannelsLast(image, op_, rewriter_);
    return true;
  }

  bool Results() {
    for (OpSpec::Output& slot : spec_.outputs) {
      const AxisRole role = AxisRoleOf(op_, slot.name);
      for (OpSpec::Result& result : slot.results) {
        if (role == AxisRole::kUnmoved || !result.home) continue;
        if (role == AxisRole::kUnknown) return Uncovered(slot.name);
        const bool ranked = result.type.dense() && result.type.ranked();
        if (ranked && result.type.rank() == 4) {
          result = {nullptr, ChannelsLastType(result.type)};
        } else if (!ranked || role != AxisRole::kBroadcast) {
          return rewriter_.Decline(slot.name.str(), " is no image");
        }
      }
    }
    return true;
  }

  bool Replace() {
    // Create sorts the slots, so results are found again by name.
    const Op& converted = rewriter_.Create(op_, spec_);
    std::vector<Value*> results;
    for (const Slot& slot : op_.signature().outputs) {
      const bool moves = AxisRoleOf(op_, slot.name) != AxisRole::kUnmoved;
      for (size_t i = 0; i < slot.size; ++i) {
        const Value& old = op_.results(slot)[i];
        Value* result = old.home() ? converted.Output(slot.name.str(), i) : nullptr;
        if (result && moves && IsImage(&old)) {
          result = &rewriter_.Create(Transposition(*result, kToChannelsFirst));
        }
        results.push_back(result);
      }
    }
    return rewriter_.Replace(op_, results);
  }

  bool Uncovered(Symbol slot) {
    return rewriter_.Decline("its schema does not say how ", slot.str(), " carries the axes");
  }

  Op& op_;
  const AxisRule& rule_;
  Rewriter& rewriter_;
  OpSpec spec_;
};

// reshape(transpose(reshape(x))), which deals the channels out to `groups` hands.
bool ConvertShuffle(Op& op, Value& x, int64_t groups, Rewriter& rewriter) {
  const OpSpec shuffle = OpSpec("shuffle_channels")
                             .In("X", &ChannelsLast(x, op, rewriter))
                             .Out("Out")
                             .Attr("groups", groups);
  return rewriter.Replace(op, Transposition(rewriter.Create(shuffle), kToChannelsFirst));
}

// The operand and the groups of a channel shuffle that ends at `op`.
std::pair<Value*, int64_t> MatchShuffle(const Op& op) {
  if (op.Is("shuffle_channel")) return {op.Input("X"), op.attrs().Int("group")};
  const auto is_reshape = [](const Op* x) { return x && (x->Is("reshape2") || x->Is("reshape")); };
  if (!is_reshape(&op) || !op.Input("X") || !op.Output("Out")) return {};
  const Value* split = TransposedFrom(*op.Input("X"), std::array<int64_t, 5>{0, 2, 1, 3, 4});
  if (!split || !is_reshape(split->op())) return {};
  Value* x = split->op()->Input("X");
  const Dims& dims = split->type().dims();
  if (dims.size() != 5 || !x || !IsKnown(dims[1]) ||
      !MustEqual(x->type().dims(), op.Output("Out")->type().dims()) ||
      !MustEqual(x->type().dims(), {dims[0], Product(dims, 1, 3), dims[3], dims[4]})) {
    return {};
  }
  return {x, dims[1]};
}

void Convert(Op& op, Rewriter& rewriter) {
  if (!op.schema() || !op.HasUsedResults()) return;
  if (const auto [x, groups] = MatchShuffle(op);
      ComesChannelsLast(x) && x->type().dtype() == DType::kF32) {
    rewriter.Apply("shuffle", op, [&] { return ConvertShuffle(op, *x, groups, rewriter); });
    return;
  }
  const AxisRule* rule = op.schema()->axes;
  if (!rule || !op.IsPure()) return;
  const bool moves = std::ranges::any_of(op.operands(), [&](const Use& use) {
    const Value* x = use.get();
    const bool leads = rule->faster_channels_last && IsImage(x) && x->type().dtype() == DType::kF32;
    return (leads || ComesChannelsLast(x)) &&
           AxisRoleOf(op, op.SlotOf(use).name) != AxisRole::kUnmoved;
  });
  if (!moves) return;
  const bool elementwise = rule->format_attr.empty() && rule->axes_attr.empty();
  const char* pattern = rule->faster_channels_last ? "convolution"
                        : elementwise              ? "element-wise"
                                                   : "follower";
  rewriter.Apply(pattern, op, [&] { return Conversion(op, rewriter).Run(); });
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("channels-last", "Moves convolutions, and the ops between them, to the NHWC layout")
      .KeepsGradients()
      .DefaultGoal(Goal::kRun)
      .Run([](PassContext& context) {
        for (Op* op : EditableOps(context.graph())) {
          if (!op->erased()) Convert(*op, context.rewriter());
        }
        return absl::OkStatus();
      });
}

}  // namespace oarlock::tuning
