#include "kernels/prepare.h"

#include <algorithm>

#include "ir/devices.h"
#include "ir/infer.h"
#include "ir/schema.h"
#include "ir/user_ops.h"
#include "kernels/body_kernel.h"
#include "kernels/lod_rules.h"
#include "kernels/user_kernel.h"
#include "kernels/widened.h"
#include "support/raise.h"

namespace oarlock {
namespace {

class WithResults : public OpFacts {
 public:
  WithResults(const OpFacts& operands, const std::vector<Type>& results)
      : operands_(operands), results_(results) {}

  Type OperandType(const Op& op, int operand) const override {
    return operands_.OperandType(op, operand);
  }
  Type ResultType(const Op&, int result) const override { return results_[result]; }
  const Tensor* Data(const Op& op, int operand) const override {
    return operands_.Data(op, operand);
  }

 private:
  const OpFacts& operands_;
  const std::vector<Type>& results_;
};

// A body speaks of dense tensors only.
bool HasBody(const Op& op, const OpFacts& facts) {
  const auto is_dense = [](Type type) { return !type || type.dense(); };
  return op.schema() && op.schema()->body &&
         std::ranges::all_of(
             op.operands(),
             [&](const Use& use) { return is_dense(facts.OperandType(op, use.index())); }) &&
         std::ranges::all_of(op.results(), [&](const Value& result) {
           return is_dense(facts.ResultType(op, result.index()));
         });
}

// Those to try, in order, until one takes the op.
llvm::SmallVector<const KernelFactory*, 3> FactoriesFor(const Op& op, const OpFacts& facts,
                                                        Device device) {
  static const auto& by_body = *new KernelFactory(PrepareBody);
  static const auto& by_user = *new KernelFactory(PrepareImplementation);
  llvm::SmallVector<const KernelFactory*, 3> factories;
  const auto add = [&](Device owner, std::string_view type) {
    if (const KernelFactory* factory = FindKernel(owner, type)) factories.push_back(factory);
  };
  const bool has_body = HasBody(op, facts);
  if (IsImplemented(op.schema()) &&
      (device == Device::kCpu || (device == Device::kReference && !has_body)))
    return {&by_user};
  add(device, op.type().str());
  if (has_body) add(device, kAnyBody);
  if (device == Device::kCuda) return factories;
  if (has_body) {
    factories.push_back(&by_body);
  } else {
    add(device == Device::kCpu ? Device::kReference : Device::kCpu, op.type().str());
  }
  return factories;
}

}  // namespace

absl::StatusOr<PreparedKernel> Prepare(const Op& op, const OpFacts& facts,
                                       std::function<bool(int)> constant, DeviceContext target) {
  absl::Status status;
  for (const KernelFactory* factory : FactoriesFor(op, facts, target.device)) {
    KernelSetup setup(op, facts, constant, target);
    absl::StatusOr<Kernel> kernel = Catching([&] { return (*factory)(setup); });
    if (kernel.ok())
      return PreparedKernel{WithLodRule(setup, *std::move(kernel)), setup.workspace_bytes(),
                            setup.layouts()};
    status = kernel.status();
    if (!absl::IsUnimplemented(status)) break;
    if (target.device == Device::kCuda || !HasHalfOperand(op, facts)) continue;
    absl::StatusOr<PreparedKernel> widened = PrepareWidened(*factory, op, facts, constant, target);
    if (widened.ok()) return widened;
  }
  return status.ok() ? Unsupported("there is no kernel for ", op.type()) : status;
}

absl::StatusOr<std::vector<Type>> ResultTypesFor(const Op& op, const OpFacts& operands) {
  if (!op.schema() || !op.schema()->infer)
    return Unsupported("there is no shape rule for ", op.type());
  for (const Use& use : op.operands()) {
    const Slot& slot = op.SlotOf(use);
    const bool needed =
        slot.schema ? !slot.schema->may_be_undefined : slot.kind == SlotKind::kAttribute;
    OARLOCK_REQUIRE(!use.get() || !needed || operands.OperandType(op, use.index()), "it reads ",
                    use.get()->name(), ", which was never written");
  }
  std::vector<Type> results;
  Dims contents;
  OARLOCK_RETURN_IF_ERROR(ApplyShapeRule(op, operands, results, contents));
  return results;
}

absl::StatusOr<PreparedKernel> PrepareFor(const Op& op, const OpFacts& operands,
                                          std::function<bool(int)> constant, DeviceContext target) {
  OARLOCK_ASSIGN_OR_RETURN(std::vector<Type> results, ResultTypesFor(op, operands));
  OARLOCK_ASSIGN_OR_RETURN(PreparedKernel prepared, Prepare(op, WithResults(operands, results),
                                                            std::move(constant), target));
  prepared.results = std::move(results);
  return prepared;
}

bool HasKernel(Device device, const Schema& schema) {
  const std::string_view type = schema.type.str();
  if (FindKernel(device, type) || schema.body) return true;
  return device != Device::kCuda &&
         (FindKernel(Device::kCpu, type) || FindKernel(Device::kReference, type) ||
          IsImplemented(&schema));
}

absl::StatusOr<Type> AllocatedType(Type result, const Dims& dims) {
  const Type type = result.WithDims(dims);
  OARLOCK_REQUIRE(ByteSize(type.dtype(), dims), "a result of type ", type,
                  " is past the limits on size");
  OARLOCK_REQUIRE(!result.IsStatic() || result == type, "a result should be ", result, ", but is ",
                  type);
  return type;
}

bool InheritsLod(const Lod& lod, Type result) {
  return result.rank() > 0 && !lod.empty() && !lod.back().empty() &&
         lod.back().back() == result.dim(0);
}

bool TakesUnaligned(const Use& use) {
  return !use.ReadsData() || (HasTrait(use.user(), Trait::kLooksUp) && !IsSetupData(use));
}

}  // namespace oarlock
