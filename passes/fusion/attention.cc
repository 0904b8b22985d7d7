// softmax(scale * q k^T + mask) v -> fused_attention_qkv, which only Oarlock runs. The transposes
// that split and join the heads then go into it too, and so does the repetition of grouped heads.
// The op broadcasts as its parts do, so it does not matter which open sizes turn out to be equal.
//
// The rules for a training `step` take the gradient ops of these along. They expect those as
// fuse-gradients leaves them.
#include "ops/fused/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/dims.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "ops/paddle/matmul.h"
#include "passes/fusion/arithmetic.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

constexpr std::string_view kAttention = "fused_attention_qkv";

constexpr std::string_view kGradient = "fused_attention_qkv_grad";

// In a step, gradient ops read the parts too.
Pattern SharedIn(bool step, const Pattern& part) { return step ? part.Shared() : part; }

Pattern Floats() {
  return m::Any().Where("f32 or half precision", [](const Value& x) {
    return x.type().dense() && IsFloat(x.type().dtype()) && x.type().dtype() != DType::kF64;
  });
}

Pattern Scaled(const Pattern& x) { return m::Op("scale", {x}).AnyAttrs("scale bias_after_scale"); }

Pattern Transposed(const Pattern& x, const Dims& axes) {
  return m::Op("transpose2 transpose", {x}).Attr("axis", axes);
}

// The reader of that type which has the value in that slot.
Op* Reader(const Value* value, std::string_view type, std::string_view slot) {
  if (!value) return nullptr;
  for (const Use& use : value->uses()) {
    if (use.user().Is(type) && use.user().Input(slot) == value) return &use.user();
  }
  return nullptr;
}

Op* OnlyReader(const Value* value, std::string_view type, std::string_view slot) {
  return value && value->HasOneUse() ? Reader(value, type, slot) : nullptr;
}

// Whether it has the very operands and attributes of `forward`. FindForwardOp goes by variables.
bool Mirrors(const Op* gradient, const Op& forward) {
  const auto same_input = [&](const SlotSchema& slot) {
    return gradient->Input(slot.name.str()) == forward.Input(slot.name.str());
  };
  const auto same_attr = [&](const Attr& declared) {
    return *gradient->attrs().Find(declared.name.str()) ==
           *forward.attrs().Find(declared.name.str());
  };
  return gradient && std::ranges::all_of(forward.schema()->inputs, same_input) &&
         std::ranges::all_of(forward.schema()->defaults, same_attr);
}

// The two directions are replaced in turn, since the one is computed from readers of the other.
bool ReplaceBoth(Value& result, Value& fused, std::span<Value* const> old_gradients,
                 std::span<Value* const> new_gradients, Rewriter& rewriter) {
  if (!rewriter.Replace(old_gradients, new_gradients)) return false;
  rewriter.Replace(result, fused);
  return true;
}

