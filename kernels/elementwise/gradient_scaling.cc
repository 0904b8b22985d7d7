// Ops that scale gradients before an optimizer sees them.
#include "kernels/elementwise/builder.h"

namespace oarlock::elementwise {
namespace {

absl::StatusOr<Kernel> PrepareClipByNorm(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  const Place squares = kernel.Temporary({});
  kernel.Reduce(squares, Apply("square", {kernel.In("X")}));
  kernel.Over(setup.Input("X").dims());
  const Term norm = Apply("sqrt", {kernel.In(squares)});
  const double limit = setup.Float("max_norm");
  kernel.Out("Out", kernel.In("X") * Where(norm <= limit, 1, limit / norm));
  return kernel.Finish();
}

// From the first tensor that is not finite, Paddle multiplies by 0.
absl::StatusOr<Kernel> PrepareUnscale(KernelSetup& setup) {
  KernelBuilder kernel(setup, "Scale");
  const Place found = kernel.Temporary({});
  kernel.Out(found, 0);
  for (int i = 0; i < setup.InputCount("X"); ++i) {
    const Place x = setup.In("X", i);
    kernel.Over(x.dims);
    kernel.Reduce(found, 1 - Apply("isfinite_v2", {kernel.In(x)}) + kernel.In(found), Fold::kMax);
    kernel.Over(x.dims);
    kernel.Out(setup.Out("Out", i),
               kernel.In(x) * Where(kernel.In(found) > 0, 0, 1 / kernel.In("Scale")));
  }
  kernel.Over({});
  kernel.Out("FoundInfinite", kernel.In(found) > 0);
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareLossScaling(KernelSetup& setup) {
  KernelBuilder kernel(setup, "PrevLossScaling");
  const Term found = kernel.In("FoundInfinite");
  const Term scale = kernel.In("PrevLossScaling");
  const Term good = Where(found, 0, kernel.In("InGoodSteps") + 1);
  const Term bad = Where(found, kernel.In("InBadSteps") + 1, 0);
  const Term grows = (1 - found) * Apply("equal", {good, setup.Float("incr_every_n_steps")});
  const Term shrinks = found * Apply("equal", {bad, setup.Float("decr_every_n_nan_or_inf")});
  const Term larger = scale * setup.Float("incr_ratio");
  const Term smaller = Apply("max", {1, scale * setup.Float("decr_ratio")});
  const Term next =
      Where(shrinks, smaller, Where(grows * Apply("isfinite_v2", {larger}), larger, scale));
  const Term stop = kernel.Number("stop_update", "StopUpdate");
  kernel.Out("LossScaling", Where(stop, scale, next));
  kernel.Out("OutGoodSteps", Where(stop, kernel.In("InGoodSteps"), Where(grows, 0, good)));
  kernel.Out("OutBadSteps", Where(stop, kernel.In("InBadSteps"), Where(shrinks, 0, bad)));
  for (int i = 0; i < setup.InputCount("X"); ++i) {
    kernel.Over(setup.Input("X", i).dims());
    kernel.Out(setup.Out("Out", i), Where(kernel.In("FoundInfinite"), 0, kernel.In("X", i)));
  }
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterForAllDevices("clip_by_norm", PrepareClipByNorm);
  RegisterForAllDevices("check_finite_and_unscale", PrepareUnscale);
  RegisterForAllDevices("update_loss_scaling", PrepareLossScaling);
}

}  // namespace oarlock::elementwise
