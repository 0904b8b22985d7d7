#include "passes/training/flow.h"

#include <algorithm>

#include "ir/regions.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"

namespace oarlock {
namespace {

using Visit = llvm::function_ref<void(const Value&)>;

// A value of an unknown type may hold floats too.
bool MayHaveGradient(const Value& value) {
  const Type type = value.type();
  return type && type.kind() != TypeKind::kScopes &&
         (type.dtype() == DType::kUnknown || (ElementsOf(type.dtype()) & kInexact));
}

void ForEachSource(const Value& value, Visit visit) {
  const auto read = [&](const Use& use) {
    if (use.get() && MayHaveGradient(*use.get())) visit(*use.get());
  };
  const Op* op = value.op();
  if (!op) {
    const Op* owner = value.block().owner();
    if (!owner) return;
    read(*OperandOf(value));
    if (value.kind() == ValueKind::kCarried && HasTrait(*owner, Trait::kLoop))
      read(value.block().yield().Inputs(kCarriedSlot)[value.index()]);
  } else if (IsControlFlow(*op) && op->SlotOf(value).kind == SlotKind::kRegion) {
    const size_t index = &value - op->RegionResults().data();
    read(op->RegionOperands()[index]);
    read(op->regions()[0]->yield().Inputs(kCarriedSlot)[index]);
  } else {
    for (const Use& use : op->operands()) {
      if (use.ReadsData()) read(use);
    }
  }
}

}  // namespace

bool IsControlFlow(const Op& op) {
  return op.regions().size() == 1 && !HasTrait(op, Trait::kGradientRegion) &&
         (HasTrait(op, Trait::kLoop) || HasTrait(op, Trait::kBranch));
}

Flow::Flow(std::span<Value* const> losses, std::span<Value* const> wanted)
    : wanted_(wanted.begin(), wanted.end()) {
  llvm::DenseSet<const Variable*> wanted_homes;
  for (const Value* value : wanted) wanted_homes.insert(value->home());
  llvm::SetVector<const Value*> reached(losses.begin(), losses.end());
  llvm::DenseMap<const Value*, llvm::SmallVector<const Value*, 2>> readers;
  for (size_t i = 0; i < reached.size(); ++i) {
    const Value* value = reached[i];
    if (value->stop_gradient() && !wanted_homes.contains(value->home())) {
      if (!first_stop_ && value->op() && !value->op()->Is("feed")) first_stop_ = value;
      continue;
    }
    ForEachSource(*value, [&](const Value& source) {
      readers[&source].push_back(value);
      reached.insert(&source);
    });
  }
  std::vector<const Value*> pending(wanted.begin(), wanted.end());
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (reached.contains(value) && values_.insert(value).second)
      llvm::append_range(pending, readers.lookup(value));
  }
}

bool Flow::Passes(const Op& op) const {
  return std::ranges::any_of(op.results(), [&](const Value& result) { return Has(&result); });
}

void Flow::Extend(const Op& op) {
  for (const Value& result : op.results()) {
    if (!MayHaveGradient(result)) continue;
    ForEachSource(result, [&](const Value& source) {
      if (Has(&source)) values_.insert(&result);
    });
  }
}

std::vector<const Value*> Flow::WantedBehind(const Op& op) const {
  llvm::SetVector<const Value*> behind;
  const auto add = [&](const Value& value) { Has(&value) && behind.insert(&value); };
  for (const Use& use : op.operands()) {
    if (use.get()) add(*use.get());
  }
  for (size_t i = 0; i < behind.size(); ++i) ForEachSource(*behind[i], add);
  behind.remove_if([&](const Value* value) { return !wanted_.contains(value); });
  return {behind.begin(), behind.end()};
}

}  // namespace oarlock
