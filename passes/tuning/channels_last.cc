// Moves f32 convolutions to the NHWC layout, in which a vector holds the channels of one pixel.
//
//   op(x) -> transpose(op'(transpose(x)))
//
// Each rewrite is right by itself, and transpositions that meet cancel. Other ops follow only if an
// operand is channels-last already, so the transpositions drift to the edges of the network.
#include <algorithm>

#include "absl/strings/strip.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/formula.h"
#include "ir/ops/window.h"
#include "passes/pass.h"
#include "passes/tuning/images.h"

namespace oarlock::tuning {
namespace {

// How an op type and its gradient say where the channels are.
struct Layout {
  std::string_view type;
  std::string_view format_attr;
  std::string_view axis_attr;
  bool leads = false;
};

constexpr Layout kLayouts[] = {
    {"conv2d", "data_format", "", true},
    {"depthwise_conv2d", "data_format", "", true},
    {"conv2d_transpose", "data_format", "", true},
    {"depthwise_conv2d_transpose", "data_format", "", true},
    {"pool2d", "data_format"},
    {"prelu", "data_format"},
    {"batch_norm", "data_layout"},
    {"group_norm", "data_layout"},
    {"affine_channel", "data_layout"},
    {"nearest_interp", "data_layout"},
    {"nearest_interp_v2", "data_layout"},
    {"bilinear_interp", "data_layout"},
    {"bilinear_interp_v2", "data_layout"},
    {"concat", "", "axis"},
    {"split", "", "axis"},
    {"softmax", "", "axis"},
    {"slice", "", "axes"},
    {"reduce_mean", "", "dim"},
    {"reduce_max", "", "dim"},
    {"sum"},
};

// Other slots may hold weights of rank 4, which stay as they are.
bool IsImageSlot(Symbol slot) {
  const std::string_view name = absl::StripSuffix(slot.str(), "@GRAD");
  return name == "X" || name == "Y" || name == "Input" || name == "Out" || name == "Output";
}

bool ComesChannelsLast(const Value* value) {
  return IsImage(value) && TransposedFrom(*value, kToChannelsFirst);
}

OpSpec Transposition(Value& x, const Permutation& axes) {
  return OpSpec("transpose").In("X", &x).Attr("axis", Dims(axes.begin(), axes.end()));
}

Type ChannelsLastType(Type image) {
  return image.WithDims({image.dim(0), image.dim(2), image.dim(3), image.dim(1)});
}

class Conversion {
 public:
  Conversion(Op& op, Rewriter& rewriter) : op_(op), rewriter_(rewriter), spec_(op) {}

  bool ByLayout(const Layout& layout) {
    const AttrReader attrs = op_.attrs();
    if (!layout.format_attr.empty()) {
      if (IsChannelsLast(attrs, layout.format_attr)) return false;
      if (attrs.String("mode") == "element") return rewriter_.Decline("it has a slope per element");
      spec_.Attr(layout.format_attr, "NHWC");
    }
    if (!layout.axis_attr.empty()) {
      if (op_.Input("AxisTensor") || op_.Input(layout.axis_attr)) {
        return rewriter_.Decline("a tensor gives the axis");
      }
      AttrValue axes = *attrs.Find(layout.axis_attr);
      for (int64_t& axis : axes.ints) {
        if (axis < -4 || axis >= 4) return false;
        axis = kToChannelsFirst[(axis + 4) % 4];
      }
      spec_.Attr(layout.axis_attr, std::move(axes));
    }
    return Finish();
  }

  // An operand of lower rank must meet the same axes afterwards.
  bool Elementwise() {
    for (const char* slot : {"X", "Y"}) {
      Value* operand = op_.Input(slot);
      if (!operand || IsImage(operand) || operand->type().size() == 1) continue;
      if (!operand->type().IsStatic()) return rewriter_.Decline(slot, " has no static shape");
      const int64_t axis = op_.attrs().Find("axis") ? op_.attrs().Int("axis") : -1;
      const absl::StatusOr<Dims> aligned = elementwise::AlignDims(operand->type().dims(), axis, 4);
      if (!aligned.ok()) return false;
      if (operand->type().rank() == 1 && axis == 1) {
        spec_.Attr("axis", 3);
      } else if (op_.Input("Out@GRAD")) {
        return rewriter_.Decline("the gradient of ", slot, " would change its shape");
      } else {
        spec_.In(slot,
                 &rewriter_.Create(OpSpec("reshape2").In("X", operand).Attr("shape", *aligned)));
        if (axis != -1) spec_.Attr("axis", -1);
      }
    }
    return Finish();
  }

  // reshape(transpose(reshape(x))), which deals the channels out to `groups` hands.
  bool Shuffle(Value& x, int64_t groups) {
    const OpSpec shuffle =
        OpSpec("shuffle_channels").In("X", &ChannelsLast(x)).Out("Out").Attr("groups", groups);
    return rewriter_.Replace(op_, Transposition(rewriter_.Create(shuffle), kToChannelsFirst));
  }

