// softmax(scale * Q K^T + Mask) V, for Q [batch..., queries, width] and K and V
// [batch..., keys, width], with equal batches. Mask broadcasts to [batch..., queries, keys].
// With key_transposed, K is [batch..., width, keys]. With heads_inner, Q, K, V and Out are
// [batch, length, heads, width], and Mask still broadcasts to [batch, heads, queries, keys].
#include "ops/fused/attention.h"

#include "ir/body.h"

namespace oarlock {
namespace {

absl::Status InferAttention(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Attention attention, AttentionOf(op));
  Dims dims = op.Input("Q").dims();
  dims.back() = attention.value_width;
  op.Set("Out", op.Input("Q").WithDims(dims));
  return absl::OkStatus();
}

void Attend(BodyContext& op) {
  const auto turned = [&](Term x) {
    return op.Bool("heads_inner") ? op.Call("transpose2", {x}, {{"axis", Dims{0, 2, 1, 3}}}) : x;
  };
  Term scores = op.Call("matmul_v2", {turned(op.In("Q")), turned(op.In("K"))},
                        {{"trans_y", !op.Bool("key_transposed")}});
  if (op.Float("scale") != 1) scores = op.Call("scale", {scores}, {{"scale", op.Float("scale")}});
  if (op.Has("Mask")) scores = op.Call("elementwise_add", {scores, op.In("Mask")});
  op.Set("Out", turned(op.Call("matmul_v2", {op.Call("softmax", {scores}), turned(op.In("V"))})));
}

}  // namespace

absl::StatusOr<Attention> AttentionOf(const OpView& op) {
  Dims q = op.Input("Q").dims();
  Dims k = op.Input("K").dims();
  Dims v = op.Input("V").dims();
  const size_t rank = q.size();
  const bool heads_inner = op.Bool("heads_inner");
  OARLOCK_REQUIRE(rank >= 2 && k.size() == rank && v.size() == rank && (!heads_inner || rank == 4),
                  "Q, K and V must have one rank: at least 2, and 4 with heads_inner");
  if (op.Bool("key_transposed")) {
    OARLOCK_REQUIRE(!heads_inner, "key_transposed and heads_inner exclude each other");
    std::swap(k[rank - 2], k[rank - 1]);
  }
  if (heads_inner) {
    for (Dims* dims : {&q, &k, &v}) std::swap((*dims)[1], (*dims)[2]);
  }
  const Attention attention = {Dims(q.begin(), q.end() - 2), q[rank - 2], k[rank - 2], q.back(),
                               v.back()};
  const auto in_batch = [&](Dim rows, Dim columns) {
    Dims dims = attention.batch;
    dims.insert(dims.end(), {rows, columns});
    return dims;
  };
  OARLOCK_REQUIRE(MayEqual(k, in_batch(attention.keys, attention.key_width)) &&
                      MayEqual(v, in_batch(attention.keys, attention.value_width)),
                  "Q ", op.Input("Q"), ", K ", op.Input("K"), " and V ", op.Input("V"),
                  " do not fit");
  if (const Type mask = op.Input("Mask")) {
    const Dims scores = in_batch(attention.queries, attention.keys);
    const absl::StatusOr<Dims> both = Broadcast(scores, mask.dims());
    OARLOCK_REQUIRE(both.ok() && MayEqual(*both, scores), "Mask ", mask,
                    " does not broadcast to the scores ", ToString(scores));
  }
  return attention;
}

OARLOCK_SCHEMAS {
  Define("fused_attention_qkv")
      .In("Q K V Mask?")
      .Out("Out")
      .Attr("scale", 1.0)
      .Attr("key_transposed", false)
      .Attr("heads_inner", false)
      .Infer(InferAttention)
      .Body(Attend)
      .Is(Trait::kMatrixProduct)
      .Is(Trait::kOarlockOnly);
}

}  // namespace oarlock
