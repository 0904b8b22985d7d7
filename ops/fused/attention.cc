// softmax(scale * Q K^T + Mask) V, for Q [batch..., queries, width], K and V [batch..., keys,
// width] and Mask [batch..., queries, keys], which broadcast as they do in those ops. With
// key_transposed, K is [batch..., width, keys]. With heads_inner, Q, K, V and Out are [batch,
// length, heads, width], and Mask is still [batch, heads, queries, keys]. Each head of K and V, the
// last axis of the batch, serves `group` heads of Q in a row.
#include "ops/fused/attention.h"

#include "ir/body.h"
#include "ops/prim/prim.h"

namespace oarlock {
namespace {

absl::Status InferAttention(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Attention attention, AttentionOf(op));
  Dims dims = attention.batch;
  dims.insert(dims.end(), {attention.queries, attention.value_width});
  if (op.Bool("heads_inner")) std::swap(dims[1], dims[2]);
  op.Set("Out", op.Input("Q").WithDims(dims));
  return absl::OkStatus();
}

void Attend(BodyContext& op) {
  const auto turned = [&](Term x) {
    return op.Bool("heads_inner") ? op.Call("transpose2", {x}, {{"axis", Dims{0, 2, 1, 3}}}) : x;
  };
  const auto repeated = [&](Term x) {
    if (op.Int("group") == 1) return turned(x);
    return op.Call("repeat_interleave", {turned(x)},
                   {{"Repeats", static_cast<int>(op.Int("group"))}, {"dim", x.rank() - 3}});
  };
  Term scores = op.Call("matmul_v2", {turned(op.In("Q")), repeated(op.In("K"))},
                        {{"trans_y", !op.Bool("key_transposed")}});
  if (op.Float("scale") != 1) scores = op.Call("scale", {scores}, {{"scale", op.Float("scale")}});
  if (op.Has("Mask")) scores = op.Call("elementwise_add", {scores, op.In("Mask")});
  op.Set("Out", turned(op.Call("matmul_v2", {op.Call("softmax", {scores}), repeated(op.In("V"))})));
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
  const int64_t group = op.Int("group");
  OARLOCK_REQUIRE(group == 1 || (group > 1 && group <= INT32_MAX && rank > 2), "group is ", group,
                  ", but must be 1, or more if there is an axis of heads");
  const auto batch_of = [&](const Dims& dims, Dim repeats) {
    Dims batch(dims.begin(), dims.end() - 2);
    if (repeats > 1) batch.back() = Product(Dims{batch.back(), repeats});
    return batch;
  };
  Attention attention = {.q_batch = batch_of(q, 1),
                         .k_batch = batch_of(k, group),
                         .v_batch = batch_of(v, group),
                         .key_width = q.back(),
                         .value_width = v.back()};
  const auto misfit = [&] {
    return Invalid("Q ", op.Input("Q"), ", K ", op.Input("K"), " and V ", op.Input("V"),
                   " do not fit");
  };
  absl::StatusOr<Dims> scores = Broadcast(attention.q_batch, attention.k_batch);
  if (!scores.ok() || !Equate(q.back(), k.back())) return misfit();
  scores->insert(scores->end(), {q[rank - 2], k[rank - 2]});
  const Dims mask = op.Input("Mask").dims();
  const absl::StatusOr<Dims> weights = Broadcast(*scores, mask);
  OARLOCK_REQUIRE(weights.ok() && mask.size() <= rank, "Mask ", op.Input("Mask"),
                  " does not broadcast to the scores ", ToString(*scores));
  attention.queries = (*weights)[rank - 2];
  attention.keys = weights->back();
  attention.mask_widens = attention.queries != q[rank - 2] || attention.keys != k[rank - 2];
  absl::StatusOr<Dims> batch = Broadcast(batch_of(*weights, 1), attention.v_batch);
  if (!batch.ok() || !Equate(attention.keys, v[rank - 2])) return misfit();
  attention.batch = *std::move(batch);
  return attention;
}

OARLOCK_SCHEMAS {
  Schema& attention = Define("fused_attention_qkv")
                          .In("Q K V Mask?")
                          .Out("Out")
                          .Attr("scale", 1.0)
                          .Attr("key_transposed", false)
                          .Attr("heads_inner", false)
                          .Attr("group", 1)
                          .Infer(InferAttention)
                          .Body(Attend)
                          .Is(Trait::kMatrixProduct)
                          .Is(Trait::kOarlockOnly);
  // It computes the softmax again, which therefore need not be kept.
  DefineDerivedGradient(attention, "Q K V", "Out").Is(Trait::kOarlockOnly);
}

}  // namespace oarlock
