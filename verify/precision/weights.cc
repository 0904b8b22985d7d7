#include "verify/precision/weights.h"

#include "ir/regions.h"

namespace oarlock::precision {
namespace {

bool IsHandedOn(const Use& use) { return use.user().SlotOf(use).kind == SlotKind::kRegion; }

bool Collect(const Value& value, std::vector<Use*>& readers) {
  for (Use& use : value.uses()) {
    if (!IsHandedOn(use)) {
      if (use.BindsName()) return false;
      readers.push_back(&use);
    } else if (!HasFreeArguments(use.user()) || ArgumentOf(use).kind() != ValueKind::kCaptured ||
               !Collect(ArgumentOf(use), readers)) {
      return false;
    }
  }
  return true;
}

void SetType(Builder& builder, Value& value, Type type) {
  builder.SetType(value, type);
  for (const Use& use : value.uses()) {
    if (IsHandedOn(use)) SetType(builder, ArgumentOf(use), type);
  }
}

}  // namespace

std::vector<Use*> ReadersOf(const Value& weight) {
  std::vector<Use*> readers;
  const Tensor* tensor = weight.type().IsStatic() ? ConstantWeight(weight) : nullptr;
  if (!tensor || tensor->dtype() != DType::kF32 || !tensor->lod.empty() ||
      !Collect(weight, readers))
    readers.clear();
  return readers;
}

void StoreAs(Rewriter& rewriter, Value& weight, const Tensor& tensor) {
  Builder& builder = rewriter.Edit();
  Variable& variable = *weight.home();
  builder.declaration(variable).type = variable.type().WithDType(tensor.dtype());
  builder.details(variable).weight = tensor;
  SetType(builder, weight, weight.type().WithDType(tensor.dtype()));
}

}  // namespace oarlock::precision
