#include "runtime/prepare.h"

#include "ir/devices.h"
#include "kernels/backend.h"
#include "kernels/weight_cache.h"

namespace oarlock {
namespace {

class CellFacts : public OpFacts {
 public:
  CellFacts(const Op& op, std::span<const Cell* const> operands) : operands_(operands) {
    for (const Use& use : op.operands()) {
      const Cell& cell = *operands[use.index()];
      if (!cell.type.IsStatic() || !cell.data || !IsSetupData(use)) continue;
      data_.resize(operands.size());
      data_[use.index()] = ViewOf(cell).Copy();
    }
  }

  Type OperandType(const Op&, int operand) const override { return operands_[operand]->type; }
  const Tensor* Data(const Op&, int operand) const override {
    return !data_.empty() && data_[operand] ? &data_[operand] : nullptr;
  }

 private:
  std::span<const Cell* const> operands_;
  std::vector<Tensor> data_;
};

}  // namespace

DeviceContext TargetOf(const Op& op, DeviceContext target) {
  return !BackendOf(target.device).has_own_memory() || OnDevice(op)
             ? target
             : DeviceContext{.weights = target.weights};
}

absl::StatusOr<std::vector<Type>> ResultTypesFor(const Op& op,
                                                 std::span<const Cell* const> operands) {
  return ResultTypesFor(op, CellFacts(op, operands));
}

absl::StatusOr<PreparedKernel> PrepareFor(const Op& op, std::span<const Cell* const> operands,
                                          std::function<bool(int)> constant, DeviceContext target) {
  return PrepareFor(op, CellFacts(op, operands), std::move(constant), target);
}

Tensor AlignedOnce(const Tensor& weight, WeightCache& cache) {
  if (reinterpret_cast<uintptr_t>(weight.data()) % SizeOf(weight.dtype()) == 0) return weight;
  std::shared_ptr<std::byte>& copy =
      cache.At(absl::StrCat("aligned ", weight.byte_size()), weight.data());
  if (!copy) copy = std::const_pointer_cast<std::byte>(weight.Copy().shared_data());
  return Over(weight, copy);
}

std::shared_ptr<const Lod> InheritedLod(std::span<const Cell* const> operands, Type result) {
  for (const Cell* operand : operands) {
    if (operand->lod && InheritsLod(*operand->lod, result)) return operand->lod;
  }
  return nullptr;
}

}  // namespace oarlock
