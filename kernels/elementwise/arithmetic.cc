// Ops on corresponding elements.
#include <algorithm>

#include "kernels/cpu/elementwise/compile.h"
#include "kernels/cpu/elementwise/loops.h"
#include "kernels/cuda/stages.h"
#include "kernels/elementwise/builder.h"
#include "kernels/elementwise/selected_rows.h"
#include "ops/paddle/elementwise.h"
#include "ops/paddle/formula.h"
#include "support/threads.h"

namespace oarlock::elementwise {
namespace {

void RefuseZeroDivisor(KernelBuilder& kernel, const Place& divisor, Device device) {
  const Place zeros = kernel.Temporary({});
  kernel.Over(divisor.dims);
  kernel.Reduce(zeros, Apply("logical_not", {kernel.In(divisor)}));
  kernel.Then(device == Device::kCuda ? cuda::RefusingZeros(zeros) : RefusingZeros(zeros), device);
}

absl::StatusOr<Kernel> PrepareFormula(const FormulaOp& kind, KernelSetup& setup) {
  const Result out = setup.Out(kind.result);
  if (!out) return KernelBuilder(setup, Type()).Finish();
  OARLOCK_ASSIGN_OR_RETURN(const FormulaCall call, CallOf(kind, setup));
  const Operand first = setup.In(call.arguments[0].slot);
  if (ElementsOf(first.type.dtype()) == kComplexes)
    return Unsupported("formulas are for real numbers");
  KernelBuilder kernel(setup, out.type.dtype() == DType::kBool ? first.type : out.type);
  if (kernel.dtype() == DType::kI64 && (call.formula.ends_with("div") || call.formula == "mod")) {
    RefuseZeroDivisor(kernel, setup.In("Y"), setup.device());
  }
  if (IsSparse(first.type)) {
    kernel.Then([=](KernelArgs& args) {
      args.SetRows(out, *args.rows(first));
      return args.Allocate(out, first.type.dims());
    });
  }
  kernel.Over(out.type.dims());
  std::vector<Expr> arguments;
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
std::pair<Expr, Expr> BinaryGradients(std::string_view formula, Expr x, Expr y, Expr out,
                                      Expr dout) {
  if (formula == "add") return {dout, dout};
  if (formula == "sub") return {dout, -dout};
  if (formula == "mul") return {dout * y, dout * x};
  if (formula == "div") return {dout / y, -dout * out / y};
  if (formula == "max") return {dout * (x > y), dout * (x <= y)};
  if (formula == "min") return {dout * (x < y), dout * (x >= y)};
  // Where the power is 0 it stays so, though the logarithm is infinite.
  const Expr power = Apply("pow", {x, y});
  return {Apply("pow_grad", {dout, x, y}), Where(power, dout * Apply("log", {x}) * power, 0)};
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
  const Expr x = kernel.In("X");
  const Expr dout = kernel.In("Out@GRAD");
  const Expr positive = x > 0;
  kernel.Reduce(Place(setup.Out("Alpha@GRAD")).As(dims), Where(positive, 0, x * dout));
  kernel.Out("X@GRAD", Where(positive, dout, dout * kernel.In(Place(setup.In("Alpha")).As(dims))));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareWhereGradient(KernelSetup& setup) {
  KernelBuilder kernel(setup, "Out@GRAD");
  const Expr condition = kernel.In("Condition");
  const Expr dout = kernel.In("Out@GRAD");
  kernel.Out("X@GRAD", dout * condition);
  kernel.Out("Y@GRAD", dout * (1 - condition));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareSum(KernelSetup& setup) {
  const Result out = setup.Out("Out");
  KernelBuilder kernel(setup, out.type);
  if (!out) return kernel.Finish();
  std::optional<Expr> total;
  std::vector<Operand> sparse;
  int terms = 0;
  for (const Operand& x : setup.Ins("X")) {
    if (!x || x.type.size() == 0) continue;
    if (IsSparse(x.type)) {
      sparse.push_back(x);
      continue;
    }
    // A chain on the device has room for so many addresses.
    if (++terms % 256 == 0 && setup.device() == Device::kCuda) {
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

}  // namespace

OARLOCK_KERNELS {
  for (std::span<const FormulaOp> kinds : {UnaryOps(), BinaryOps()}) {
    for (const FormulaOp& kind : kinds) {
      RegisterForAllDevices(kind.type, std::bind_front(PrepareFormula, std::cref(kind)));
    }
  }
  for (const char* name : {"add", "sub", "mul", "div", "max", "min", "pow"}) {
    const FormulaOp& forward = *FindFormulaOp(absl::StrCat("elementwise_", name));
    RegisterForAllDevices(forward.type + "_grad",
                          std::bind_front(PrepareBinaryGradient, std::cref(forward)));
  }
  RegisterForAllDevices("cast", PrepareCast);
  RegisterForAllDevices("prelu_grad", PreparePreluGradient);
  RegisterForAllDevices("where_grad", PrepareWhereGradient);
  RegisterForAllDevices("sum", PrepareSum);
}

}  // namespace oarlock::elementwise
