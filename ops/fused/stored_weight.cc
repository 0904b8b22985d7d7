#include "ops/fused/stored_weight.h"

#include "ir/infer.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "ops/paddle/matmul.h"
#include "ops/paddle/window.h"

namespace oarlock {

std::optional<StoredWeight> StoredWeightOf(const Value& value) {
  const Op* op = value.op();
  Value* elements = op ? op->Input("X") : nullptr;
  if (!elements || value.type().dtype() != DType::kF32 || !elements->type().IsStatic() ||
      (!op->Is("cast") && !op->Is("dequantize_linear")) || !ConstantWeight(*elements))
    return std::nullopt;
  const DType dtype = elements->type().dtype();
  if (op->Is("cast")) return IsHalf(dtype) ? std::optional(StoredWeight{elements}) : std::nullopt;
  Value* scales = op->Input("Scale");
  if (dtype != DType::kI8 || !scales || !ConstantWeight(*scales) ||
      op->attrs().Int("bit_length") != 8 || op->attrs().Bool("only_observer"))
    return std::nullopt;
  return StoredWeight{elements, scales,
                      static_cast<int>(std::max<int64_t>(op->attrs().Int("quant_axis"), -1))};
}

int WeightAxis(const Use& use) {
  const Op& op = use.user();
  const SlotSchema* slot = op.SlotOf(use).schema;
  if (!slot || RoleOf(op) != Role::kForward) return -1;
  const OpView view(op);
  if (slot->role == SlotRole::kFilter) return IsTransposed(view) ? 1 : 0;
  if (use.get()->type().rank() != 2) return -1;
  if (op.Is("lookup_table") || op.Is("lookup_table_v2")) return slot->name == "W" ? 0 : -1;
  const bool multiplies = op.Is("matmul_v2") || op.Is("matmul") || op.Is("mul") || op.Is("fc");
  if (!multiplies || (slot->name != "Y" && slot->name != "W")) return -1;
  const absl::StatusOr<MatrixProduct> product = MatrixProductOf(view);
  return !product.ok() ? -1 : product->transpose_y ? 0 : 1;
}

bool TakesStored(const Use& use, const StoredWeight& weight) {
  const Op& op = use.user();
  const int axis = WeightAxis(use);
  if (axis < 0 || (weight.axis >= 0 && weight.axis != axis)) return false;
  if (!InputsFor(op, SlotRole::kFilter).empty())
    return op.Is("conv2d") || op.Is("depthwise_conv2d");
  if (!HasTrait(op, Trait::kMatrixProduct)) return true;
  const OpView view(op);
  const MatrixProduct product = *MatrixProductOf(view);
  if (op.Is("fc")) return !view.Bool("padding_weights");
  return !product.transpose_x && product.alpha == 1 && view.Input("X").rank() >= 2 &&
         RefuseHeads(view).ok();
}

}  // namespace oarlock
