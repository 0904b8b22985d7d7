// The fused layers of transformers.
#include "ops/paddle/layers.h"

namespace oarlock::layers {
namespace {

// Paddle 3.3 gave the name to an op with other slots (`scale`, `y` and `invvar`), and calls the old
// one fused_rms_norm_quant.
void RmsNorm(BodyContext& op) {
  const Term given = op.In("x");
  Term x = Wide(given);
  const Dims listed = op.Ints("normalized_shape");
  const int begin = x.Axis(op.HasAttr("begin_norm_axis") ? op.Int("begin_norm_axis")
                                                         : -std::max<int64_t>(listed.size(), 1));
  const Shape row = ShapeOf(x, begin, x.rank());
  Require(listed.empty() || MayEqual(listed, DimsOf(row)), "x is ", given.type(),
          ", which does not end in the normalized_shape ", ToString(listed));
  const auto read = [&](const char* slot, const Shape& shape) {
    return Reshape(Convert(op.In(slot), x.dtype()), shape);
  };
  if (op.Has("residual")) x = x + read("residual", ShapeOf(x));
  if (op.Has("bias")) x = x + read("bias", row);
  op.Set("residual_out", Convert(x, given.dtype()));
  Dims axes = AllAxes(x);
  axes.erase(axes.begin(), axes.begin() + begin);
  const Term inverse = 1 / Sqrt(Mean(Square(x), axes, true) + op.Float("epsilon"));
  Term y = x * inverse;
  for (const char* slot : {"norm_weight", "scale"}) y = op.Has(slot) ? y * read(slot, row) : y;
  if (op.Has("norm_bias")) y = y + read("norm_bias", row);
  const bool quantizes = op.Float("quant_scale") > 0;
  if (quantizes) {
    y = y * (op.Float("quant_max_bound") * op.Float("quant_scale"));
    y = op.Int("quant_round_type") == 0 ? Scalar1("round", y) : Sign(y) * Floor(Abs(y) + 0.5);
    y = Clamp(y, op.Float("quant_min_bound"), op.Float("quant_max_bound"));
  }
  for (const char* slot : {"out", "y"})
    op.Set(slot, Convert(y, quantizes ? DType::kI8 : given.dtype()));
  for (const char* slot : {"inv_var", "invvar"})
    op.Set(slot, Reshape(inverse, ShapeOf(x, 0, begin)));
}

void SwiGlu(BodyContext& op) {
  const Term x = op.In("x");
  RequireShape(op, "y", x.dims());
  Require(op.Has("y") || !IsKnown(x.dim(-1)) || x.dim(-1) % 2 == 0, "x is ", x.type(),
          ", whose rows cannot be halved");
  const auto half = [&](int i) {
    return SliceAxis(x, -1, Length(x, -1) / 2 * i, Length(x, -1) / 2);
  };
  op.Set("out",
         op.Has("y") ? op.Call("silu", {x}) * op.In("y") : op.Call("silu", {half(0)}) * half(1));
}

// q, k and v are [batch, length, heads, width]. Neighbouring heads of q may share one of k and v.
void FlashAttention(BodyContext& op) {
  if (op.Float("dropout") != 0 && !op.Bool("is_test"))
    Raise(Unsupported("dropout in training is not supported"));
  RequireShape(op, "q", Dims(4, kDynamic));
  const Term q = SwapAxes(Wide(op.In("q")), 1, 2);
  RequireShape(op, "k", {q.dim(0), kDynamic, kDynamic, q.dim(3)});
  const Term k = SwapAxes(Wide(op.In("k")), 1, 2);
  RequireShape(op, "v", {q.dim(0), k.dim(2), k.dim(1), kDynamic});
  const Term v = SwapAxes(Wide(op.In("v")), 1, 2);
  Require(!IsKnown(q.dim(1)) || !IsKnown(k.dim(1)) || (k.dim(1) > 0 && q.dim(1) % k.dim(1) == 0),
          "the ", q.dim(1), " heads of q cannot share the ", k.dim(1), " of k");
  const Shape heads = ShapeOf(q, 1, 3);
  const auto times = [&](Term rows, Term matrices) {
    const Shape shared = {Length(k, 1), heads[0] / Length(k, 1) * heads[1]};
    return ReshapeAxes(Dot(ReshapeAxes(rows, 1, 3, shared), matrices), 1, 3, heads);
  };
  Term scores = times(q / Sqrt(Full(op, Length(q, 3), q.dtype())), SwapAxes(k, 2, 3));
  if (const Term mask = op.In("attn_mask")) {
    scores = mask.dtype() == DType::kBool
                 ? Select(BroadcastTo(mask, ShapeOf(scores)), scores, -kInf)
                 : scores + Full(op, mask, q.dtype(), ShapeOf(scores));
  }
  if (op.Bool("causal")) {  // The last query sees every key.
    const Shape pairs = ShapeOf(scores, 2, 4);
    scores =
        Select(Iota(op, pairs, 1) <= Iota(op, pairs, 0) + (pairs[1] - pairs[0]), scores, -kInf);
  }
  // A query that sees no key gives zeros.
  const Term top = StopGradient(Reduce(scores, Combine::kMax, {3}, true));
  const Term powers = Exp(scores - Select(top == -kInf, 0, top));
  const Term total = Select(top == -kInf, 1, Sum(powers, {3}, true));
  const DType dtype = op.In("q").dtype();
  op.Set("out", Convert(SwapAxes(times(powers / total, v), 1, 2), dtype));
  op.Set("softmax",
         op.Bool("return_softmax") ? Convert(powers / total, dtype) : Full(op, 0, dtype, {0}));
  op.Set("softmax_lse", Squeeze(top + Log(total), 3));
  op.Set("seed_offset", Full(op, 0, DType::kI64, {2}));
}

// Turns pairs of elements of x [batch, length, heads, width] by an angle for each position. A pair
// is two neighbours with use_neox_rotary_style, and otherwise one element of each half.
Term Rotated(const OpTerms& op, Term given) {
  Require(given.rank() == 4 && (!IsKnown(given.dim(3)) || given.dim(3) % 2 == 0), given.type(),
          " must have rank 4, and an even width");
  Require(op.Has("sin") == op.Has("cos"), "sin and cos must be given together");
  const int time = op.Bool("time_major") ? 0 : 1;
  const Term x = SwapAxes(Wide(given), time, 1);
  const Size length = Length(x, 1);
  const Size width = Length(x, 3);
  RequireShape(op, "position_ids", {kDynamic, x.dim(1)});
  const Term ids = op.In("position_ids");
  const bool neighbours = op.Bool("use_neox_rotary_style");
  const auto factor = [&](std::string_view name) {
    Term table = op.In(name);
    if (!table) {
      const Term pair = neighbours ? Iota(op, {width}) / 2 : Iota(op, {width}) % (width / 2);
      const Term period = Pow(op.Float("rotary_emb_base"), Convert(pair * 2, x.dtype()) / width);
      const Term position = Convert(ids ? ids : Iota(op, {length}), x.dtype());
      table = Scalar1(name, Unsqueeze(position, -1) / period);
    } else {
      if (table.rank() != 2) {
        RequireShape(op, name, {kDynamic, kDynamic, 1, x.dim(3)});
        table = Squeeze(table, 2);
      }
      table = Convert(table, x.dtype());
      if (ids && table.rank() == 3) table = Squeeze(table, 0);
      table = ids ? Gather(table, {ids}) : SliceAxis(table, -2, 0, length);
    }
    return BroadcastTo(Unsqueeze(table, -2), ShapeOf(x));
  };
  const int axis = neighbours ? 4 : 3;
  const Term pairs = ReshapeAxes(x, 3, 4, neighbours ? Shape{width / 2, 2} : Shape{2, width / 2});
  const Term turned = Like(Stack({-Pick(pairs, axis, 1), Pick(pairs, axis, 0)}, axis), x);
  return Like(SwapAxes(x * factor("cos") + turned * factor("sin"), time, 1), given);
}

void RotaryEmbedding(BodyContext& op) {
  for (const std::string slot : {"q", "k", "v"}) {
    if (op.Has(slot)) op.Set("out_" + slot, Rotated(op, op.In(slot)));
  }
}

void RotaryGradient(BodyContext& op) {
  for (const std::string slot : {"q@GRAD", "k@GRAD", "v@GRAD"}) {
    if (const Term dy = op.In("out_" + slot))
      op.Set(slot, LinearGradient([&](Term x) { return Rotated(op, x); }, dy, dy));
  }
}

// The first half of each row gets sines, and the second cosines.
void AddPositionEncoding(BodyContext& op) {
  const Term x = Wide(op.In("X"));
  Require(x.rank() == 3 && (!IsKnown(x.dim(2)) || x.dim(2) % 2 == 0), "X is ", op.Input("X"),
          ", but must be [batch, length, width] with an even width");
  const Size half = Length(x, 2) / 2;
  const Term share = (Iota(op, {half}, 0, x.dtype()) + IfEqual(half, 1, 1, 0)) / Max(half - 1, 1);
  const Term angles = Iota(op, {Length(x, 1), half}, 0, x.dtype()) / Pow(10000, share);
  const Term waves = Concat({Scalar1("sin", angles), Scalar1("cos", angles)}, 1);
  op.Set("Out", Like(x * op.Float("alpha") + waves * op.Float("beta"), op.In("X")));
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  const auto with_gradient = [](Schema& schema, std::string_view inputs, std::string_view outputs) {
    schema.Takes(inputs, kReals).Is(Trait::kOarlockOnly);
    DefineDerivedGradient(schema, inputs, outputs).Is(Trait::kOarlockOnly);
  };
  for (const char* type : {"rms_norm", "fused_rms_norm_quant"}) {
    with_gradient(Define(type)
                      .In("x bias? residual? norm_weight? norm_bias? scale?")
                      .Out("out residual_out? inv_var? y? invvar?")
                      .Auxiliary("inv_var invvar")
                      .Attr("epsilon", 1e-5)
                      .OptionalAttr("begin_norm_axis", kInt)
                      .OptionalAttr("normalized_shape", kLongs)
                      .OptionalAttr("quant_scale", kFloat)
                      .OptionalAttr("quant_round_type", kInt)
                      .OptionalAttr("quant_max_bound", kFloat)
                      .OptionalAttr("quant_min_bound", kFloat)
                      .Body(RmsNorm),
                  "x norm_weight norm_bias scale", "out y");
  }
  with_gradient(Define("swiglu").In("x y?").Out("out").Body(SwiGlu), "x y", "out");
  with_gradient(Define("flash_attn")
                    .In("q k v fixed_seed_offset? attn_mask?")
                    .Out("out softmax softmax_lse seed_offset")
                    .Auxiliary("softmax softmax_lse seed_offset")
                    .Attr("dropout", 0.0)
                    .Attr("causal", false)
                    .Attr("return_softmax", false)
                    .Attr("is_test", false)
                    .Attr("rng_name", "")
                    .Is(Trait::kMatrixProduct)
                    .Body(FlashAttention),
                "q k v", "out");
  Define("fused_rotary_position_embedding")
      .In("q k? v? sin? cos? position_ids?")
      .Out("out_q out_k? out_v?")
      .Takes("q k v sin cos", kReals)
      .Attr("use_neox_rotary_style", true)
      .Attr("time_major", false)
      .Attr("rotary_emb_base", 10000.0)
      .Is(Trait::kOarlockOnly)
      .Body(RotaryEmbedding)
      .Differentiable();
  DefineWithAttrsOf("fused_rotary_position_embedding_grad", "fused_rotary_position_embedding")
      .In("sin? cos? position_ids? out_q@GRAD out_k@GRAD? out_v@GRAD?")
      .Out("q@GRAD k@GRAD? v@GRAD?")
      .Is(Trait::kOarlockOnly)
      .Body(RotaryGradient);
  Define("add_position_encoding")
      .In("X")
      .Out("Out")
      .Takes("X", kReals)
      .Attr("alpha", 1.0)
      .Attr("beta", 1.0)
      .Body(AddPositionEncoding)
      .Differentiable();
  DefineWithAttrsOf("add_position_encoding_grad", "add_position_encoding")
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Body([](BodyContext& op) { op.Set("X@GRAD", op.In("Out@GRAD") * op.Float("alpha")); });
}

}  // namespace oarlock::layers