// Replaces attention, whose ops are these, and the chain of their gradient ops.
bool ReplaceStep(const Op& scores, const Op* scale, const Op& softmax, Op& mix, OpSpec spec,
                 Rewriter& rewriter) {
  const auto gradient_type = [](const Op& op) { return absl::StrCat(op.type(), "_grad"); };
  const Value* weights = softmax.Output("Out");
  Op* of_mix = Reader(weights, gradient_type(mix), "X");
  if (!Mirrors(of_mix, mix) || std::ranges::distance(weights->uses()) != 3) return false;
  const Op* of_softmax = OnlyReader(of_mix->Output("X@GRAD"), "softmax_grad", "Out@GRAD");
  if (!of_softmax || of_softmax->Input("Out") != weights ||
      of_softmax->attrs().Int("axis") != softmax.attrs().Int("axis"))
    return false;
  const Value* slopes = of_softmax->Output("X@GRAD");
  if (scale) {
    const Op* scaled = OnlyReader(slopes, "scale", "X");
    if (!scaled || scaled->Input("ScaleTensor") || scaled->attrs().Float("bias") != 0 ||
        scaled->attrs().Float("scale") != scale->attrs().Float("scale"))
      return false;
    slopes = scaled->Output("Out");
  }
  const Op* of_scores = OnlyReader(slopes, gradient_type(scores), "Out@GRAD");
  if (!Mirrors(of_scores, scores))
    return rewriter.Decline("the gradient of the scores has other readers");

  const Op& fused = rewriter.Create(mix, spec);
  const absl::StatusOr<Attention> shape = AttentionOf(OpView(fused));
  if (!shape.ok() || !shape->HasOwnHeads()) return rewriter.Decline("an operand may be broadcast");
  spec.type = kGradient;
  spec.In("Out@GRAD", of_mix->Input("Out@GRAD")).Attr("op_role", static_cast<int>(kBackwardRole));
  const Op& gradient = rewriter.Create(*of_mix, spec.Out("Q@GRAD").Out("K@GRAD").Out("V@GRAD"));
  std::vector<Value*> old_values;
  std::vector<Value*> new_values;
  for (const auto& [old, slot] : {std::pair(of_scores->Output("X@GRAD"), "Q@GRAD"),
                                  {of_scores->Output("Y@GRAD"), "K@GRAD"},
                                  {of_mix->Output("Y@GRAD"), "V@GRAD"}}) {
    if (!old || !old->HasUses()) continue;
    old_values.push_back(old);
    new_values.push_back(gradient.Output(slot));
  }
  return ReplaceBoth(*mix.Output("Out"), *fused.Output("Out"), old_values, new_values, rewriter);
}

Rule Core(bool step) {
  const Pattern q = Floats();
  const Pattern k = Floats();
  const Pattern v = Floats();
  const Pattern mask = Floats();
  const Pattern scores = m::Op("matmul_v2 matmul", {q, k}).AnyAttrs("trans_y transpose_Y alpha");
  const Pattern scaled_scores = Scaled(scores);
  const Pattern factor = m::Scalar();
  const Pattern divided = m::Op("elementwise_div", {scores, factor});
  const Pattern logits = m::Either({scores, scaled_scores, m::Mul(scores, factor), divided});
  const Pattern masked = m::Op("elementwise_add", {logits, mask});
  const Pattern softmax = m::Op("softmax", {m::Either({masked, logits})}).AnyAttrs();
  return {"attention", m::Op("matmul_v2 matmul", {SharedIn(step, softmax), v}),
          [=](const Match& match, Rewriter& rewriter) {
            if (rewriter.goal() == Goal::kInference)
              return rewriter.Decline("stock Paddle cannot run ", kAttention);
            const Type weights = match[softmax].type();
            const int64_t axis = match.attrs(softmax).Int("axis");
            const auto has_rank = [&](const Pattern& x) {
              return match[x].type().rank() == weights.rank();
            };
            if (weights.rank() < 3 || !has_rank(scores)) return false;
            if (axis != -1 && axis != weights.rank() - 1)
              return rewriter.Decline("the softmax is not over the keys");
            const absl::StatusOr<MatrixProduct> first = MatrixProductOf(OpView(match.op(scores)));
            if (!first.ok() || !has_rank(q) || !has_rank(k) || !has_rank(v))
              return rewriter.Decline("the operands differ in rank");
            double scale = first->alpha;
            if (match.Find(scaled_scores)) scale *= match.attrs(scaled_scores).Float("scale");
            if (match.Find(factor))
              scale *= match.Find(divided) ? 1 / match.scalar(factor) : match.scalar(factor);
            if (!std::isnormal(static_cast<float>(scale)))
              return rewriter.Decline("the scale would be ", scale);
            OpSpec spec(kAttention);
            spec.In("Q", &match[q]).In("K", &match[k]).In("V", &match[v]);
            if (Value* added = match.Find(mask)) spec.In("Mask", added);
            spec.Attr("scale", scale).Attr("key_transposed", !first->transpose_y);
            if (!step) return rewriter.Replace(match.root(), spec);
            const Op* scaling = match.Find(scaled_scores) ? &match.op(scaled_scores) : nullptr;
            return !match.Find(factor) && ReplaceStep(match.op(scores), scaling, match.op(softmax),
                                                      match.root(), spec, rewriter);
          }};
}

