// Quantisation. The "fake" ops keep their integers in floats.
#include "ops/paddle/quantize.h"

#include "absl/strings/match.h"
#include "ir/axis_rule.h"
#include "ops/paddle/training.h"

namespace oarlock::elementwise {
namespace {

double LevelsOf(int64_t bits) {
  Require(bits >= 1 && bits <= 16, "the number of bits is ", bits, ", not from 1 to 16");
  return static_cast<double>((1 << (bits - 1)) - 1);
}

absl::Status InferQuantize(ShapeContext& op) {
  const Quantization steps(op);
  const Type x = op.Input("X");
  // dequantize_linear also takes real integers.
  const Type out = op.type() == "dequantize_linear" ? x.WithDType(op.Input("Scale").dtype()) : x;
  OARLOCK_REQUIRE(IsFloat(out.dtype()), "the result would be ", out, ", but should hold floats");
  op.Set(steps.result, out);
  op.Set("OutScale", out.WithDims({Product(steps.scale_dims)}));
  op.Set("OutState", op.Has("InState") ? op.Input("InState") : out.WithDims({1}));
  op.Set("OutAccum", op.Has("InAccum") ? op.Input("InAccum") : out.WithDims({1}));
  const Type given = op.Input(op.Has("Scales") ? "Scales" : "Scale");
  OARLOCK_REQUIRE(!given || Equate(given.size(), Product(steps.scale_dims)), "the scales are ",
                  given, ", but should have the shape ", ToString(steps.scale_dims));
  return RequireElements(op, "InScale InState InAccum", 1);
}

// Finds the scale in X, and updates the op's statistics.
Term MeasureScale(BodyContext& op, const Quantization& steps, Term x) {
  Dims axes = AllAxes(x);
  std::erase(axes, steps.axis);
  Term scale = Max(Reduce(Abs(x), Combine::kMax, axes, true), 0);
  if (steps.averages) {
    const auto advance = [&](std::string_view input, std::string_view output, const Arg& term) {
      const Term old = op.In(input);
      Require(bool{old}, "a moving average needs ", input);
      const Term sum = Convert(Reshape(old, {}), x.dtype()) * op.Float("moving_rate") + term;
      op.Set(output, Convert(Reshape(sum, ShapeOf(old)), old.dtype()));
      return sum;
    };
    const Term total = advance("InAccum", "OutAccum", scale);
    scale = total / advance("InState", "OutState", 1);
  }
  op.Set("OutScale", Convert(Flatten(scale), op.In("X").dtype()));
  return scale;
}

// The order of operations is Paddle's, since one ulp can change a rounded result.
Term Rounded(const OpView& op, Term x, Term scale, double levels) {
  const Term factor = levels * (1 / Select(scale <= 1e-30, scale + 1e-6, scale));
  if (op.Int("round_type") == 0) return Clamp(Scalar1("round", factor * x), -levels - 1, levels);
  const Term exact = factor * Clamp(x, -scale, scale);
  const Term whole = Scalar1("trunc", exact);
  return Select(Abs(exact - whole) >= 0.5, whole + Sign(exact), whole);
}

void Quantize(BodyContext& op) {
  const Quantization steps(op);
  if (!steps.unsupported.empty()) Raise(Unsupported(steps.unsupported));
  const DType dtype = op.In(op.type() == "dequantize_linear" ? "Scale" : "X").dtype();
  Term x = Convert(op.In("X"), AtLeastF32(dtype));
  Term scale = steps.measures ? MeasureScale(op, steps, x) : Term();
  if (!steps.measures && (steps.rounds || steps.restores)) {
    Shape shape(x.rank(), 1);
    if (steps.axis >= 0) shape[steps.axis] = Length(x, steps.axis);
    scale = Reshape(Convert(op.In(steps.scale), x.dtype()), shape);
  }
  if (op.Has("Scales", 1)) scale = scale * Reshape(Convert(op.In("Scales", 1), x.dtype()), {});
  if (steps.rounds) x = Rounded(op, x, scale, steps.levels);
  op.Set(steps.result, Convert(steps.restores ? x * scale / steps.levels : x, dtype));
}

void DequantizeAbsMax(BodyContext& op) {
  const Term scale = Convert(InShape(op, "Scale", {}), DType::kF32);
  op.Set("Out", scale * Convert(op.In("X"), DType::kF32) / op.Float("max_range"));
}

// The low seven bits pick a size from Dict, and the highest is the sign.
void DequantizeLog(BodyContext& op) {
  const Term x = Convert(op.In("X"), DType::kI64);
  const Term size = Gather(Flatten(op.In("Dict")), {FromEnd(x, 128)});
  op.Set("Out", Select(x < 0, -size, size));
}

// A row of W is its lowest and highest value, and then four bytes to each float.
absl::Status InferPackedLookUp(ShapeContext& op) {
  const Type table = op.Input("W");
  Dims dims = op.Input("Ids").dims();
  OARLOCK_REQUIRE(
      table.dtype() == DType::kF32 && table.rank() == 2 && table.dim(1) != 0 && table.dim(1) != 1,
      "W is ", table, ", but should be an f32 matrix of two columns or more");
  OARLOCK_REQUIRE(!dims.empty() && Equate(dims.back(), 1), "Ids is ", op.Input("Ids"),
                  ", but its last axis should have length 1");
  dims.back() = IsKnown(table.dim(1)) ? 4 * (table.dim(1) - 2) : kDynamic;
  op.Set("Out", table.WithDims(dims));
  return absl::OkStatus();
}

bool HasOneScale(const OpView& op) {
  const Quantization steps(op);
  return steps.axis < 0 && !steps.measures;
}

constexpr AxisRule kQuantizerAxes = {
    .carried = "X Y Out",
    .unmoved = "Scale ZeroPoint InScale InAccum InState OutScale OutState OutAccum",
    .when = HasOneScale};

Schema& DefineQuantizer(std::string_view type, std::string_view inputs, std::string_view outputs) {
  Schema& schema = Define(type).In(inputs).Out(outputs).Infer(InferQuantize).Body(Quantize);
  return schema.Is(Trait::kRoundsAsStored)
      .Axes(kQuantizerAxes)
      .InPlace("X", schema.outputs[0].name.str());
}

// Rounding has the gradient 0, so training passes the gradient straight through it.
void StraightThrough(Schema& schema) {
  schema.Differentiable().Gradient([](GradientContext& op) { op.Give("X", op.Gradient()); });
}

Schema& DefineFakeQuantize(std::string_view type, std::string_view inputs = "X",
                           std::string_view outputs = "Out OutScale") {
  return DefineQuantizer(type, inputs, outputs)
      .Attr("bit_length", 8)
      .Attr("round_type", 1)
      .Auxiliary("OutScale");
}

Schema& WithMovingAverage(Schema& schema, bool is_test = false) {
  return schema.Attr("moving_rate", 0.9)
      .Attr("is_test", is_test)
      .Auxiliary("OutScale OutState OutAccum")
      .Unwritten("OutScale OutState OutAccum", IsTest)
      .InPlace("InState", "OutState")
      .InPlace("InAccum", "OutAccum");
}

Schema& DefineLinear(std::string_view type) {
  return WithMovingAverage(DefineQuantizer(type, "X Scale ZeroPoint InAccum? InState?",
                                           "Y OutState OutAccum OutScale"),
                           true)
      .Attr("quant_axis", 0)
      .Attr("bit_length", 8)
      .Attr("round_type", 0)
      .Attr("only_observer", false)
      .ShapeOnly("ZeroPoint");
}

}  // namespace

Quantization::Quantization(const OpView& op) : scale_dims(op.Input("X").rank(), 1) {
  const Schema& schema = *FindSchema(op.type());
  const auto flag = [&](std::string_view attr) {
    return schema.FindDeclared(attr) && op.Bool(attr);
  };
  const bool linear = schema.FindOutput("Y");
  result = linear ? "Y" : "Out";
  for (const char* slot : {"Scale", "InScale", "Scales"}) scale = op.Has(slot) ? slot : scale;
  const bool quantizes = schema.FindOutput("OutScale") && op.type() != "dequantize_linear";
  measures = quantizes && !flag("is_test");
  rounds = quantizes && schema.FindDeclared("round_type") && !flag("only_observer");
  restores = absl::StrContains(op.type(), "dequantize") && !flag("only_observer");
  if (measures && schema.FindDeclared("window_size")) unsupported = "is_test must be true";
  if (!measures && rounds && scale.empty()) unsupported = "is_test must be false";

  if (schema.FindDeclared("bit_length")) levels = LevelsOf(op.Int("bit_length"));
  if (schema.FindDeclared("max_range")) levels = op.Float("max_range");
  const int count = op.InputCount("Scales");
  if (schema.FindInput("Scales")) {
    Require(op.Has("Scales") && count <= 2 && std::ssize(op.Ints("quant_bits")) >= count,
            "Scales needs one or two tensors, and quant_bits a number for each");
    for (int i = 0; i < count; ++i) levels *= LevelsOf(op.Ints("quant_bits")[i]);
  }

  if (schema.FindDeclared("quant_axis") && (op.Int("quant_axis") >= 0 || !linear)) {
    // With a second scale, X is the result of a convolution or a matrix product.
    const int64_t given =
        count == 2 ? std::max<int64_t>(op.Int("x_num_col_dims"), 1) : op.Int("quant_axis");
    axis = OrRaise(NormalizeAxis(given, op.Input("X").rank()));
    scale_dims[axis] = op.Input("X").dim(axis);
  }
  averages = measures && schema.FindDeclared("moving_rate") && axis < 0;
}

OARLOCK_SCHEMAS {
  DefineFakeQuantize("fake_quantize_abs_max");
  StraightThrough(DefineFakeQuantize("fake_quantize_dequantize_abs_max"));
  DefineFakeQuantize("fake_channel_wise_quantize_abs_max")
      .Attr("quant_axis", 0)
      .Attr("is_test", false);
  StraightThrough(
      DefineFakeQuantize("fake_channel_wise_quantize_dequantize_abs_max").Attr("quant_axis", 0));

  WithMovingAverage(DefineFakeQuantize("fake_quantize_moving_average_abs_max",
                                       "X InScale InAccum? InState?",
                                       "Out OutScale OutState OutAccum"));
  StraightThrough(DefineLike("fake_quantize_dequantize_moving_average_abs_max",
                             "fake_quantize_moving_average_abs_max"));
  WithMovingAverage(DefineQuantizer("moving_average_abs_max_scale", "X InAccum? InState?",
                                    "Out OutScale OutState OutAccum"))
      .View("X", "Out")
      .Differentiable();
  DefineFakeQuantize("fake_quantize_range_abs_max", "X InScale Iter?", "Out OutScale OutScales")
      .Attr("window_size", 10000)
      .Attr("is_test", false)
      .Auxiliary("OutScales")
      .Unwritten("OutScale OutScales", IsTest);

  DefineQuantizer("fake_dequantize_max_abs", "X Scale", "Out")
      .RequiredAttr("max_range", AttrKind::kFloat);
  DefineQuantizer("fake_channel_wise_dequantize_max_abs", "X Scales*", "Out")
      .Attr("quant_bits", std::vector<int64_t>{8})
      .Attr("quant_axis", 0)
      .Attr("x_num_col_dims", 1);

  DefineLinear("quantize_linear");
  DefineLinear("dequantize_linear").Unwritten("OutScale OutState OutAccum", [](const OpView&) {
    return true;
  });

  // The gradient of the differentiable ones, as Paddle spells it.
  Define("stright_throuth_estimator_grad")
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Body([](BodyContext& op) { op.Set("X@GRAD", op.In("Out@GRAD")); })
      .View("Out@GRAD", "X@GRAD");

  Define("dequantize_abs_max")
      .In("X Scale")
      .Out("Out")
      .RequiredAttr("max_range", AttrKind::kFloat)
      .Takes("X", kIntegers)
      .Body(DequantizeAbsMax);
  Define("dequantize_log")
      .In("X Dict")
      .Out("Out")
      .Takes("X", kIntegers)
      .Takes("Dict", kReals)
      .Body(DequantizeLog);
  Define("lookup_table_dequant")
      .In("W Ids")
      .Out("Out")
      .Attr("padding_idx", int64_t{-1})
      .Takes("Ids", kIntegers)
      .Infer(InferPackedLookUp)
      .Opaque("reads the bytes of floats");
}

}  // namespace oarlock::elementwise
