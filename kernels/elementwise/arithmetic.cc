// Ops on corresponding elements.
#include <algorithm>

#include "absl/strings/numbers.h"
#include "kernels/cpu/elementwise/loops.h"
#include "kernels/cpu/threads.h"
#include "kernels/elementwise/builder.h"
#include "kernels/elementwise/complex.h"
#include "kernels/elementwise/selected_rows.h"
#include "ops/paddle/elementwise.h"
#include "ops/paddle/formula.h"

namespace oarlock::elementwise {
namespace {

void RefuseZeroDivisor(KernelBuilder& kernel, const Place& divisor) {
  const Place zeros = kernel.Temporary({});
  kernel.Over(divisor.dims);
  kernel.Reduce(zeros, Apply("logical_not", {kernel.In(divisor)}));
  kernel.Then([=](KernelArgs& args) {
    return *zeros.Data<int64_t>(args) == 0 ? absl::OkStatus() : Invalid("integer division by zero");
  });
}

absl::StatusOr<Kernel> PrepareFormula(const FormulaOp& kind, KernelSetup& setup) {
  const Result out = setup.Out(kind.result);
  if (!out) return KernelBuilder(setup, Type()).Finish();
  OARLOCK_ASSIGN_OR_RETURN(const FormulaCall call, CallOf(kind, setup));
  const Operand first = setup.In(call.arguments[0].slot);
  if (IsComplex(first.type.dtype())) return PrepareComplex(call, setup);
  KernelBuilder kernel(setup, out.type.dtype() == DType::kBool ? first.type : out.type);
  if (kernel.dtype() == DType::kI64 && (call.formula.ends_with("div") || call.formula == "mod")) {
    RefuseZeroDivisor(kernel, setup.In("Y"));
  }
  if (IsSparse(first.type)) {
    kernel.Then([=](KernelArgs& args) {
      args.SetRows(out, *args.rows(first));
      return args.Allocate(out, first.type.dims());
    });
  }
  kernel.Over(out.type.dims());
  std::vector<Term> arguments;
  for (const FormulaArgument& argument : call.arguments) {
    arguments.push_back(argument.slot.empty()
                            ? kernel.Constant(argument.constant)
                            : kernel.In(Place(setup.In(argument.slot)).As(argument.dims)));
  }
  kernel.Out(out, Apply(call.formula, arguments));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareCast(KernelSetup& setup) {
  const Operand x = setup.In("X");
  const Result out = setup.Out("Out");
  if (setup.device() == Device::kCuda) {
    KernelBuilder kernel(setup, x.type);
    kernel.Out(out, kernel.In(x));
    return kernel.Finish();
  }
  const DType from = x.type.dtype();
  const DType to = out ? out.type.dtype() : from;
  if (from != to && !ConvertElements(from, nullptr, to, nullptr, 0)) {
    return Unsupported("a cast from ", from, " to ", to, " is not supported");
  }
  return Kernel([=](KernelArgs& args) {
    ParallelFor(out.type.size(), 32 << 10, [&](int64_t begin, int64_t end, int) {
      Convert(from, args.In(x) + begin * SizeOf(from), to, args.Out(out) + begin * SizeOf(to),
              end - begin);
    });
    return absl::OkStatus();
  });
}

// The gradients for X and Y, before they are summed to their shapes.
std::pair<Term, Term> BinaryGradients(std::string_view formula, Term x, Term y, Term out,
                                      Term dout) {
  if (formula == "add") return {dout, dout};
  if (formula == "sub") return {dout, -dout};
  if (formula == "mul") return {dout * y, dout * x};
  if (formula == "div") return {dout / y, -dout * out / y};
  if (formula == "max") return {dout * (x > y), dout * (x <= y)};
  if (formula == "min") return {dout * (x < y), dout * (x >= y)};
  if (formula == "heaviside") return {0, dout * Apply("equal", {x, 0})};
  if (formula == "pow") {
    // Where the power is 0 it stays so, though the logarithm is infinite.
    const Term power = Apply("pow", {x, y});
    return {Apply("pow_grad", {dout, x, y}), Where(power, dout * Apply("log", {x}) * power, 0)};
  }
  const Term takes_x =
      Apply("logical_or", {formula == "fmax" ? x >= y : x <= y, Apply("isnan_v2", {y})});
  return {dout * takes_x, dout * (1 - takes_x)};
}

absl::StatusOr<Kernel> PrepareBinaryGradient(const FormulaOp& forward, KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Operands dims, AlignOperands(setup));
  KernelBuilder kernel(setup, setup.Input("Out@GRAD").WithDims(dims.result));
  const auto [dx, dy] = BinaryGradients(forward.formula, kernel.In(Place(setup.In("X")).As(dims.x)),
                                        kernel.In(Place(setup.In("Y")).As(dims.y)),
                                        kernel.In("Out"), kernel.In("Out@GRAD"));
  kernel.Reduce(Place(setup.Out("Y@GRAD")).As(dims.y), dy);
  kernel.Reduce(Place(setup.Out("X@GRAD")).As(dims.x), dx);
  return kernel.Finish();
}

absl::StatusOr<Kernel> PreparePreluGradient(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Dims dims, AlphaDims(setup));
  KernelBuilder kernel(setup, "X");
  const Term x = kernel.In("X");
  const Term dout = kernel.In("Out@GRAD");
  const Term positive = x > 0;
  kernel.Reduce(Place(setup.Out("Alpha@GRAD")).As(dims), Where(positive, 0, x * dout));
  kernel.Out("X@GRAD", Where(positive, dout, dout * kernel.In(Place(setup.In("Alpha")).As(dims))));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareWhereGradient(KernelSetup& setup) {
  KernelBuilder kernel(setup, "Out@GRAD");
  const Term condition = kernel.In("Condition");
  const Term dout = kernel.In("Out@GRAD");
  kernel.Out("X@GRAD", dout * condition);
  kernel.Out("Y@GRAD", dout * (1 - condition));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareAtan2Gradient(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X1");
  const Term y = kernel.In("X1");
  const Term x = kernel.In("X2");
  const Term share = kernel.In("Out@GRAD") / (x * x + y * y);
  kernel.Out("X1@GRAD", share * x);
  kernel.Out("X2@GRAD", -share * y);
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareLerp(KernelSetup& setup) {
  KernelBuilder kernel(setup, setup.Output("Out"));
  const Term x = kernel.In("X");
  kernel.Out("Out", x + kernel.In("Weight") * (kernel.In("Y") - x));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareLerpGradient(KernelSetup& setup) {
  KernelBuilder kernel(setup, "Out@GRAD");
  const Term weight = kernel.In("Weight");
  const Term dout = kernel.In("Out@GRAD");
  kernel.Reduce(setup.Out("X@GRAD"), (1 - weight) * dout);
  kernel.Reduce(setup.Out("Y@GRAD"), weight * dout);
  return kernel.Finish();
}

absl::StatusOr<Term> Tolerance(KernelBuilder& kernel, const KernelSetup& setup,
                               std::string_view attr, std::string_view tensor) {
  if (setup.Has(tensor)) return kernel.Number(attr, tensor);
  double value = 0;
  OARLOCK_REQUIRE(absl::SimpleAtod(setup.String(attr), &value), attr, " is '", setup.String(attr),
                  "', not a number");
  return Term(value);
}

absl::StatusOr<Kernel> PrepareClose(KernelSetup& setup) {
  KernelBuilder kernel(setup, setup.Input("Input").WithDType(DType::kF64));
  OARLOCK_ASSIGN_OR_RETURN(const Term relative, Tolerance(kernel, setup, "rtol", "Rtol"));
  OARLOCK_ASSIGN_OR_RETURN(const Term absolute, Tolerance(kernel, setup, "atol", "Atol"));
  const Term x = kernel.In("Input");
  const Term y = kernel.In("Other");
  const Term near = Apply("abs", {x - y}) <= absolute + relative * Apply("abs", {y});
  const Term both_nan =
      Apply("isnan_v2", {x}) * Apply("isnan_v2", {y}) * (setup.Bool("equal_nan") ? 1 : 0);
  kernel.Reduce(setup.Out("Out"), near + Apply("equal", {x, y}) + both_nan, Fold::kMin);
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareEqualAll(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  if (setup.Input("X") == setup.Input("Y")) {
    kernel.Reduce(setup.Out("Out"), Apply("equal", {kernel.In("X"), kernel.In("Y")}), Fold::kMin);
  } else {
    kernel.Over({});
    kernel.Out("Out", 0);
  }
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareSum(KernelSetup& setup) {
  const Result out = setup.Out("Out");
  KernelBuilder kernel(setup, out.type);
  if (!out) return kernel.Finish();
  std::optional<Term> total;
  std::vector<Operand> sparse;
  int terms = 0;
  for (const Operand& x : setup.Ins("X")) {
    if (!x || x.type.size() == 0) continue;
    if (IsSparse(x.type)) {
      sparse.push_back(x);
      continue;
    }
    // A chain on the device has room for a few tensors only.
    if (++terms % 12 == 0 && setup.device() == Device::kCuda) {
      kernel.Out(out, *total);
      kernel.Over(out.type.dims());
      total = kernel.In(out);
    }
    total = total ? *total + kernel.In(x) : kernel.In(x);
  }
  if (IsSparse(out.type)) return SumOfRows(sparse, out);
  kernel.Out(out, total.value_or(0));
  for (const Operand& x : sparse) {
    OARLOCK_ASSIGN_OR_RETURN(Kernel add, AddRows(x, out));
    kernel.Then(std::move(add));
  }
  return kernel.Finish();
}

Term ApplyFunctor(const OpView& op, const Functors& functors, Term x) {
  if (functors.unary == "scale") return x * op.Float("scale");
  return Apply(functors.unary == "gelu" ? "gelu_tanh" : functors.unary, {x});
}

absl::StatusOr<Kernel> PrepareFused(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Functors functors, FunctorsOf(setup));
  OARLOCK_ASSIGN_OR_RETURN(const Operands dims, AlignOperands(setup));
  KernelBuilder kernel(setup, "Y");
  // This goes first, since Out may take the place of Y.
  if (!functors.unary_last)
    kernel.Out("IntermediateOut", ApplyFunctor(setup, functors, kernel.In("Y")));
  kernel.Over(dims.result);
  const Term x = kernel.In(Place(setup.In("X")).As(dims.x));
  const Term y = kernel.In(Place(setup.In("Y")).As(dims.y));
  if (functors.unary_last) {
    const Term combined = Apply(functors.binary, {x, y});
    kernel.Out("IntermediateOut", combined);
    kernel.Out("Out", ApplyFunctor(setup, functors, combined));
  } else {
    kernel.Out("Out", Apply(functors.binary, {x, ApplyFunctor(setup, functors, y)}));
  }
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareFusedGradient(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Functors functors, FunctorsOf(setup));
  OARLOCK_ASSIGN_OR_RETURN(const Operands dims, AlignOperands(setup));
  // These can be told from the activation's result.
  constexpr std::string_view kKnown[] = {"relu", "scale", "sigmoid", "tanh"};
  if (functors.binary != "add" || std::ranges::count(kKnown, functors.unary) == 0) {
    return Unsupported("the functors ", functors.unary, " and ", functors.binary,
                       " are not supported");
  }
  KernelBuilder kernel(setup, "Out@GRAD");
  const Term dout = kernel.In("Out@GRAD");
  const Term activated =
      functors.unary_last
          ? kernel.In("Out")
          : ApplyFunctor(setup, functors, kernel.In(Place(setup.In("Y")).As(dims.y)));
  const Term through = functors.unary == "scale"
                           ? dout * setup.Float("scale")
                           : Apply(functors.unary + "_grad", {dout, activated});
  const Place middle = setup.Out("IntermediateOut@GRAD");
  kernel.Reduce(functors.unary_last ? middle : middle.As(dims.y),
                functors.unary_last ? through : dout);
  kernel.Reduce(Place(setup.Out("Y@GRAD")).As(dims.y), through);
  kernel.Reduce(Place(setup.Out("X@GRAD")).As(dims.x), functors.unary_last ? through : dout);
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  for (std::span<const FormulaOp> kinds : {UnaryOps(), BinaryOps()}) {
    for (const FormulaOp& kind : kinds) {
      RegisterForAllDevices(kind.type, std::bind_front(PrepareFormula, std::cref(kind)));
    }
  }
  for (const char* name :
       {"add", "sub", "mul", "div", "max", "min", "pow", "fmax", "fmin", "heaviside"}) {
    const FormulaOp& forward = *FindFormulaOp(absl::StrCat("elementwise_", name));
    RegisterForAllDevices(forward.type + "_grad",
                          std::bind_front(PrepareBinaryGradient, std::cref(forward)));
  }
  RegisterForAllDevices("cast", PrepareCast);
  RegisterForAllDevices("prelu_grad", PreparePreluGradient);
  RegisterForAllDevices("where_grad", PrepareWhereGradient);
  RegisterForAllDevices("atan2_grad", PrepareAtan2Gradient);
  RegisterForAllDevices("lerp", PrepareLerp);
  RegisterForAllDevices("lerp_grad", PrepareLerpGradient);
  RegisterKernel(Device::kCpu, "isclose", PrepareClose);
  RegisterKernel(Device::kCpu, "allclose", PrepareClose);
  RegisterForAllDevices("equal_all", PrepareEqualAll);
  RegisterForAllDevices("sum", PrepareSum);
  RegisterForAllDevices("fused_elemwise_activation", PrepareFused);
  RegisterForAllDevices("fused_elemwise_add_activation", PrepareFused);
  RegisterForAllDevices("fused_elemwise_add_activation_grad", PrepareFusedGradient);
}

}  // namespace oarlock::elementwise
