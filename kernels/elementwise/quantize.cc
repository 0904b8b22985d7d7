// Quantisation. The order of operations is Paddle's, since one ulp can change a rounded result.
#include "ops/paddle/quantize.h"

#include "kernels/elementwise/builder.h"

namespace oarlock::elementwise {
namespace {

double LevelsOf(int64_t bits) { return static_cast<double>((1 << (bits - 1)) - 1); }

Term Quantize(const OpView& op, Term x, Term scale) {
  const double levels = LevelsOf(op.Int("bit_length"));
  const Term factor = levels * (1 / Where(scale <= 1e-30, scale + 1e-6, scale));
  if (op.Int("round_type") == 0) {
    return Apply("clip", {Apply("round_to_even", {factor * x}), -levels - 1, levels});
  }
  return Apply("round", {factor * Apply("clip", {x, -scale, scale})});
}

// Measures X, updates the op's statistics, and returns the scale. Ends in a chain over X.
Place MeasureScale(KernelSetup& setup, KernelBuilder& kernel, const Dims& dims) {
  const Place scale = kernel.Temporary(dims);
  kernel.Reduce(scale, Apply("abs", {kernel.In("X")}), Fold::kMax);
  kernel.Over(dims);
  Term value = Apply("max", {0, kernel.In(scale)});
  if (setup.Find("moving_rate") && scale.size == 1) {
    const double rate = setup.Float("moving_rate");
    const Term state = kernel.In("InState") * rate + 1;
    const Term accumulated = kernel.In("InAccum") * rate + value;
    kernel.Out("OutState", state);
    kernel.Out("OutAccum", accumulated);
    value = accumulated / state;
  }
  kernel.Out(scale, value);
  kernel.Out("OutScale", value);
  kernel.Over(setup.Input("X").dims());
  return scale;
}

absl::StatusOr<Kernel> PrepareQuantize(KernelSetup& setup) {
  const bool test = setup.Bool("is_test");
  const Place given = setup.In(setup.Has("Scale") ? "Scale" : "InScale");
  if (setup.type() == "fake_quantize_range_abs_max" && !test)
    return Unsupported("is_test must be true");
  const bool observes =
      setup.type() == "moving_average_abs_max_scale" || setup.Bool("only_observer");
  if (test && !given && !observes) return Unsupported("is_test must be false");
  OARLOCK_ASSIGN_OR_RETURN(const Dims dims, ScaleDims(setup));
  KernelBuilder kernel(setup, "X");
  const Term scale = kernel.In(test ? given.As(dims) : MeasureScale(setup, kernel, dims));
  Term out = kernel.In("X");
  if (!observes) out = Quantize(setup, out, scale);
  if (setup.type().find("dequantize") != std::string_view::npos)
    out = out * scale / LevelsOf(setup.Int("bit_length"));
  kernel.Out(setup.HasOutput("Y") ? "Y" : "Out", out);
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareDequantize(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Dims dims, ScaleDims(setup));
  const Result out = setup.Out(setup.HasOutput("Y") ? "Y" : "Out");
  KernelBuilder kernel(setup, out.type);
  Term scale = kernel.In(Place(setup.In(setup.Has("Scale") ? "Scale" : "Scales")).As(dims));
  double range = setup.Float("max_range");
  if (setup.Find("bit_length")) range = LevelsOf(setup.Int("bit_length"));
  if (setup.Has("Scales")) range = LevelsOf(setup.Ints("quant_bits")[0]);
  if (setup.Has("Scales", 1)) {
    scale = scale * kernel.In(Place(setup.In("Scales", 1)).As({}));
    range *= LevelsOf(setup.Ints("quant_bits")[1]);
  }
  kernel.Out(out, setup.Bool("only_observer") ? kernel.In("X") : kernel.In("X") * scale / range);
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareStraightThrough(KernelSetup& setup) {
  KernelBuilder kernel(setup, "Out@GRAD");
  kernel.Out("X@GRAD", kernel.In("Out@GRAD"));
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type :
       {"quantize_linear", "fake_quantize_abs_max", "fake_quantize_dequantize_abs_max",
        "fake_quantize_range_abs_max", "fake_quantize_moving_average_abs_max",
        "fake_quantize_dequantize_moving_average_abs_max", "fake_channel_wise_quantize_abs_max",
        "fake_channel_wise_quantize_dequantize_abs_max", "moving_average_abs_max_scale"}) {
    RegisterForAllDevices(type, PrepareQuantize);
  }
  for (const char* type :
       {"dequantize_linear", "fake_dequantize_max_abs", "fake_channel_wise_dequantize_max_abs"}) {
    RegisterForAllDevices(type, PrepareDequantize);
  }
  RegisterForAllDevices("stright_throuth_estimator_grad", PrepareStraightThrough);
}

}  // namespace oarlock::elementwise