 private:
  Value& ChannelsLast(Value& image) {
    if (Value* source = TransposedFrom(image, kToChannelsFirst)) return *source;
    for (const Use& use : image.uses()) {
      Value* result = use.user().Output("Out");
      if (result && TransposedFrom(*result, kToChannelsLast) && use.user().IsBefore(op_)) {
        return *result;
      }
    }
    return rewriter_.Create(Transposition(image, kToChannelsLast));
  }

  bool Finish() {
    for (OpSpec::Output& slot : spec_.outputs) {
      for (OpSpec::Result& result : slot.results) {
        if (!IsImageSlot(slot.name) || !result.home) continue;
        if (!result.type.dense()) return false;
        // The gradient of a broadcast operand is the only result that may have another rank.
        if (result.type.rank() == 4) {
          result = {nullptr, ChannelsLastType(result.type)};
        } else if (!slot.name.str().ends_with("@GRAD") || !op_.Input("Y")) {
          return rewriter_.Decline("its result is no image");
        }
      }
    }
    for (OpSpec::Input& slot : spec_.inputs) {
      for (Value*& operand : slot.values) {
        if (IsImageSlot(slot.name) && IsImage(operand)) operand = &ChannelsLast(*operand);
      }
    }
    // Create sorts the slots, so results are found again by name.
    const Op& converted = rewriter_.Create(op_, spec_);
    std::vector<Value*> results;
    for (const Slot& slot : op_.signature().outputs) {
      for (size_t i = 0; i < slot.size; ++i) {
        const Value& old = op_.results(slot)[i];
        Value* result = old.home() ? converted.Output(slot.name.str(), i) : nullptr;
        if (result && IsImageSlot(slot.name) && IsImage(&old)) {
          result = &rewriter_.Create(Transposition(*result, kToChannelsFirst));
        }
        results.push_back(result);
      }
    }
    return rewriter_.Replace(op_, results);
  }

  Op& op_;
  Rewriter& rewriter_;
  OpSpec spec_;
};

// The operand and the groups of a channel shuffle that ends at `op`.
std::pair<Value*, int64_t> MatchShuffle(const Op& op) {
  if (op.Is("shuffle_channel")) return {op.Input("X"), op.attrs().Int("group")};
  const auto is_reshape = [](const Op* x) { return x && (x->Is("reshape2") || x->Is("reshape")); };
  if (!is_reshape(&op) || !op.Input("X") || !op.Output("Out")) return {};
  const Value* split = TransposedFrom(*op.Input("X"), std::array<int64_t, 5>{0, 2, 1, 3, 4});
  if (!split || !is_reshape(split->op()) || !split->type().IsStatic()) return {};
  Value* x = split->op()->Input("X");
  const Dims& dims = split->type().dims();
  if (dims.size() != 5 || !x || x->type() != op.Output("Out")->type() ||
      x->type().dims() != Dims{dims[0], dims[1] * dims[2], dims[3], dims[4]}) {
    return {};
  }
  return {x, dims[1]};
}

void Convert(Op& op, Rewriter& rewriter) {
  if (!op.schema() || !op.HasUsedResults()) return;
  if (const auto [x, groups] = MatchShuffle(op);
      ComesChannelsLast(x) && x->type().dtype() == DType::kF32) {
    rewriter.Apply("shuffle", op, [&] { return Conversion(op, rewriter).Shuffle(*x, groups); });
    return;
  }
  const std::string_view type = absl::StripSuffix(op.type().str(), "_grad");
  const Layout* layout = std::ranges::find(kLayouts, type, &Layout::type);
  const bool listed = layout != std::end(kLayouts);
  const bool leads = listed && layout->leads && IsImage(op.Input("Input")) &&
                     op.Input("Input")->type().dtype() == DType::kF32;
  const bool follows = std::ranges::any_of(op.operands(), [&](const Use& use) {
    return ComesChannelsLast(use.get()) && IsImageSlot(op.SlotOf(use).name);
  });
  if (!leads && !follows) return;
  if (listed) {
    rewriter.Apply(leads ? "convolution" : "follower", op,
                   [&] { return Conversion(op, rewriter).ByLayout(*layout); });
  } else if (elementwise::FindFormulaOp(type)) {
    rewriter.Apply("element-wise", op, [&] { return Conversion(op, rewriter).Elementwise(); });
  }
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("channels-last", "Moves convolutions, and the ops between them, to the NHWC layout")
      .DefaultGoal(Goal::kRun)
      .Run([](PassContext& context) {
        for (Op* op : EditableOps(context.graph())) {
          if (!op->erased()) Convert(*op, context.rewriter());
        }
        return absl::OkStatus();
      });
}

}  // namespace oarlock::tuning
