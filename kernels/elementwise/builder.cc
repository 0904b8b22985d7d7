#include "kernels/elementwise/builder.h"

#include <algorithm>

#include "kernels/cpu/elementwise/compile.h"
#include "kernels/cuda/generate/compile.h"

namespace oarlock::elementwise {

using enum ChainStep::Kind;

Expr Apply(std::string_view formula, const std::vector<Expr>& arguments) {
  const auto value = std::ranges::find_if(arguments, &Expr::builder);
  OARLOCK_CHECK(value != arguments.end());
  ChainStep step{.kind = kApply, .formula = std::string(formula)};
  for (const Expr& argument : arguments) step.arguments.push_back(value->builder->StepOf(argument));
  return value->builder->Add(std::move(step));
}

Expr operator+(Expr a, Expr b) { return Apply("add", {a, b}); }
Expr operator-(Expr a, Expr b) { return Apply("sub", {a, b}); }
Expr operator*(Expr a, Expr b) { return Apply("mul", {a, b}); }
Expr operator/(Expr a, Expr b) { return Apply("div", {a, b}); }
Expr operator-(Expr x) { return Apply("negate", {x}); }
Expr operator<(Expr a, Expr b) { return Apply("less_than", {a, b}); }
Expr operator<=(Expr a, Expr b) { return Apply("less_equal", {a, b}); }
Expr operator>(Expr a, Expr b) { return Apply("greater_than", {a, b}); }
Expr operator>=(Expr a, Expr b) { return Apply("greater_equal", {a, b}); }
Expr Where(Expr test, Expr x, Expr y) { return Apply("where", {test, x, y}); }

KernelBuilder::KernelBuilder(KernelSetup& setup, Type type)
    : setup_(setup), chain_{DType::kF32, type.dims()} {
  const DType dtype = type.dtype();
  if (dtype == DType::kF64) {
    chain_.dtype = DType::kF64;
  } else if (dtype == DType::kBool || IsInteger(dtype)) {
    chain_.dtype = DType::kI64;
  } else if (type && !IsFloat(dtype)) {
    status_ = Unsupported("element type ", dtype, " is not supported");
  }
}

KernelBuilder::KernelBuilder(KernelSetup& setup, std::string_view input)
    : KernelBuilder(setup, setup.Input(input)) {}

void KernelBuilder::Over(const Dims& dims) {
  if (std::ranges::any_of(chain_.steps, &ChainStep::writes)) ended_.push_back(chain_);
  chain_.dims = dims;
  chain_.steps.clear();
}

void KernelBuilder::CompileChains(bool last) {
  Over(chain_.dims);
  if (!status_.ok() || ended_.empty()) return;
  const auto compile = setup_.device() == Device::kCuda ? cuda::Compile : CompileForCpu;
  absl::StatusOr<Kernel> stage = compile(std::exchange(ended_, {}), last, setup_);
  status_ = stage.status();
  if (stage.ok()) stages_.push_back(*std::move(stage));
}

void KernelBuilder::Then(absl::StatusOr<Kernel> stage, Device device) {
  CompileChains(/*last=*/false);
  if (setup_.device() == Device::kCuda && device != Device::kCuda)
    stage = Unsupported("a part of it runs only on the CPU");
  status_.Update(stage.status());
  if (stage.ok()) stages_.push_back(*std::move(stage));
}

Place KernelBuilder::Temporary(const Dims& dims, DType dtype) {
  const std::optional<int64_t> bytes = ByteSize(dtype, dims);
  if (!bytes) status_.Update(Invalid("the shape ", ToString(dims), " is too large"));
  Place place;
  place.kind = Place::Kind::kWorkspace;
  place.position = setup_.ReserveWorkspace(bytes.value_or(0));
  place.dtype = dtype;
  place.dims = dims;
  place.size = Product(dims);
  return place;
}

Expr KernelBuilder::Add(ChainStep step) {
  chain_.steps.push_back(std::move(step));
  return {this, static_cast<int>(chain_.steps.size()) - 1};
}

int KernelBuilder::StepOf(Expr expr) {
  return (expr.builder ? expr : Constant(expr.constant)).step;
}

Expr KernelBuilder::In(const Place& place) { return Add({.kind = kRead, .place = place}); }

Expr KernelBuilder::Constant(double number) { return Add({.kind = kConstant, .number = number}); }

Expr KernelBuilder::Number(std::string_view attr, std::string_view tensor) {
  const Place place = setup_.In(setup_.Has(tensor) ? tensor : attr);
  return place ? In(place.As({})) : Constant(setup_.Float(attr));
}

void KernelBuilder::Out(const Place& place, Expr expr) {
  if (!place) return;
  Add({.kind = kWrite, .arguments = {StepOf(expr)}, .place = place.As(chain_.dims)});
}

void KernelBuilder::Reduce(const Place& place, Expr expr, Fold fold, double divisor) {
  if (!place || (place.size == Product(chain_.dims) && divisor == 1)) return Out(place, expr);
  Add({.kind = kReduce,
       .arguments = {StepOf(expr)},
       .place = place,
       .number = divisor,
       .fold = fold});
}

absl::StatusOr<Kernel> KernelBuilder::Finish() {
  CompileChains(/*last=*/true);
  OARLOCK_RETURN_IF_ERROR(status_);
  return InOrder(std::move(stages_));
}

void RegisterForAllDevices(std::string_view type, const KernelFactory& factory) {
  for (Device device : {Device::kCpu, Device::kCuda}) RegisterKernel(device, type, factory);
}

}  // namespace oarlock::elementwise