// An operand whose heads a transposition brings forward. A scale after that stays an op of its own,
// since it may be what keeps the scores from overflowing.
struct HeadsOperand {
  Pattern By(const Dims& axes, bool step) {
    scales.push_back(SharedIn(step, m::Op("scale", {Transposed(x, axes)}).AnyAttrs()));
    return m::Either({SharedIn(step, Transposed(x, axes)), scales.back()});
  }

  Value* WithHeadsInside(const Match& match, Rewriter& rewriter) const {
    for (const Pattern& scale : scales) {
      if (match.Find(scale))
        return &rewriter.Create(OpSpec(match.op(scale)).In("X", &match[x]).Out("Out"));
    }
    return &match[x];
  }

  Pattern x = m::Any();
  std::vector<Pattern> scales;
};

// Adds what the gradient op of `old` gives, from one that is like `spec`. The transpositions around
// that cancel those of the backward part.
bool AddGradients(const Op& old, OpSpec spec, std::vector<Value*>& old_values,
                  std::vector<Value*>& new_values, Rewriter& rewriter) {
  Op* gradient = Reader(old.Input("V"), kGradient, "V");
  if (!Mirrors(gradient, old)) return false;
  const auto create = [&](OpSpec made) -> Op& {
    return rewriter.Create(*gradient, made.Attr("op_role", static_cast<int>(kBackwardRole)));
  };
  const auto transposed = [&](Value* x, bool keys = false) {
    const Dims axes = keys ? Dims{0, 2, 3, 1} : Dims{0, 2, 1, 3};
    return create(OpSpec("transpose2").In("X", x).Attr("axis", axes)).Output("Out");
  };
  spec.type = kGradient;
  spec.In("Out@GRAD", transposed(gradient->Input("Out@GRAD")));
  const Op& inner = create(spec.Out("Q@GRAD").Out("K@GRAD").Out("V@GRAD"));
  for (const std::string_view slot : {"Q@GRAD", "K@GRAD", "V@GRAD"}) {
    if (!gradient->Output(slot) || !gradient->Output(slot)->HasUses()) continue;
    old_values.push_back(gradient->Output(slot));
    new_values.push_back(
        transposed(inner.Output(slot), slot == "K@GRAD" && old.attrs().Bool("key_transposed")));
  }
  return true;
}

Rule Heads(bool step) {
  const Dims swap = {0, 2, 1, 3};
  HeadsOperand q;
  HeadsOperand k;
  const Pattern v = m::Any();
  const auto attention = [&](const Pattern& keys, bool transposed) {
    return m::Op(kAttention, {q.By(swap, step), keys, SharedIn(step, Transposed(v, swap))})
        .AnyInputs()
        .AnyAttrs("scale group")
        .Attr("key_transposed", transposed);
  };
  const Pattern inner =
      m::Either({attention(k.By(swap, step), false), attention(k.By({0, 2, 3, 1}, step), true)});
  return {"attention_heads", Transposed(inner, swap), [=](const Match& match, Rewriter& rewriter) {
            OpSpec spec(match.op(inner));
            spec.outputs.clear();
            spec.In("Q", q.WithHeadsInside(match, rewriter))
                .In("K", k.WithHeadsInside(match, rewriter));
            spec.In("V", &match[v]).Attr("key_transposed", false).Attr("heads_inner", true);
            if (!step) return rewriter.Replace(match.root(), spec);
            std::vector<Value*> old_values;
            std::vector<Value*> new_values;
            return AddGradients(match.op(inner), spec, old_values, new_values, rewriter) &&
                   ReplaceBoth(match.result(), rewriter.Create(spec), old_values, new_values,
                               rewriter);
          }};
}

