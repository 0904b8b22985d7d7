// Ops on tensors that Paddle 2.6 lacks or means otherwise, or that are plainer as their parts.
#include <cmath>

#include "converters/pir/expansion.h"

namespace oarlock::pir {
namespace {

using Name = Composer::Name;

absl::Status Done(Expansion& e, const Name& result) {
  e.Yield(0, result);
  return absl::OkStatus();
}

absl::Status Round(Expansion& e) {
  const DType dtype = e.DTypeOf(e.In(0));
  const double decimals = e.Number("decimals");
  if (IsInteger(dtype)) {
    OARLOCK_REQUIRE(decimals >= 0, "it rounds integers");
    return Done(e, e.In(0));
  }
  const Name unit = e.Constant(std::pow(10, std::abs(decimals)), dtype);
  const auto shift = [&](const Name& x, double places) {
    return places == 0 ? x : places > 0 ? e.Multiply(x, unit) : e.Divide(x, unit);
  };
  return Done(e, shift(e.RoundToEven(shift(e.In(0), decimals)), -decimals));
}

absl::Status ThresholdedRelu(Expansion& e) {
  const Name x = e.In(0);
  const Name above = e.Less(e.Constant(e.Number("threshold"), e.DTypeOf(x)), x);
  return Done(e, e.Where(above, x, e.FilledLike(x, e.Number("value"), e.DTypeOf(x))));
}

absl::Status CopySign(Expansion& e) {
  const Names both = e.Broadcast({e.In(0), e.In(1)});
  const DType dtype = e.DTypeOf(both[1]);
  OARLOCK_REQUIRE(IsFloat(dtype), "its operands are not floats");
  // The reciprocal tells -0 from 0.
  const Name signed_y = e.Add(both[1], e.Unary("reciprocal", both[1]));
  const Name negative = e.Less(signed_y, e.Constant(0, dtype));
  const Name size = e.Unary("abs", both[0]);
  return Done(e, e.Where(negative, e.Scale(size, -1), size));
}

absl::Status TruncDivide(Expansion& e) {
  const Name quotient = e.Divide(e.In(0), e.In(1));
  return Done(e, IsFloat(e.DTypeOf(quotient)) ? e.Unary("trunc", quotient) : quotient);
}

absl::Status RemainderGrad(Expansion& e) {
  e.Yield(0, e.SumLike(e.In(2), e.In(0)));
  const Name quotient = e.Unary("floor", e.Divide(e.In(0), e.In(1)));
  e.Yield(1, e.SumLike(e.Scale(e.Multiply(e.In(2), quotient), -1), e.In(1)));
  return absl::OkStatus();
}

// In test mode, where nothing writes the mask that Paddle 2.6's op would name.
absl::Status DropoutGrad(Expansion& e) {
  const Name gradient = e.In(1);
  if (e.from.attrs().String("mode") == "upscale_in_train") return Done(e, gradient);
  if (e.In(2).empty()) return Done(e, e.Scale(gradient, 1 - e.Number("p")));
  const Name kept = e.Scale(e.Reshape(e.In(2), {}), -1, 1);
  return Done(e, e.Multiply(gradient, e.lowering.Cast(kept, e.DTypeOf(gradient))));
}

// Unlike arange, it includes its end.
absl::Status ClosedRange(Expansion& e) {
  const DType dtype = ParsePirDType(e.from.attrs().String("dtype"));
  OARLOCK_REQUIRE(dtype != DType::kUnknown, "it has no dtype");
  const auto operand = [&](size_t i) { return e.lowering.Cast(e.In(i), DType::kF64); };
  const Name steps = e.Unary("floor", e.Divide(e.Subtract(operand(1), operand(0)), operand(2)));
  const Name places = e.Apply({"range",
                               {{"Start", {e.Constant(0, DType::kF64)}},
                                {"End", {e.Scale(steps, 1, 1)}},
                                {"Step", {e.Constant(1, DType::kF64)}}}},
                              DType::kF64);
  return Done(e, e.lowering.Cast(e.Add(e.Multiply(places, operand(2)), operand(0)), dtype));
}

absl::Status BroadcastTensors(Expansion& e) {
  e.YieldList(0, e.Broadcast(e.List(0)));
  return absl::OkStatus();
}

absl::Status BroadcastTensorsGrad(Expansion& e) {
  const Names inputs = e.List(0);
  Names gradients = e.List(1);
  OARLOCK_REQUIRE(inputs.size() == gradients.size(), "its lists differ in length");
  for (size_t i = 0; i < inputs.size(); ++i) gradients[i] = e.SumLike(gradients[i], inputs[i]);
  e.YieldList(0, gradients);
  return absl::OkStatus();
}

absl::Status MaskedFill(Expansion& e) {
  const Names both = e.Broadcast({e.In(0), e.In(1)});
  const Name value = e.lowering.Cast(e.In(2), e.DTypeOf(e.In(0)));
  // A value of shape [1] also fills a scalar.
  const Name filler = e.lowering.TypeOf(value).size() == 1 ? e.Reshape(value, {}) : value;
  return Done(e, e.Where(both[1], e.Expand(filler, e.ShapeOf(both[0])), both[0]));
}

absl::Status MaskedFillGrad(Expansion& e) {
  const Name gradient = e.In(3);
  const Name mask = e.Expand(e.In(1), e.ShapeOf(gradient));
  const Name zeros = e.FilledLike(gradient, 0, e.DTypeOf(gradient));
  e.Yield(0, e.SumLike(e.Where(mask, zeros, gradient), e.In(0)));
  e.Yield(1, e.SumLike(e.Where(mask, gradient, zeros), e.In(2)));
  return absl::OkStatus();
}

// With one operand, its halves are the two.
Names Halves(Expansion& e) {
  if (!e.In(1).empty()) return {e.In(0), e.In(1)};
  const Type type = Type::Unranked(TypeKind::kDense, e.DTypeOf(e.In(0)));
  Names halves = {e.Fresh(type), e.Fresh(type)};
  const int axis = e.lowering.TypeOf(e.In(0)).rank() - 1;
  e.lowering.Emit({"split", {{"X", {e.In(0)}}}, {{"Out", halves}}, {{"num", 2}, {"axis", axis}}});
  return halves;
}

absl::Status SwiGlu(Expansion& e) {
  const Names x = Halves(e);
  return Done(e, e.Multiply(e.Unary("silu", x[0]), x[1]));
}

absl::Status SwiGluGrad(Expansion& e) {
  const Names x = Halves(e);
  const Name gate = e.Unary("silu", x[0]);
  const Name of_y = e.Multiply(e.In(2), gate);
  const Name of_gate = e.Multiply(e.In(2), x[1]);
  const Name of_x =
      e.Apply({"silu_grad", {{"X", {x[0]}}, {"Out", {gate}}, {"Out@GRAD", {of_gate}}}},
              e.DTypeOf(gate), "X@GRAD");
  if (e.In(1).empty())
    return Done(e, e.Apply({"concat", {{"X", {of_x, of_y}}}, {}, {{"axis", -1}}}, e.DTypeOf(gate)));
  e.Yield(0, of_x);
  e.Yield(1, of_y);
  return absl::OkStatus();
}

absl::Status Dot(Expansion& e) {
  return Done(e, e.Reduce("reduce_sum", e.Multiply(e.In(0), e.In(1)), {-1}, false));
}

absl::Status DotGrad(Expansion& e) {
  const Name gradient = e.Unary("unsqueeze2", e.In(2), {{"axes", Dims{-1}}});
  e.Yield(0, e.Multiply(e.In(1), gradient));
  e.Yield(1, e.Multiply(e.In(0), gradient));
  return absl::OkStatus();
}

absl::Status AddProduct(Expansion& e) {
  const Name product = e.Scale(e.MatMul(e.In(1), e.In(2)), e.Number("alpha", 1));
  return Done(e, e.Add(product, e.Scale(e.In(0), e.Number("beta", 1))));
}

absl::Status AddProductGrad(Expansion& e) {
  e.Yield(0, e.Scale(e.SumLike(e.In(3), e.In(0)), e.Number("beta", 1)));
  const Name gradient = e.Scale(e.In(3), e.Number("alpha", 1));
  e.Yield(1, e.MatMul(gradient, e.In(2), false, true));
  e.Yield(2, e.MatMul(e.In(1), gradient, true, false));
  return absl::OkStatus();
}

absl::Status Linear(Expansion& e) {
  const bool transposed = e.Number("transpose_weight") != 0;
  return Done(e, e.Add(e.MatMul(e.In(0), e.In(1), false, transposed), e.In(2)));
}

absl::Status LinearGrad(Expansion& e) {
  const bool transposed = e.Number("transpose_weight") != 0;
  e.Yield(0, e.MatMul(e.In(3), e.In(1), false, !transposed));
  e.Yield(1, e.Apply({"matmul_v2_grad",
                      {{"X", {e.In(0)}}, {"Y", {e.In(1)}}, {"Out@GRAD", {e.In(3)}}},
                      {},
                      {{"trans_y", transposed}}},
                     e.DTypeOf(e.In(1)), "Y@GRAD"));
  e.Yield(2, e.SumLike(e.In(3), e.In(2)));
  return absl::OkStatus();
}

// Only the GPU build of Paddle 3 has it, and computes in f32 at least.
absl::Status RmsNorm(Expansion& e) {
  const DType dtype = e.DTypeOf(e.In(0));
  const DType wide = dtype == DType::kF64 ? dtype : DType::kF32;
  Dims axes(std::max<size_t>(e.Ints("normalized_shape").size(), 1));
  for (int64_t i = 0; i < std::ssize(axes); ++i) axes[i] = i - std::ssize(axes);
  const Name x = e.lowering.Cast(e.In(0), wide);
  const Name mean = e.Reduce("reduce_mean", e.Unary("square", x), axes, true);
  const Name factor = e.Unary("rsqrt", e.Scale(mean, 1, e.Number("epsilon", 1e-5)));
  Name y = e.Multiply(x, factor);
  if (!e.In(1).empty()) y = e.Multiply(y, e.lowering.Cast(e.In(1), wide));
  e.Yield(0, e.lowering.Cast(y, dtype));
  const Value* statistics = e.from.Output(kResults, 1);
  if (statistics && IsRead(*statistics)) e.Yield(1, e.Unary("squeeze2", factor, {{"axes", axes}}));
  return absl::OkStatus();
}

absl::Status Variance(Expansion& e) {
  const Name x = e.In(0);
  const Dims axes = e.Ints("axis");
  const Name mean = e.Reduce("reduce_mean", x, axes, true);
  const Name squares = e.Reduce("reduce_sum", e.Unary("square", e.Subtract(x, mean)), axes,
                                e.Number("keepdim") != 0);
  const auto size = [&](const Name& name) {
    return e.Apply({"size", {{"Input", {name}}}}, DType::kI64);
  };
  const Name count = e.lowering.Cast(e.Divide(size(x), size(mean)), e.DTypeOf(x));
  const Name variance = e.Divide(squares, e.Scale(count, 1, -e.Number("correction")));
  return Done(e, BaseName(e.from) == "std" ? e.Unary("sqrt", variance) : variance);
}

// Paddle 2.6's sort is not stable, so a second one orders the indices within each run of equals.
absl::Status StableSort(Expansion& e) {
  const int axis = static_cast<int>(e.Number("axis", -1));
  const bool descending = e.Number("descending") != 0;
  const auto sort = [&](const Name& x, bool down) {
    const Name order = e.Fresh(Type::Unranked(TypeKind::kDense, DType::kI64));
    const Composer::Attrs attrs = {{"axis", axis}, {"descending", down}};
    return Names{e.Apply({"argsort", {{"X", {x}}}, {{"Indices", {order}}}, attrs}, e.DTypeOf(x)),
                 order};
  };
  const Names sorted = sort(e.In(0), descending);
  const auto longs = [](int64_t value) { return AttrValue(Dims{value}).As(AttrKind::kLongs); };
  const Name before = e.Unary("roll", sorted[0], {{"shifts", longs(1)}, {"axis", longs(axis)}});
  const Name starts = descending ? e.Less(sorted[0], before) : e.Less(before, sorted[0]);
  const Name runs = e.Unary("cumsum", e.lowering.Cast(starts, DType::kI64), {{"axis", axis}});
  const Name size = e.Apply({"size", {{"Input", {e.In(0)}}}}, DType::kI64);
  const Name keys = sort(e.Add(e.Multiply(runs, size), sorted[1]), false)[0];
  e.Yield(1, e.Binary("elementwise_mod", keys, size));
  return Done(e, sorted[0]);
}

Name PlainTarget(Expansion& e) { return e.Unary("exp", e.In(1)); }

// Where the target is given as its logarithm.
absl::Status KlDivergence(Expansion& e) {
  const std::string reduction(e.from.attrs().String("reduction"));
  return Done(e, e.Apply({"kldiv_loss",
                          {{"X", {e.In(0)}}, {"Target", {PlainTarget(e)}}},
                          {},
                          {{"reduction", reduction}}},
                         e.DTypeOf(e.In(0)), "Loss"));
}

absl::Status KlDivergenceGrad(Expansion& e) {
  const std::string reduction(e.from.attrs().String("reduction"));
  return Done(e,
              e.Apply({"kldiv_loss_grad",
                       {{"X", {e.In(0)}}, {"Target", {PlainTarget(e)}}, {"Loss@GRAD", {e.In(2)}}},
                       {},
                       {{"reduction", reduction}}},
                      e.DTypeOf(e.In(0)), "X@GRAD"));
}

// Paddle 2.6 applies `pos_weight` to the wrong term. The loss is (1 - label) x - weight log
// sigmoid(x), and the fourth operand, if there is one, asks for its gradient.
absl::Status WeightedSigmoidLoss(Expansion& e) {
  OARLOCK_REQUIRE(e.Number("normalize") == 0, "it has both pos_weight and normalize");
  const Name x = e.In(0);
  const Name against = e.Scale(e.In(1), -1, 1);
  const Name result =
      e.In(3).empty()
          ? e.Subtract(e.Multiply(against, x), e.Multiply(e.In(2), e.Unary("logsigmoid", x)))
          : e.Multiply(
                e.In(3),
                e.Subtract(against, e.Multiply(e.In(2), e.Unary("sigmoid", e.Scale(x, -1)))));
  const Name distance = e.Unary("abs", e.Scale(e.In(1), 1, -e.Number("ignore_index", -100)));
  const Name ignored = e.Less(distance, e.Constant(0.5, e.DTypeOf(e.In(1))));
  return Done(e, e.Where(ignored, e.FilledLike(x, 0, e.DTypeOf(x)), result));
}

constexpr Formula kFormulas[] = {
    {"round rint", "T", Round},
    {"thresholded_relu", "T", ThresholdedRelu},
    {"copysign", "TT", CopySign},
    {"trunc_divide", "TT", TruncDivide},
    {"remainder_grad", "TTT", RemainderGrad},
    {"dropout_grad", "?T*", DropoutGrad},
    {"range_v2", "TTT", ClosedRange},
    {"broadcast_tensors", "L", BroadcastTensors},
    {"broadcast_tensors_grad", "LL", BroadcastTensorsGrad},
    {"masked_fill", "TTT", MaskedFill},
    {"masked_fill_grad", "TTTT", MaskedFillGrad},
    {"swiglu", "T?", SwiGlu},
    {"swiglu_grad", "T?T", SwiGluGrad},
    {"dot", "TT", Dot},
    {"dot_grad", "TTT", DotGrad},
    {"addmm baddbmm", "TTT", AddProduct},
    {"addmm_grad baddbmm_grad", "TTTT", AddProductGrad},
    {"linear_v2", "TTT", Linear},
    {"linear_v2_grad", "TTTT", LinearGrad},
    {"rms_norm", "T?", RmsNorm},
    {"argsort", "T", StableSort},
    {"var std", "T", Variance},
    {"kldiv_loss", "TT", KlDivergence},
    {"kldiv_loss_grad", "TTT", KlDivergenceGrad},
    {"sigmoid_cross_entropy_with_logits", "TTT", WeightedSigmoidLoss},
    {"sigmoid_cross_entropy_with_logits_grad", "TTTT", WeightedSigmoidLoss},
};

}  // namespace

std::span<const Formula> TensorFormulas() { return kFormulas; }

}  // namespace oarlock::pir
