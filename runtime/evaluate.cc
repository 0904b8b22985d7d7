#include "runtime/evaluate.h"

#include <new>

#include "kernels/cpu/threads.h"
#include "runtime/machine.h"
#include "runtime/prepare.h"

namespace oarlock {
namespace {

class Evaluation final : public KernelArgs {
 public:
  Evaluation(const Op& op, std::span<const Tensor> operands)
      : op_(op), results_(op.results().size()), out_(op.results().size()) {
    aligned_.reserve(operands.size());
    cells_.reserve(operands.size());
    for (const Use& use : op.operands()) {
      const Tensor& operand = operands[use.index()];
      aligned_.push_back(TakesUnaligned(use) ? operand : operand.Aligned());
      Cell& cell = cells_.emplace_back(ViewOf(aligned_.back()));
      if (!cell.defined() && use.get() && !use.ReadsData() && use.get()->type().IsStatic())
        cell.type = use.get()->type();
      operands_.push_back(&cell);
      in_.push_back(cell.data);
    }
    inputs_ = in_.data();
    outputs_ = out_.data();
  }

  absl::StatusOr<std::vector<Tensor>> Run() {
    OARLOCK_ASSIGN_OR_RETURN(PreparedKernel prepared,
                             PrepareFor(op_, operands_, [](int) { return false; }));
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

  absl::Status Allocate(const Result& result, const Dims& dims) override {
    if (!result) return absl::OkStatus();
    OARLOCK_ASSIGN_OR_RETURN(const Type type, AllocatedType(result.type, dims));
    Tensor& tensor = results_[result.index];
    if (tensor && result.type.IsStatic()) return absl::OkStatus();
    tensor = Tensor(type.dtype(), dims);
    // A kernel need not compute what nothing reads, but callers may look at it.
    std::fill_n(tensor.mutable_data(), tensor.byte_size(), std::byte{0});
    if (const std::shared_ptr<const Lod> lod = InheritedLod(operands_, type)) tensor.lod = *lod;
    out_[result.index] = tensor.mutable_data();
    return absl::OkStatus();
  }

  const Lod& lod(const Operand& operand) const override {
    return operand ? aligned_[operand.index].lod : no_lod_;
  }
  const Rows* rows(const Operand& operand) const override {
    return operand ? aligned_[operand.index].rows.get() : nullptr;
  }
  void SetLod(const Result& result, Lod lod) override {
    if (result) lods_.emplace_back(result.index, std::move(lod));
  }
  void SetRows(const Result& result, Rows rows) override {
    if (result) rows_.emplace_back(result.index, std::move(rows));
  }
  uint64_t NextSeed() override { return seeds_.Next(); }

 private:
  const Op& op_;
  std::vector<Tensor> aligned_;
  std::vector<Cell> cells_;
  std::vector<const Cell*> operands_;
  std::vector<Tensor> results_;
  std::vector<const void*> in_;
  std::vector<void*> out_;
  std::vector<std::pair<int, Lod>> lods_;
  std::vector<std::pair<int, Rows>> rows_;
  const Lod no_lod_;
  SeedSequence seeds_{0};
};

}  // namespace

absl::StatusOr<std::vector<Tensor>> EvaluateOp(const Op& op, std::span<const Tensor> operands) {
  OARLOCK_CHECK(operands.size() == op.operands().size());
  const ThreadScope one(1);  // So that folded weights do not depend on the number of cores.
  try {
    return Evaluation(op, operands).Run();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("there is not enough memory");
  }
}

}  // namespace oarlock
