#include "kernels/widened.h"

#include <algorithm>

#include "kernels/lod_rules.h"
#include "support/raise.h"

namespace oarlock {
namespace {

Type Wide(Type type) { return IsHalf(type.dtype()) ? type.WithDType(DType::kF32) : type; }

class WideFacts : public OpFacts {
 public:
  WideFacts(const Op& op, const OpFacts& facts) : facts_(facts) {
    for (const Use& use : op.operands()) {
      const Tensor* data = facts.Data(op, use.index());
      data_.push_back(data && IsHalf(data->dtype()) ? data->Cast(DType::kF32) : Tensor());
    }
  }

  Type OperandType(const Op& op, int i) const override { return Wide(facts_.OperandType(op, i)); }
  Type ResultType(const Op& op, int i) const override { return Wide(facts_.ResultType(op, i)); }
  const Tensor* Data(const Op& op, int i) const override {
    return data_[i] ? &data_[i] : facts_.Data(op, i);
  }

 private:
  const OpFacts& facts_;
  std::vector<Tensor> data_;
};

// What the f32 kernel sees in place of the op's arguments.
class WideArgs final : public KernelArgs {
 public:
  WideArgs(const Op& op, const OpFacts& facts, KernelSetup& setup, Kernel kernel)
      : kernel_(std::move(kernel)), in_(op.operands().size()), out_(op.results().size()) {
    const auto reserve = [&](Type type) {
      const bool copied = IsHalf(type.dtype()) && type.size() >= 0;
      return copied ? setup.ReserveWorkspace(type.size() * int64_t{sizeof(float)}) : -1;
    };
    for (const Use& use : op.operands()) {
      const Type type = use.ReadsData() ? facts.OperandType(op, use.index()) : Type();
      operands_.push_back({type, reserve(type)});
    }
    for (const Value& result : op.results()) {
      const Type type = op.Writes(result) ? facts.ResultType(op, result.index()) : Type();
      results_.push_back({type, type.IsStatic() ? reserve(type) : -1});
    }
  }

  absl::Status operator()(KernelArgs& outer) {
    outer_ = &outer;
    inputs_ = in_.data();
    outputs_ = out_.data();
    workspace_ = outer.workspace();
    for (int i = 0; i < std::ssize(in_); ++i) {
      const Copy& copy = operands_[i];
      in_[i] = copy.offset < 0 ? outer.In({i}) : workspace(copy.offset);
      if (copy.offset < 0) continue;
      ConvertElements(copy.type.dtype(), outer.In({i}), DType::kF32, workspace(copy.offset),
                      copy.type.size());
    }
    for (int i = 0; i < std::ssize(out_); ++i)
      out_[i] = results_[i].offset < 0 ? outer.Out({i}) : workspace(results_[i].offset);
    OARLOCK_RETURN_IF_ERROR(kernel_(*this));
    for (int i = 0; i < std::ssize(out_); ++i) {
      Copy& copy = results_[i];
      const Tensor allocated = std::exchange(copy.allocated, {});
      if (copy.offset < 0 && !allocated) continue;
      ConvertElements(DType::kF32, out_[i], copy.type.dtype(), outer.Out({i}),
                      allocated ? allocated.size() : copy.type.size());
    }
    return absl::OkStatus();
  }

  absl::Status Allocate(const Result& result, const Dims& dims) override {
    if (!result) return absl::OkStatus();
    Copy& copy = results_[result.index];
    OARLOCK_RETURN_IF_ERROR(outer_->Allocate({result.index, copy.type}, dims));
    if (copy.offset >= 0) return absl::OkStatus();
    if (IsHalf(copy.type.dtype())) copy.allocated = Tensor(DType::kF32, dims);
    out_[result.index] = copy.allocated ? copy.allocated.mutable_data() : outer_->Out(result);
    return absl::OkStatus();
  }
  const Lod& lod(const Operand& operand) const override { return outer_->lod(operand); }
  void SetLod(const Result& result, Lod lod) override { outer_->SetLod(result, std::move(lod)); }
  const Rows* rows(const Operand& operand) const override { return outer_->rows(operand); }
  void SetRows(const Result& result, Rows rows) override {
    outer_->SetRows(result, std::move(rows));
  }
  uint64_t NextSeed() override { return outer_->NextSeed(); }

 private:
  struct Copy {
    Type type;       // As the op has it.
    int64_t offset;  // In the workspace; -1 if there is no copy there.
    Tensor allocated;
  };

  Kernel kernel_;
  std::vector<Copy> operands_;
  std::vector<Copy> results_;
  std::vector<const void*> in_;
  std::vector<void*> out_;
  KernelArgs* outer_ = nullptr;
};

}  // namespace

bool HasHalfOperand(const Op& op, const OpFacts& facts) {
  return std::ranges::any_of(op.operands(), [&](const Use& use) {
    return IsHalf(facts.OperandType(op, use.index()).dtype());
  });
}

absl::StatusOr<PreparedKernel> PrepareWidened(const KernelFactory& factory, const Op& op,
                                              const OpFacts& facts,
                                              const std::function<bool(int)>& constant,
                                              DeviceContext target) {
  const WideFacts wide(op, facts);
  // A copy is made anew in each run, so that no weight is kept in f32.
  const auto stays = [&](int i) {
    return constant(i) && !IsHalf(facts.OperandType(op, i).dtype());
  };
  KernelSetup setup(op, wide, stays, target);
  OARLOCK_ASSIGN_OR_RETURN(Kernel kernel, Catching([&] { return factory(setup); }));
  kernel = WideArgs(op, facts, setup, WithLodRule(setup, std::move(kernel)));
  return PreparedKernel{std::move(kernel), setup.workspace_bytes()};
}

}  // namespace oarlock
