// Reductions and norms. The GPU takes their bodies instead, which fuse with what is around them.
#include "ops/paddle/reduce.h"

#include <cmath>

#include "ir/schema.h"
#include "kernels/elementwise/builder.h"

namespace oarlock::elementwise {
namespace {

// An op that reduces X to Out, or its gradient. The first chain is over X.
struct Reducer {
  Place Kept(const Place& place) const { return place.As(shape.kept); }
  Expr x() { return kernel.In("X"); }
  Expr out() { return kernel.In(Kept(setup.In("Out"))); }
  Expr dout() { return kernel.In(Kept(setup.In("Out@GRAD"))); }

  void Give(Expr term, Fold fold = Fold::kSum, double divisor = 1) {
    kernel.Reduce(Kept(setup.Out("Out")), term, fold, divisor);
  }
  void GiveGradient(Expr term) { kernel.Out("X@GRAD", term); }

  // Ends this chain with a reduction, and starts one over `next` that reads it.
  Expr Through(Expr term, const Dims& next, Fold fold = Fold::kSum, double divisor = 1) {
    const Place total = kernel.Temporary(shape.kept);
    kernel.Reduce(total, term, fold, divisor);
    kernel.Over(next);
    return kernel.In(total);
  }

  KernelSetup& setup;
  KernelBuilder& kernel;
  Reduction shape;
  Dims dims;
};

void Register(std::string_view type, void (*build)(Reducer&)) {
  RegisterKernel(Device::kCpu, type, [build](KernelSetup& setup) -> absl::StatusOr<Kernel> {
    const Type x = setup.Input(setup.Has("X") ? "X" : "x");
    if (ElementsOf(x.dtype()) == kComplexes) return Unsupported("chains are for real numbers");
    OARLOCK_ASSIGN_OR_RETURN(const Reduction shape, ReductionOf(setup));
    if (shape.count == 0 && !IsFloat(x.dtype()))
      return Unsupported("a chain starts from the neutral number of a wider type");
    // A sum converts its operand first.
    const bool converts = setup.type() == "reduce_sum" && setup.HasOutput("Out");
    KernelBuilder kernel(setup, converts ? x.WithDType(setup.Output("Out").dtype()) : x);
    Reducer reducer{setup, kernel, shape, x.dims()};
    build(reducer);
    return kernel.Finish();
  });
}

Expr Square(Expr x) { return Apply("square", {x}); }
Expr Abs(Expr x) { return Apply("abs", {x}); }
Expr Same(Expr x, Expr y) { return Apply("equal", {x, y}); }
double CountOf(const Reducer& op) { return static_cast<double>(op.shape.count); }

void PNorm(Reducer& op) {
  const double order = op.setup.Float("porder");
  if (order == 0) return op.Give(1 - Same(op.x(), 0));
  if (std::isinf(order)) return op.Give(Abs(op.x()), order > 0 ? Fold::kMax : Fold::kMin);
  const Expr sum =
      op.Through(order == 2 ? Square(op.x()) : Apply("pow", {Abs(op.x()), order}), op.shape.kept);
  op.kernel.Out("Out", Apply("pow", {sum, 1 / order}));
}

void Variance(Reducer& op) {
  double correction = op.setup.Float("correction");
  if (correction == 1 && !op.setup.Bool("unbiased")) correction = 0;
  const Expr mean = op.Through(op.kernel.In("x"), op.dims, Fold::kSum, CountOf(op));
  op.kernel.Reduce(op.Kept(op.setup.Out("out")), Square(op.kernel.In("x") - mean), Fold::kSum,
                   std::max(CountOf(op) - correction, 0.0));
}

absl::StatusOr<Kernel> PrepareJointNorms(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  for (const auto& [x, out] : llvm::zip(setup.Ins("X"), setup.Outs("Out"))) {
    if (x.type.dtype() != setup.Input("X").dtype()) return Unsupported("the types of X differ");
    kernel.Over(x.type.dims());
    kernel.Reduce(Place(out).As({}), Square(kernel.In(x)));
  }
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterForAllDevices("joint_squared_l2_norm", PrepareJointNorms);
  Register("reduce_sum", [](Reducer& op) { op.Give(op.x()); });
  Register("reduce_sum_grad", [](Reducer& op) { op.GiveGradient(op.dout()); });
  for (const std::string type : {"reduce_mean", "mean"}) {
    Register(type, [](Reducer& op) { op.Give(op.x(), Fold::kSum, CountOf(op)); });
    Register(type + "_grad", [](Reducer& op) { op.GiveGradient(op.dout() / CountOf(op)); });
  }
  Register("reduce_prod", [](Reducer& op) { op.Give(op.x(), Fold::kProduct); });

  for (const char* type : {"reduce_max", "reduce_amax"}) {
    Register(type, [](Reducer& op) { op.Give(op.x(), Fold::kMax); });
  }
  for (const char* type : {"reduce_min", "reduce_amin"}) {
    Register(type, [](Reducer& op) { op.Give(op.x(), Fold::kMin); });
  }
  for (const char* type : {"reduce_max_grad", "reduce_min_grad"}) {
    Register(type,
             [](Reducer& op) { op.GiveGradient(Where(Same(op.x(), op.out()), op.dout(), 0)); });
  }

  // A number becomes true if it is not 0.
  Register("reduce_all", [](Reducer& op) { op.Give(1 - Same(op.x(), 0), Fold::kMin); });
  Register("reduce_any", [](Reducer& op) { op.Give(1 - Same(op.x(), 0)); });

  Register("squared_l2_norm", [](Reducer& op) { op.Give(Square(op.x())); });
  Register("p_norm", PNorm);
  Register("var", Variance);
}

}  // namespace oarlock::elementwise