Rule TransposedKeys() {
  const Pattern k = m::Any();
  const Pattern turned = m::Op("transpose2 transpose", {k}).AnyAttrs();
  const Pattern attention =
      m::Op(kAttention, {m::Any(), turned}).AnyInputs().Attr("key_transposed", true).AnyAttrs();
  return {"attention_keys", attention, [=](const Match& match, Rewriter& rewriter) {
            Dims swap(match[turned].type().rank());
            std::iota(swap.begin(), swap.end(), 0);
            std::reverse(swap.end() - std::min<int64_t>(2, std::ssize(swap)), swap.end());
            if (match.attrs(turned).Ints("axis") != swap) return false;
            OpSpec spec(match.root());
            return rewriter.Replace(
                match.root(), spec.In("K", &match[k]).Out("Out").Attr("key_transposed", false));
          }};
}

// A tensor in which each head of another comes several times in a row.
struct RepeatedHeads {
  // How often; 0 if it is something else.
  int64_t Repeats(const Match& match, int axis, Rewriter& rewriter) const {
    const Dims& own = match[heads].type().dims();
    if (std::ssize(own) <= axis) return 0;
    if (match.Find(interleaved)) {
      const int64_t dim = match.attrs(interleaved).Int("dim");
      return dim == axis || dim == axis - std::ssize(own) ? match.attrs(interleaved).Int("Repeats")
                                                          : 0;
    }
    const Type wide = match[spread].type();
    const Type result = match[joined].type();
    if (wide.rank() != std::ssize(own) + 1 || result.rank() != std::ssize(own)) return 0;
    const Dim repeats = wide.dim(axis + 1);
    const auto with_axis = [&](Dim length) {
      Dims dims = own;
      dims.insert(dims.begin() + axis + 1, length);
      return dims;
    };
    Dims wanted = own;
    wanted[axis] = Product(Dims{own[axis], repeats});
    // A reshape takes a length of 0 for another one, which matters only if all is empty.
    for (int i = 0; i < result.rank(); ++i) {
      if (Or(OfDim(wanted[i]), OfDim(wide.dim(i))) == OfDim(result.dim(i)))
        wanted[i] = result.dim(i);
    }
    const bool fits = rewriter.RequireEqual(match[raised].type().dims(), with_axis(1)) &&
                      rewriter.RequireEqual(wide.dims(), with_axis(repeats)) &&
                      rewriter.RequireEqual(result.dims(), wanted);
    return fits ? repeats : 0;
  }

  static Pattern Of(std::string_view types, const Pattern& x) {
    return m::Op(types, {x}).AnyAttrs().AnyInputs().Shared();
  }

  Pattern heads = m::Any();
  Pattern interleaved = m::Op("repeat_interleave", {heads}).AnyAttrs();
  Pattern raised = Of("unsqueeze2 unsqueeze reshape2 reshape", heads);
  Pattern spread = Of("expand_v2 expand tile", raised);
  Pattern joined = Of("reshape2 reshape flatten_contiguous_range", spread);
  Pattern repeated = m::Either({interleaved, joined});
};

Rule GroupedHeads() {
  const RepeatedHeads k;
  const RepeatedHeads v;
  const Pattern attention =
      m::Op(kAttention, {m::Any(), k.repeated, v.repeated}).AnyInputs().Attr("group", 1).AnyAttrs();
  return {"attention_groups", attention, [=](const Match& match, Rewriter& rewriter) {
            const int axis = HeadsAxis(match.root().attrs(), match.result().type().rank());
            const int64_t group = axis < 0 ? 0 : k.Repeats(match, axis, rewriter);
            if (group < 2 || group > INT32_MAX || v.Repeats(match, axis, rewriter) != group)
              return false;
            OpSpec spec(match.root());
            spec.In("K", &match[k.heads]).In("V", &match[v.heads]).Out("Out");
            return rewriter.Replace(match.root(), spec.Attr("group", static_cast<int>(group)));
          }};
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-attention",
             "Makes one op of scaled dot-product attention, which only Oarlock runs")
      .Add(Core(/*step=*/false))
      .Add(Heads(/*step=*/false))
      .Add(TransposedKeys())
      .Add(GroupedHeads());
  DefinePass("fuse-attention-gradients", "Makes one op of attention, and one of its gradient")
      .KeepsGradients()
      .DefaultGoal(Goal::kRun)
      .SharesName()
      .Add(Core(/*step=*/true))
      .Add(Heads(/*step=*/true));
}

}  // namespace oarlock
