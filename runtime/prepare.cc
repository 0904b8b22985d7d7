#include "runtime/prepare.h"

#include "ir/devices.h"
#include "ir/infer.h"
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

class CellFacts : public OpFacts {
 public:
  CellFacts(const Op& op, std::span<const Cell* const> operands)
      : operands_(operands), data_(operands.size()) {
    for (const Use& use : op.operands()) {
      const Cell& cell = *operands[use.index()];
      if (cell.type.IsStatic() && cell.data && IsSetupData(use))
        data_[use.index()] = ViewOf(cell).Copy();
    }
  }

  Type OperandType(const Op&, int operand) const override { return operands_[operand]->type; }
  Type ResultType(const Op&, int result) const override { return results[result]; }
  const Tensor* Data(const Op&, int operand) const override {
    return data_[operand] ? &data_[operand] : nullptr;
  }

  std::vector<Type> results;

 private:
  std::span<const Cell* const> operands_;
  std::vector<Tensor> data_;
};

}  // namespace

Target TargetOf(const Op& op, cuda::Stream* stream) {
  return OnDevice(op) ? Target{Device::kCuda, stream} : Target();
}

absl::StatusOr<PreparedKernel> Prepare(const Op& op, const OpFacts& facts,
                                       std::function<bool(int)> constant, Target target) {
  const KernelFactory* factory = FindKernel(target.device, op.type().str());
  if (!factory) return Unsupported("there is no kernel for ", op.type());
  KernelSetup setup(op, facts, std::move(constant), target);
  OARLOCK_ASSIGN_OR_RETURN(Kernel kernel, (*factory)(setup));
  return PreparedKernel{std::move(kernel), setup.workspace_bytes()};
}

absl::StatusOr<PreparedKernel> PrepareFor(const Op& op, std::span<const Cell* const> operands,
                                          std::function<bool(int)> constant, Target target) {
  if (!op.schema() || !op.schema()->infer)
    return Unsupported("there is no shape rule for ", op.type());
  for (const Use& use : op.operands()) {
    const Slot& slot = op.SlotOf(use);
    const bool needed =
        slot.schema ? !slot.schema->may_be_undefined : slot.kind == SlotKind::kAttribute;
    OARLOCK_REQUIRE(!use.get() || !needed || operands[use.index()]->defined(), "it reads ",
                    use.get()->name(), ", which was never written");
  }
  CellFacts facts(op, operands);
  std::vector<Type> results;
  Dims contents;
  OARLOCK_RETURN_IF_ERROR(ApplyShapeRule(op, facts, results, contents));
  facts.results = results;
  OARLOCK_ASSIGN_OR_RETURN(PreparedKernel prepared,
                           Prepare(op, facts, std::move(constant), target));
  prepared.results = std::move(results);
  return prepared;
}

bool TakesUnaligned(const Use& use) {
  return !use.ReadsData() || (HasTrait(use.user(), "looks-up") && !IsSetupData(use));
}

absl::StatusOr<Type> AllocatedType(Type result, const Dims& dims) {
  const Type type = result.WithDims(dims);
  OARLOCK_REQUIRE(ByteSize(type.dtype(), dims), "a result of type ", type,
                  " is past the limits on size");
  OARLOCK_REQUIRE(!result.IsStatic() || result == type, "a result should be ", result, ", but is ",
                  type);
  return type;
}

std::shared_ptr<const Lod> InheritedLod(std::span<const Cell* const> operands, Type result) {
  if (result.rank() == 0) return nullptr;
  for (const Cell* operand : operands) {
    const Lod* lod = operand->lod.get();
    if (lod && !lod->empty() && !lod->back().empty() && lod->back().back() == result.dim(0))
      return operand->lod;
  }
  return nullptr;
}

}  // namespace oarlock
