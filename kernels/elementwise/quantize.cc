// Quantisation as inference has it. The order of operations is that of the body, since one ulp can
// change a rounded result.
#include "ops/paddle/quantize.h"

#include "kernels/elementwise/builder.h"

namespace oarlock::elementwise {
namespace {

absl::StatusOr<Kernel> PrepareQuantize(KernelSetup& setup) {
  const Quantization steps(setup);
  if (steps.averages || !steps.unsupported.empty() || setup.Has("Scales", 1) ||
      !setup.Out(steps.result))
    return Unsupported("this form goes through the body");
  const Dims& dims = setup.Input("X").dims();
  KernelBuilder kernel(setup, setup.Output(steps.result));
  Place scales = Place(setup.In(steps.scale)).As(steps.scale_dims);
  if (steps.measures) {
    scales = kernel.Temporary(steps.scale_dims);
    kernel.Reduce(scales, Apply("abs", {kernel.In("X")}), Fold::kMax);
    kernel.Over(steps.scale_dims);
    kernel.Out("OutScale", Apply("max", {0, kernel.In(scales)}));
    kernel.Over(dims);
  }
  const Expr scale = kernel.In(scales);
  const double levels = steps.levels;
  Expr x = kernel.In("X");
  if (steps.rounds) {
    const Expr factor = levels * (1 / Where(scale <= 1e-30, scale + 1e-6, scale));
    x = setup.Int("round_type") == 0
            ? Apply("clip", {Apply("round_to_even", {factor * x}), -levels - 1, levels})
            : Apply("round", {factor * Apply("clip", {x, -scale, scale})});
  }
  kernel.Out(steps.result, steps.restores ? x * scale / levels : x);
  return kernel.Finish();
}

absl::StatusOr<Kernel> PreparePackedLookUp(KernelSetup& setup) {
  return Kernel([table = setup.In("W"), ids = setup.In("Ids"), out = setup.Out("Out"),
                 padding = setup.Int("padding_idx")](KernelArgs& args) -> absl::Status {
    const DType index = ids.type.dtype();
    for (int64_t i = 0; out && i < ids.type.size(); ++i) {
      int64_t id = 0;
      ConvertElements(index, args.In(ids) + i * SizeOf(index), DType::kI64, &id, 1);
      const int64_t width = out.type.dim(-1);
      float* values = args.Out<float>(out) + i * width;
      if (id == padding && padding != -1) {
        std::fill_n(values, width, 0);
        continue;
      }
      OARLOCK_REQUIRE(id >= 0 && id < table.type.dim(0), "the id ", id, " is out of range for ",
                      table.type.dim(0), " rows");
      const float* row = args.In<float>(table) + id * table.type.dim(1);
      const auto* bytes = reinterpret_cast<const uint8_t*>(row + 2);
      for (int64_t j = 0; j < width; ++j) values[j] = (row[1] - row[0]) / 256 * bytes[j] + row[0];
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type :
       {"quantize_linear", "dequantize_linear", "fake_quantize_abs_max",
        "fake_quantize_dequantize_abs_max", "fake_quantize_range_abs_max",
        "fake_quantize_moving_average_abs_max", "fake_quantize_dequantize_moving_average_abs_max",
        "fake_channel_wise_quantize_abs_max", "fake_channel_wise_quantize_dequantize_abs_max",
        "fake_dequantize_max_abs", "fake_channel_wise_dequantize_max_abs"}) {
    RegisterForAllDevices(type, PrepareQuantize);
  }
  RegisterKernel(Device::kCpu, "lookup_table_dequant", PreparePackedLookUp);
}

}  // namespace oarlock::elementwise
