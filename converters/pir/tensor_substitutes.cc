// Ops on tensors that Paddle 2.6 lacks or means otherwise, or that are plainer as their parts.
#include <cmath>

#include "converters/pir/lowering.h"

namespace oarlock::pir {
namespace {

void Round(PirOp& op) {
  const double decimals = op.Number("decimals");
  if (IsInteger(op[0].dtype())) {
    Require(decimals >= 0, "it rounds integers");
    return op.Give(0, op[0]);
  }
  const Term unit = NumberLike(op[0], std::pow(10, std::abs(decimals)));
  const auto shift = [&](Term x, double places) {
    return places == 0 ? x : places > 0 ? x * unit : x / unit;
  };
  op.Give(0, shift(RoundToEven(shift(op[0], decimals)), -decimals));
}

void ThresholdedRelu(PirOp& op) {
  const Term above = NumberLike(op[0], op.Number("threshold")) < op[0];
  op.Give(0, Where(above, op[0], FilledLike(op[0], op.Number("value"))));
}

void CopySign(PirOp& op) {
  const Terms both = Broadcast({op[0], op[1]});
  Require(IsFloat(op[1].dtype()), "its operands are not floats");
  // The reciprocal tells -0 from 0.
  const Term signed_y = both[1] + Call("reciprocal", {both[1]});
  const Term negative = signed_y < NumberLike(op[1], 0);
  const Term size = Call("abs", {both[0]});
  op.Give(0, Where(negative, Scale(size, -1), size));
}

void TruncDivide(PirOp& op) {
  op.Give(0, IsFloat(op[0].dtype()) ? Call("trunc", {op[0] / op[1]}) : op[0] / op[1]);
}

void RemainderGrad(PirOp& op) {
  op.Give(0, SumLike(op[2], op[0]));
  op.Give(1, SumLike(Scale(op[2] * Call("floor", {op[0] / op[1]}), -1), op[1]));
}

// In test mode, where nothing writes the mask that Paddle 2.6's op would name.
void DropoutGrad(PirOp& op) {
  if (op.from.attrs().String("mode") == "upscale_in_train") return op.Give(0, op[1]);
  op.Give(0, op[2] ? op[1] * Cast(Scale(Reshape(op[2], {}), -1, 1), op[1].dtype())
                   : Scale(op[1], 1 - op.Number("p")));
}

// Unlike arange, it includes its end.
void ClosedRange(PirOp& op) {
  const DType dtype = ParsePirDType(op.from.attrs().String("dtype"));
  Require(dtype != DType::kUnknown, "it has no dtype");
  const Term start = Cast(op[0], DType::kF64);
  const Term step = Cast(op[2], DType::kF64);
  const Term steps = Call("floor", {(Cast(op[1], DType::kF64) - start) / step});
  op.Give(0, Cast(Range(Scale(steps, 1, 1)) * step + start, dtype));
}

void BroadcastTensorsGrad(PirOp& op) {
  const Terms inputs = op.List(0);
  Terms gradients = op.List(1);
  Require(inputs.size() == gradients.size(), "its lists differ in length");
  for (size_t i = 0; i < inputs.size(); ++i) gradients[i] = SumLike(gradients[i], inputs[i]);
  op.GiveList(0, gradients);
}

void MaskedFill(PirOp& op) {
  const Terms both = Broadcast({op[0], op[1]});
  const Term value = Cast(op[2], op[0].dtype());
  // A value of shape [1] also fills a scalar.
  const Term filler = value.type().size() == 1 ? Reshape(value, {}) : value;
  op.Give(0, Where(both[1], ExpandTo(filler, ShapeOf(both[0])), both[0]));
}

void MaskedFillGrad(PirOp& op) {
  const Term mask = ExpandTo(op[1], ShapeOf(op[3]));
  const Term zeros = FilledLike(op[3], 0);
  op.Give(0, SumLike(Where(mask, zeros, op[3]), op[0]));
  op.Give(1, SumLike(Where(mask, op[3], zeros), op[2]));
}

void DotGrad(PirOp& op) {
  const Term gradient = Call("unsqueeze2", {op[2]}, {{"axes", Dims{-1}}});
  op.Give(0, op[1] * gradient);
  op.Give(1, op[0] * gradient);
}

void AddProduct(PirOp& op) {
  const Term product = Scale(MatMul(op[1], op[2]), op.Number("alpha", 1));
  op.Give(0, product + Scale(op[0], op.Number("beta", 1)));
}

void AddProductGrad(PirOp& op) {
  op.Give(0, Scale(SumLike(op[3], op[0]), op.Number("beta", 1)));
  const Term gradient = Scale(op[3], op.Number("alpha", 1));
  op.Give(1, MatMul(gradient, op[2], false, true));
  op.Give(2, MatMul(op[1], gradient, true, false));
}

void Linear(PirOp& op) {
  op.Give(0, MatMul(op[0], op[1], false, op.Number("transpose_weight") != 0) + op[2]);
}

void LinearGrad(PirOp& op) {
  const bool transposed = op.Number("transpose_weight") != 0;
  op.Give(0, MatMul(op[3], op[1], false, !transposed));
  op.Give(1, Emit("matmul_v2_grad", {{"X", {op[0]}}, {"Y", {op[1]}}, {"Out@GRAD", {op[3]}}},
                  {{"trans_y", transposed}}, {"Y@GRAD"})["Y@GRAD"]);
  op.Give(2, SumLike(op[3], op[2]));
}

void Variance(PirOp& op) {
  const Term x = op[0];
  const Dims axes = op.Ints("axis");
  const Term mean = Reduce("reduce_mean", x, axes, true);
  const Term squares =
      Reduce("reduce_sum", Call("square", {x - mean}), axes, op.Number("keepdim") != 0);
  const Term size = Call("size", {x});
  const Term count = Cast(size / Call("size", {mean}), x.dtype());
  const Term variance = squares / Scale(count, 1, -op.Number("correction"));
  op.Give(0, BaseName(op.from) == "std" ? Call("sqrt", {variance}) : variance);
}

// Paddle 2.6's sort is not stable, so a second one orders the indices within each run of equals.
void StableSort(PirOp& op) {
  const int64_t axis = op.Ints("axis").empty() ? -1 : op.Ints("axis")[0];
  const bool descending = op.Number("descending") != 0;
  const auto sort = [&](Term x, bool down) {
    return Emit("argsort", {{"X", {x}}}, {{"axis", axis}, {"descending", down}},
                {"Out", "Indices"});
  };
  const Emitted first = sort(op[0], descending);
  const Term sorted = first["Out"];
  const Term before = Call("roll", {sorted}, {{"shifts", Dims{1}}, {"axis", Dims{axis}}});
  const Term starts = descending ? sorted < before : before < sorted;
  const Term runs = Call("cumsum", {Cast(starts, DType::kI64)}, {{"axis", axis}});
  const Term size = Call("size", {op[0]});
  op.Give(0, sorted);
  op.Give(1, Call("elementwise_mod", {sort(runs * size + first["Indices"], false)["Out"], size}));
}

// Where the target is given as its logarithm. A third operand asks for the gradient.
void KlDivergence(PirOp& op) {
  NamedTerms operands = {{"X", {op[0]}}, {"Target", {Call("exp", {op[1]})}}};
  if (op[2]) operands.push_back({"Loss@GRAD", {op[2]}});
  op.Give(0, Emit(BaseName(op.from), operands, {{"reduction", op.from.attrs().String("reduction")}},
                  {op[2] ? "X@GRAD" : "Loss"})
                 .main());
}

// Paddle 2.6 applies `pos_weight` to the wrong term. The loss is (1 - label) x - weight log
// sigmoid(x), and the fourth operand, if there is one, asks for its gradient.
void WeightedSigmoidLoss(PirOp& op) {
  Require(op.Number("normalize") == 0, "it has both pos_weight and normalize");
  const Term x = op[0];
  const Term against = Scale(op[1], -1, 1);
  const Term weighted = op[2] * (op[3] ? Call("sigmoid", {Scale(x, -1)}) : Call("logsigmoid", {x}));
  const Term result = op[3] ? op[3] * (against - weighted) : against * x - weighted;
  const Term distance = Call("abs", {Scale(op[1], 1, -op.Number("ignore_index", -100))});
  const Term ignored = distance < NumberLike(op[1], 0.5);
  op.Give(0, Where(ignored, FilledLike(x, 0), result));
}

constexpr Substitute kSubstitutes[] = {
    {"round rint", "T", Round},
    {"thresholded_relu", "T", ThresholdedRelu},
    {"copysign", "TT", CopySign},
    {"trunc_divide", "TT", TruncDivide},
    {"remainder_grad", "TTT", RemainderGrad},
    {"dropout_grad", "?T*", DropoutGrad},
    {"range_v2", "TTT", ClosedRange},
    {"broadcast_tensors", "L", [](PirOp& op) { op.GiveList(0, Broadcast(op.List(0))); }},
    {"broadcast_tensors_grad", "LL", BroadcastTensorsGrad},
    {"masked_fill", "TTT", MaskedFill},
    {"masked_fill_grad", "TTTT", MaskedFillGrad},
    {"dot", "TT", [](PirOp& op) { op.Give(0, Reduce("reduce_sum", op[0] * op[1], {-1}, false)); }},
    {"dot_grad", "TTT", DotGrad},
    {"addmm baddbmm", "TTT", AddProduct},
    {"addmm_grad baddbmm_grad", "TTTT", AddProductGrad},
    {"linear_v2", "TTT", Linear},
    {"linear_v2_grad", "TTTT", LinearGrad},
    {"argsort", "T", StableSort},
    {"var std", "T", Variance},
    {"kldiv_loss", "TT", KlDivergence},
    {"kldiv_loss_grad", "TTT", KlDivergence},
    {"sigmoid_cross_entropy_with_logits", "TTT", WeightedSigmoidLoss},
    {"sigmoid_cross_entropy_with_logits_grad", "TTTT", WeightedSigmoidLoss},
};

}  // namespace

std::span<const Substitute> TensorSubstitutes() { return kSubstitutes; }

}  // namespace oarlock::pir
