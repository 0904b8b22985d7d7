#include "kernels/evaluate.h"

#include <algorithm>

#include "ir/devices.h"
#include "kernels/prepare.h"

namespace oarlock {
namespace {

class Evaluation final : public KernelArgs, public OpFacts {
 public:
  Evaluation(const Op& op, std::span<const Tensor> operands,
             llvm::function_ref<uint64_t()> next_seed)
      : op_(op), next_seed_(next_seed), results_(op.results().size()), out_(op.results().size()) {
    for (const Use& use : op.operands()) {
      const Tensor& operand = operands[use.index()];
      in_.push_back(
          operands_.emplace_back(TakesUnaligned(use) ? operand : operand.Aligned()).data());
    }
    inputs_ = in_.data();
    outputs_ = out_.data();
  }

  absl::StatusOr<std::vector<Tensor>> Run(Device device) {
    OARLOCK_ASSIGN_OR_RETURN(PreparedKernel prepared,
                             PrepareFor(op_, *this, [](int) { return false; }, {device}));
    for (const Value& result : op_.results()) {
      const Type type = prepared.results[result.index()];
      if (op_.Writes(result) && type.IsStatic())
        OARLOCK_RETURN_IF_ERROR(Allocate({result.index(), type}, type.dims()));
    }
    const std::shared_ptr<std::byte> workspace = AllocateBytes(prepared.workspace_bytes);
    workspace_ = workspace.get();
    OARLOCK_RETURN_IF_ERROR(prepared.kernel(*this));
    for (auto& [index, lod] : lods_) results_[index].lod = std::move(lod);
    for (auto& [index, rows] : rows_)
      results_[index].rows = std::make_shared<Rows>(std::move(rows));
    return std::move(results_);
  }

  Type OperandType(const Op& op, int operand) const override {
    const Tensor& tensor = operands_[operand];
    if (tensor)
      return {tensor.rows ? TypeKind::kSelectedRows : TypeKind::kDense, tensor.dtype(),
              tensor.dims()};
    const Use& use = op.operands()[operand];
    return use.get() && !use.ReadsData() && use.get()->type().IsStatic() ? use.get()->type()
                                                                         : Type();
  }
  const Tensor* Data(const Op& op, int operand) const override {
    return operands_[operand] && IsSetupData(op.operands()[operand]) ? &operands_[operand]
                                                                     : nullptr;
  }

  absl::Status Allocate(const Result& result, const Dims& dims) override {
    if (!result) return absl::OkStatus();
    OARLOCK_ASSIGN_OR_RETURN(const Type type, AllocatedType(result.type, dims));
    Tensor& tensor = results_[result.index];
    if (tensor && result.type.IsStatic()) return absl::OkStatus();
    tensor = Tensor(type.dtype(), dims);
    // A kernel need not compute what nothing reads, but callers may look at it.
    if (!op_.results()[result.index].HasUses())
      std::fill_n(tensor.mutable_data(), tensor.byte_size(), std::byte{0});
    const auto source = std::ranges::find_if(
        operands_, [&](const Tensor& operand) { return InheritsLod(operand.lod, type); });
    if (source != operands_.end()) tensor.lod = source->lod;
    out_[result.index] = tensor.mutable_data();
    return absl::OkStatus();
  }

  const Lod& lod(const Operand& operand) const override {
    return operand ? operands_[operand.index].lod : no_lod_;
  }
  const Rows* rows(const Operand& operand) const override {
    return operand ? operands_[operand.index].rows.get() : nullptr;
  }
  void SetLod(const Result& result, Lod lod) override {
    if (result) lods_.emplace_back(result.index, std::move(lod));
  }
  void SetRows(const Result& result, Rows rows) override {
    if (result) rows_.emplace_back(result.index, std::move(rows));
  }
  uint64_t NextSeed() override { return next_seed_(); }

 private:
  const Op& op_;
  const llvm::function_ref<uint64_t()> next_seed_;
  std::vector<Tensor> operands_;
  std::vector<Tensor> results_;
  std::vector<const void*> in_;
  std::vector<void*> out_;
  std::vector<std::pair<int, Lod>> lods_;
  std::vector<std::pair<int, Rows>> rows_;
  const Lod no_lod_;
};

}  // namespace

absl::StatusOr<std::vector<Tensor>> EvaluateOn(Device device, const Op& op,
                                               std::span<const Tensor> operands,
                                               llvm::function_ref<uint64_t()> next_seed) {
  OARLOCK_CHECK(operands.size() == op.operands().size());
  return Evaluation(op, operands, next_seed).Run(device);
}

}  // namespace oarlock
