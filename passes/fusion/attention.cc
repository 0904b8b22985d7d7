// softmax(scale * q k^T + mask) v -> fused_attention_qkv, which only Oarlock runs. The transposes
// that split and join the heads then go into it too.
#include <algorithm>
#include <cmath>

#include "ir/dims.h"
#include "ops/paddle/matmul.h"
#include "passes/fusion/arithmetic.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

constexpr std::string_view kAttention = "fused_attention_qkv";

Pattern Scaled(const Pattern& x) { return m::Op("scale", {x}).AnyAttrs("scale bias_after_scale"); }

Pattern Transposed(const Pattern& x, const Dims& axes) {
  return m::Op("transpose2 transpose", {x}).Attr("axis", axes);
}

bool HasEqualBatches(const Op& op, const MatrixProduct& product) {
  return op.Input("X")->type().rank() == op.Input("Y")->type().rank() &&
         MustEqual(product.x_batch, product.y_batch);
}

Rule Core() {
  const Pattern q = m::F32();
  const Pattern k = m::F32();
  const Pattern v = m::F32();
  const Pattern mask = m::F32();
  const Pattern scores = m::Op("matmul_v2 matmul", {q, k}).AnyAttrs("trans_y transpose_Y alpha");
  const Pattern scaled_scores = Scaled(scores);
  const Pattern factor = m::Scalar();
  const Pattern divided = m::Op("elementwise_div", {scores, factor});
  const Pattern logits = m::Either({scores, scaled_scores, m::Mul(scores, factor), divided});
  const Pattern masked = m::Op("elementwise_add", {logits, mask});
  const Pattern softmax = m::Op("softmax", {m::Either({masked, logits})}).AnyAttrs();
  return {"attention", m::Op("matmul_v2 matmul", {softmax, v}),
          [=](const Match& match, Rewriter& rewriter) {
            if (rewriter.goal() == Goal::kInference)
              return rewriter.Decline("stock Paddle cannot run ", kAttention);
            const Type weights = match[softmax].type();
            const int64_t axis = match.attrs(softmax).Int("axis");
            if (weights.rank() < 3 || match[scores].type().rank() != weights.rank()) return false;
            if (axis != -1 && axis != weights.rank() - 1)
              return rewriter.Decline("the softmax is not over the keys");
            const absl::StatusOr<MatrixProduct> first = MatrixProductOf(OpView(match.op(scores)));
            const absl::StatusOr<MatrixProduct> second = MatrixProductOf(OpView(match.root()));
            if (!first.ok() || !second.ok() || !HasEqualBatches(match.op(scores), *first) ||
                !HasEqualBatches(match.root(), *second) ||
                !MustEqual(match[scores].type().dims(), weights.dims())) {
              return rewriter.Decline("the operands may be broadcast");
            }
            double scale = first->alpha;
            if (match.Find(scaled_scores)) scale *= match.attrs(scaled_scores).Float("scale");
            if (match.Find(factor))
              scale *= match.Find(divided) ? 1 / match.scalar(factor) : match.scalar(factor);
            if (!std::isnormal(static_cast<float>(scale)))
              return rewriter.Decline("the scale would be ", scale);
            OpSpec spec(kAttention);
            spec.In("Q", &match[q]).In("K", &match[k]).In("V", &match[v]);
            if (Value* added = match.Find(mask)) spec.In("Mask", added);
            return rewriter.Replace(
                match.root(),
                spec.Attr("scale", scale).Attr("key_transposed", !first->transpose_y));
          }};
}

// An operand whose heads a transposition brings forward. A scale after that stays an op of its own,
// since it may be what keeps the scores from overflowing.
struct HeadsOperand {
  Pattern By(const Dims& axes) {
    scales.push_back(m::Op("scale", {Transposed(x, axes)}).AnyAttrs());
    return m::Either({Transposed(x, axes), scales.back()});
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

Rule Heads() {
  const Dims swap = {0, 2, 1, 3};
  HeadsOperand q;
  HeadsOperand k;
  const Pattern v = m::Any();
  const auto attention = [&](const Pattern& keys, bool transposed) {
    return m::Op(kAttention, {q.By(swap), keys, Transposed(v, swap)})
        .AnyInputs()
        .AnyAttrs("scale")
        .Attr("key_transposed", transposed);
  };
  const Pattern inner =
      m::Either({attention(k.By(swap), false), attention(k.By({0, 2, 3, 1}), true)});
  return {"attention_heads", Transposed(inner, swap), [=](const Match& match, Rewriter& rewriter) {
            OpSpec spec(match.op(inner));
            spec.outputs.clear();
            spec.In("Q", q.WithHeadsInside(match, rewriter))
                .In("K", k.WithHeadsInside(match, rewriter));
            spec.In("V", &match[v]).Attr("key_transposed", false).Attr("heads_inner", true);
            return rewriter.Replace(match.root(), spec);
          }};
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-attention",
             "Makes one op of scaled dot-product attention, which only Oarlock runs")
      .Add(Core())
      .Add(Heads());
}

}  // namespace oarlock
