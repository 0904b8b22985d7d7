// Quantisation. The "fake" ops keep their integers in floats.
#include "ops/paddle/quantize.h"

#include "ops/paddle/elementwise.h"

namespace oarlock::elementwise {
namespace {

absl::Status InferQuantize(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const Dims scales, ScaleDims(op));
  // dequantize_linear also takes real integers.
  const Type out = op.type() == "dequantize_linear" ? x.WithDType(op.Input("Scale").dtype()) : x;
  OARLOCK_REQUIRE(IsFloat(out.dtype()), "the result would be ", out, ", but should hold floats");
  op.Set("Out", out);
  op.Set("Y", out);
  op.Set("OutScale", out.WithDims({Product(scales)}));
  op.Set("OutState", op.Has("InState") ? op.Input("InState") : out.WithDims({1}));
  op.Set("OutAccum", op.Has("InAccum") ? op.Input("InAccum") : out.WithDims({1}));
  const int64_t bits = op.Int("bit_length");
  OARLOCK_REQUIRE(!op.Find("bit_length") || (bits >= 1 && bits <= 16), "bit_length is ", bits,
                  ", not from 1 to 16");
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Scale", Product(scales)));
  return RequireElements(op, "InScale InState InAccum", 1);
}

absl::Status InferChannelDequantize(ShapeContext& op) {
  const int count = op.InputCount("Scales");
  OARLOCK_REQUIRE((count == 1 || count == 2) && std::ssize(op.Ints("quant_bits")) >= count,
                  "Scales needs one or two tensors, and quant_bits a number for each");
  for (int64_t bits : op.Ints("quant_bits")) {
    OARLOCK_REQUIRE(bits >= 1 && bits <= 16, "quant_bits has ", bits, ", not from 1 to 16");
  }
  return InferQuantize(op);
}

Schema& DefineFake(std::string_view type, std::string_view inputs, std::string_view outputs) {
  return Define(type).In(inputs).Out(outputs).Infer(InferQuantize).InPlace("X", "Out");
}

Schema& DefineFakeQuantize(std::string_view type, std::string_view inputs = "X",
                           std::string_view outputs = "Out OutScale") {
  return DefineFake(type, inputs, outputs)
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
  return WithMovingAverage(Define(type)
                               .In("X Scale ZeroPoint InAccum? InState?")
                               .Out("Y OutState OutAccum OutScale"),
                           true)
      .Attr("quant_axis", 0)
      .Attr("bit_length", 8)
      .Attr("round_type", 0)
      .Attr("only_observer", false)
      .ShapeOnly("ZeroPoint")
      .Infer(InferQuantize)
      .InPlace("X", "Y");
}

}  // namespace

absl::StatusOr<Dims> ScaleDims(const OpView& op) {
  const Type x = op.Input("X");
  Dims dims(x.rank(), 1);
  int64_t axis = op.Int("quant_axis");
  if (!op.Find("quant_axis") || (axis < 0 && op.type().ends_with("_linear"))) return dims;
  // With a second scale, X is the result of a convolution or a matrix product.
  if (op.InputCount("Scales") == 2)
    axis = op.Int("x_num_col_dims") > 1 ? op.Int("x_num_col_dims") : 1;
  OARLOCK_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, x.rank()));
  dims[index] = x.dim(index);
  return dims;
}

OARLOCK_SCHEMAS {
  DefineFakeQuantize("fake_quantize_abs_max");
  DefineFakeQuantize("fake_quantize_dequantize_abs_max").Differentiable();
  DefineFakeQuantize("fake_channel_wise_quantize_abs_max")
      .Attr("quant_axis", 0)
      .Attr("is_test", false);
  DefineFakeQuantize("fake_channel_wise_quantize_dequantize_abs_max")
      .Attr("quant_axis", 0)
      .Differentiable();

  WithMovingAverage(DefineFakeQuantize("fake_quantize_moving_average_abs_max",
                                       "X InScale InAccum? InState?",
                                       "Out OutScale OutState OutAccum"));
  DefineLike("fake_quantize_dequantize_moving_average_abs_max",
             "fake_quantize_moving_average_abs_max")
      .Differentiable();
  WithMovingAverage(DefineFake("moving_average_abs_max_scale", "X InAccum? InState?",
                               "Out OutScale OutState OutAccum"))
      .View("X", "Out")
      .Differentiable();
  DefineFakeQuantize("fake_quantize_range_abs_max", "X InScale Iter?", "Out OutScale OutScales")
      .Attr("window_size", 10000)
      .Attr("is_test", false)
      .Auxiliary("OutScales")
      .Unwritten("OutScale OutScales", IsTest);

  DefineFake("fake_dequantize_max_abs", "X Scale", "Out")
      .RequiredAttr("max_range", AttrKind::kFloat);
  DefineFake("fake_channel_wise_dequantize_max_abs", "X Scales*", "Out")
      .Attr("quant_bits", std::vector<int64_t>{8})
      .Attr("quant_axis", 0)
      .Attr("x_num_col_dims", 1)
      .Infer(InferChannelDequantize);

  DefineLinear("quantize_linear");
  DefineLinear("dequantize_linear").Unwritten("OutScale OutState OutAccum", [](const OpView&) {
    return true;
  });

  // The gradient of the differentiable ones, as Paddle spells it.
  Define("stright_throuth_estimator_grad")
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Infer(SameType("Out@GRAD", "X@GRAD"))
      .View("Out@GRAD", "X@GRAD");
}

}  // namespace oarlock::elementwise
