// Writes a kernel as arithmetic on whole tensors, in one or more chains, for any device:
//
//   KernelBuilder kernel(setup, "X");
//   kernel.Out("Out", kernel.In("X") - Apply("tanh", {kernel.In("Y")}) * 2);
//   return kernel.Finish();
#pragma once

#include <string_view>
#include <vector>

#include "kernels/elementwise/chain.h"

namespace oarlock::elementwise {

class KernelBuilder;

// A number, or a value of the builder's current chain.
struct Expr {
  Expr(double constant) : constant(constant) {}  // NOLINT(google-explicit-constructor)
  Expr(KernelBuilder* builder, int step) : builder(builder), step(step) {}

  KernelBuilder* builder = nullptr;
  int step = -1;
  double constant = 0;
};

// A formula of kernels/formulas. At least one argument must be no plain number.
Expr Apply(std::string_view formula, const std::vector<Expr>& arguments);
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
Expr operator/(Expr a, Expr b);
Expr operator-(Expr x);
// 1 where it holds, and otherwise 0.
Expr operator<(Expr a, Expr b);
Expr operator<=(Expr a, Expr b);
Expr operator>(Expr a, Expr b);
Expr operator>=(Expr a, Expr b);
Expr Where(Expr test, Expr x, Expr y);

// Errors wait for Finish. Writing to an absent result does nothing, and costs nothing.
class KernelBuilder {
 public:
  // Starts a chain that has the element type and shape of `type`, or of an input.
  KernelBuilder(KernelSetup& setup, Type type);
  KernelBuilder(KernelSetup& setup, std::string_view input);

  // What the chains compute in: f32, f64 or i64.
  DType dtype() const { return chain_.dtype; }

  // Starts another chain, which runs after the earlier ones. Their expressions are void.
  void Over(const Dims& dims);
  // Runs code of the caller's own after the chains so far, and starts another of the same shape.
  // The kernel then exists only for the device of that code.
  void Then(absl::StatusOr<Kernel> stage, Device device = Device::kCpu);

  Place Temporary(const Dims& dims) { return Temporary(dims, dtype()); }
  Place Temporary(const Dims& dims, DType dtype);

  Expr In(const Place& place);
  Expr In(std::string_view slot, int index = 0) { return In(setup_.In(slot, index)); }
  Expr Constant(double number);
  // The one element of the input `tensor`, or else the attribute, which may be a VAR.
  Expr Number(std::string_view attr, std::string_view tensor = "");

  void Out(const Place& place, Expr expr);
  void Out(std::string_view slot, Expr expr) { Out(setup_.Out(slot), expr); }
  // Along the axes that `place` lacks, or has with size 1.
  void Reduce(const Place& place, Expr expr, Fold fold = Fold::kSum, double divisor = 1);

  absl::StatusOr<Kernel> Finish();

 private:
  friend Expr Apply(std::string_view formula, const std::vector<Expr>& arguments);

  void CompileChains(bool last);
  Expr Add(ChainStep step);
  int StepOf(Expr expr);

  KernelSetup& setup_;
  Chain chain_;
  std::vector<Chain> ended_;  // Those since the last stage.
  std::vector<Kernel> stages_;
  absl::Status status_;
};

// For a factory all of whose kernels come from a KernelBuilder.
void RegisterForAllDevices(std::string_view type, const KernelFactory& factory);

}  // namespace oarlock::elementwise
