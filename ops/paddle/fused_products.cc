// Small layers around matrix products, each of which is only its body.
#include "ops/paddle/layers.h"

namespace oarlock::layers {
namespace {

// The mean over all pixels of the product of each channel of X with each of Y.
void FlowMatrix(BodyContext& op) {
  const Term x = op.In("X");
  RequireShape(op, "X", Dims(4, kDynamic));
  RequireShape(op, "Y", {x.dim(0), kDynamic, x.dim(2), x.dim(3)});
  const Size pixels = Length(x, 2) * Length(x, 3);
  const auto planes = [&](Term image) { return ReshapeAxes(Wide(image), 2, 4, {pixels}); };
  op.Set("Out", Convert(Dot(planes(x), SwapAxes(planes(op.In("Y")), 1, 2)) / pixels, x.dtype()));
}

void BatchFc(BodyContext& op) {
  const Term x = op.In("Input");
  RequireShape(op, "Input", Dims(3, kDynamic));
  RequireShape(op, "W", {x.dim(0), x.dim(2), kDynamic});
  RequireShape(op, "Bias", {x.dim(0), op.In("W").dim(2)});
  op.Set("Out", Dot(x, op.In("W")) + Unsqueeze(op.In("Bias"), 1));
}

void SquaredMatSub(BodyContext& op) {
  const Term x = op.In("X");
  const Term y = op.In("Y");
  Require(x.rank() == 2 && y.rank() == 2, "X and Y must be matrices");
  op.Set("SquaredX", Square(x));
  op.Set("SquaredY", Square(y));
  op.Set("SquaredXY", Square(Dot(x, y)));
  op.Set("Out", (Square(Dot(x, y)) - Dot(Square(x), Square(y))) * op.Float("scalar"));
}

void RepeatedFc(BodyContext& op) {
  const int count = op.InputCount("W");
  Require(count > 0 && op.InputCount("Bias") == count, "each W needs a Bias");
  Term x = op.In("X");
  for (int i = 0; i < count; ++i) {
    x = op.Call("fc", {x, op.In("W", i), op.In("Bias", i)}, {{"activation_type", "relu"}});
    op.Set("ReluOut", i, x);
  }
  op.Set("Out", x);
}

// Weight holds a matrix for the update and reset gates, and after it one for the candidate.
void GruUnit(BodyContext& op) {
  const auto activated = [&](std::string_view attr, Term x) {
    constexpr std::string_view kTypes[] = {"", "sigmoid", "tanh", "relu"};
    const int64_t kind = op.Int(attr);
    Require(kind >= 0 && kind < std::ssize(kTypes), attr, " is ", kind, ", not from 0 to 3");
    return kind == 0 ? x : op.Call(kTypes[kind], {x});
  };
  RequireShape(op, "HiddenPrev", Dims(2, kDynamic));
  const Term previous = op.In("HiddenPrev");
  const Size width = Length(previous, 1);
  const Dim all_gates = width.known() ? (width * 3).number() : kDynamic;
  RequireShape(op, "Input", {previous.dim(0), all_gates});
  RequireShape(op, "Weight", {previous.dim(1), all_gates});
  Term x = op.In("Input");
  if (op.Has("Bias")) x = x + Reshape(op.In("Bias"), {Length(x, 1)});
  const auto sums = [&](Term state, int first, int count) {
    const Term weights =
        SliceAxis(Flatten(op.In("Weight")), 0, width * width * first, width * width * count);
    return SliceAxis(x, 1, width * first, width * count) +
           Dot(state, Reshape(weights, {width, width * count}));
  };
  const Term gates = activated("gate_activation", sums(previous, 0, 2));
  const Term update = SliceAxis(gates, 1, 0, width);
  const Term reset = SliceAxis(gates, 1, width, width) * previous;
  const Term candidate = activated("activation", sums(reset, 2, 1));
  op.Set("Gate", Concat({gates, candidate}, 1));
  op.Set("ResetHiddenPrev", reset);
  op.Set("Hidden", op.Bool("origin_mode") ? update * previous + (1 - update) * candidate
                                          : (1 - update) * previous + update * candidate);
}

Schema& DefineLayer(std::string_view type, std::string_view inputs, std::string_view outputs,
                    BodyRule body) {
  return Define(type).In(inputs).Out(outputs).Is(Trait::kMatrixProduct).Body(std::move(body));
}

}  // namespace

OARLOCK_SCHEMAS {
  DefineDerivedGradient(DefineLayer("fsp", "X Y", "Out", FlowMatrix).Takes("X Y", kReals), "X Y");
  DefineDerivedGradient(DefineLayer("batch_fc", "Input W Bias", "Out", BatchFc), "Input W Bias");
  DefineLayer("fusion_squared_mat_sub", "X Y", "SquaredX SquaredY SquaredXY Out", SquaredMatSub)
      .Auxiliary("SquaredX SquaredY SquaredXY")
      .Attr("scalar", 1.0);
  DefineLayer("fusion_repeated_fc_relu", "X W* Bias*", "ReluOut* Out", RepeatedFc)
      .Auxiliary("ReluOut");
  DefineDerivedGradient(DefineLayer("gru_unit", "Input HiddenPrev Weight Bias?",
                                    "Gate ResetHiddenPrev Hidden", GruUnit)
                            .Takes("Input", kReals)
                            .Auxiliary("Gate ResetHiddenPrev")
                            .Attr("activation", 2)
                            .Attr("gate_activation", 1)
                            .Attr("origin_mode", false),
                        "Input HiddenPrev Weight Bias", "Hidden");
}

}  // namespace oarlock::layers
