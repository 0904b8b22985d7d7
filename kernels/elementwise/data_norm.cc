// data_norm: normalises columns by running sums. With `slot_dim`, the columns come in slots whose
// first is a count of impressions, and a slot without any is left out.
#include "kernels/cpu/elementwise/loops.h"
#include "kernels/elementwise/builder.h"

namespace oarlock::elementwise {
namespace {

// X as rows, slots and the columns of a slot.
class Slots {
 public:
  // Leaves the kernel in a chain over X.
  Slots(KernelSetup& setup, KernelBuilder& kernel) : kernel_(kernel) {
    const Place x = setup.In("X");
    const int64_t width = setup.Int("slot_dim");
    dims = width > 0 ? Dims{x.dims[0], x.dims[1] / width, width} : Dims{x.dims[0], 1, x.dims[1]};
    if (width > 0) {
      firsts_ = kernel.Temporary({dims[0], dims[1], 1});
      kernel.Then([x, width, firsts = firsts_](KernelArgs& args) {
        for (int64_t i = 0; i < firsts.size; ++i) {
          Convert(x.dtype, x.Address(args) + i * width * SizeOf(x.dtype), firsts.dtype,
                  firsts.Address(args) + i * SizeOf(firsts.dtype), 1);
        }
        return absl::OkStatus();
      });
    }
    kernel.Over(dims);
  }

  Dims columns() const { return {dims[1], dims[2]}; }
  Term Column(const Place& place) const { return kernel_.In(place.As(columns())); }
  Term IfShown(Term term) const {
    return firsts_ ? Where(Apply("abs", {kernel_.In(firsts_)}) < 1e-7, 0, term) : term;
  }

  Dims dims;

 private:
  KernelBuilder& kernel_;
  Place firsts_;
};

absl::StatusOr<Kernel> PrepareDataNorm(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  const Slots slots(setup, kernel);
  const auto mean = [&] {
    return slots.Column(setup.In("BatchSum")) / slots.Column(setup.In("BatchSize"));
  };
  const auto scale = [&] {
    return Apply("sqrt",
                 {slots.Column(setup.In("BatchSize")) / slots.Column(setup.In("BatchSquareSum"))});
  };
  Term y = (kernel.In("X") - mean()) * scale();
  if (setup.Bool("enable_scale_and_shift"))
    y = y * slots.Column(setup.In("scale_w")) + slots.Column(setup.In("bias"));
  kernel.Out("Y", slots.IfShown(y));
  kernel.Over(slots.columns());
  kernel.Out("Means", mean());
  kernel.Out("Scales", scale());
  return kernel.Finish();
}

// The "gradients" of the statistics are this batch's own: sums, or with slots, means.
absl::StatusOr<Kernel> PrepareDataNormGradient(KernelSetup& setup) {
  const bool affine = setup.Bool("enable_scale_and_shift");
  const bool slotted = setup.Int("slot_dim") > 0;
  if (affine && slotted)
    return Unsupported("enable_scale_and_shift with slot_dim is not supported");
  KernelBuilder kernel(setup, "X");
  const Slots slots(setup, kernel);
  const Term x = kernel.In("X");
  const Term dy = kernel.In("Y@GRAD");
  const Term centred = x - slots.Column(setup.In("Means"));
  const Term slope = slots.IfShown(dy * slots.Column(setup.In("Scales")));
  kernel.Out("X@GRAD", affine ? slope * slots.Column(setup.In("scale_w")) : slope);
  kernel.Reduce(Place(setup.Out("bias@GRAD")).As(slots.columns()), dy);
  kernel.Reduce(Place(setup.Out("scale_w@GRAD")).As(slots.columns()), slope * centred);

  const Place counts = kernel.Temporary(slots.columns());
  const Place sums = kernel.Temporary(slots.columns());
  const Place squares = kernel.Temporary(slots.columns());
  kernel.Reduce(counts, slots.IfShown(1));
  kernel.Reduce(sums, slots.IfShown(x));
  kernel.Reduce(squares, slots.IfShown(centred * centred));
  kernel.Over(slots.columns());
  const Term count = kernel.In(counts);
  const Term divisor = slotted ? Apply("max", {count, 1}) : 1;
  kernel.Out("BatchSize@GRAD", count / divisor);
  kernel.Out("BatchSum@GRAD", kernel.In(sums) / divisor);
  kernel.Out("BatchSquareSum@GRAD", kernel.In(squares) / divisor + count * setup.Float("epsilon"));
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, "data_norm", PrepareDataNorm);
  RegisterKernel(Device::kCpu, "data_norm_grad", PrepareDataNormGradient);
}

}  // namespace oarlock::elementwise
