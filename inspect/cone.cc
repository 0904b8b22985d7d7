#include "inspect/cone.h"

#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock {
namespace {

constexpr int kMaxDepth = 24;

}  // namespace

Cone::Cone(Rewriter& rewriter, const Value& old_value, const Value& new_value, bool deeper)
    : rewriter_(rewriter) {
  if (deeper && MayEnter(new_value)) ops_.insert(new_value.op());
  if (MayEnter(old_value)) ops_.insert(old_value.op());
  // A source that the old value does not come from, as when two ops are merged, is opened in turn.
  constexpr int kRounds = 3;
  for (int round = 0; round < kRounds; ++round) {
    sources_.clear();
    reaches_.clear();
    AddSources(new_value);
    Reach(old_value, 0);
    const size_t size = ops_.size();
    for (const Value* source : sources_) {
      if (!reaches_.contains(source) && MayEnter(*source)) ops_.insert(source->op());
    }
    if (ops_.size() == size) break;
  }
  for (const Value* value : {&old_value, &new_value}) {
    for (const Value* leaf : FreeLeaves(*value)) AddShapeArithmetic(*leaf, 0);
  }
}

// Looks through the arguments that hold an outer value unchanged.
const Value& Cone::Resolve(const Value& value) const {
  const bool passed =
      value.kind() == ValueKind::kCaptured ||
      (value.kind() == ValueKind::kCarried && HasTrait(*value.block().owner(), kBranchTrait));
  return passed && !rewriter_.Constant(value) ? Resolve(*OperandOf(value)->get()) : value;
}

bool Cone::MayEnter(const Value& value) const {
  const Op* op = value.op();
  return op && op->regions().empty() && !op->Is(kUndef) && op->IsPure();
}

void Cone::AddSources(const Value& value) {
  const Op* op = value.op();
  if (op && (op->origin() == rewriter_.current().number || ops_.contains(op))) {
    if (!reaches_.try_emplace(&value, false).second) return;
    ops_.insert(op);
    for (const Use& use : op->operands()) {
      if (use.get()) AddSources(Resolve(*use.get()));
    }
  } else if (!rewriter_.Constant(value) && !llvm::is_contained(sources_, &value)) {
    sources_.push_back(&value);
  }
}

// Adds the ops on the ways from `value` to the sources, and returns whether there is one.
bool Cone::Reach(const Value& value, int depth) {
  if (llvm::is_contained(sources_, &value)) return reaches_[&value] = true;
  const Op* op = value.op();
  if (const auto known = reaches_.find(&value); known != reaches_.end())
    return known->second || ops_.contains(op);
  bool found = false;
  if (depth < kMaxDepth && MayEnter(value) && !sources_.empty()) {
    for (const Use& use : op->operands())
      found |= use.get() && Reach(Resolve(*use.get()), depth + 1);
  }
  if (found) ops_.insert(op);
  return reaches_[&value] = found;
}

// Random numbers would not do for a shape or an axis.
void Cone::AddShapeArithmetic(const Value& value, int depth) {
  const Type type = value.type();
  if (depth == kMaxDepth || !MayEnter(value) || !type.IsStatic() ||
      type.size() > kMaxKnownElements || (depth == 0 && !IsInteger(type.dtype())) ||
      !ops_.insert(value.op()).second) {
    return;
  }
  for (const Use& use : value.op()->operands()) {
    if (use.get() && use.ReadsData()) AddShapeArithmetic(Resolve(*use.get()), depth + 1);
  }
}

std::vector<const Value*> Cone::FreeLeaves(const Value& value, bool data_only) const {
  std::vector<const Value*> leaves;
  std::vector<const Value*> pending = {&value};
  llvm::DenseSet<const Value*> seen;
  while (!pending.empty()) {
    const Value& next = Resolve(*pending.back());
    pending.pop_back();
    if (!seen.insert(&next).second) continue;
    if (!next.op() || !ops_.contains(next.op())) {
      if (!rewriter_.Constant(next)) leaves.push_back(&next);
      continue;
    }
    for (const Use& use : next.op()->operands()) {
      if (use.get() && (!data_only || use.ReadsData())) pending.push_back(use.get());
    }
  }
  return leaves;
}

absl::StatusOr<Tensor> Cone::Evaluate(const Value& given, Tensors& known) const {
  const Value& value = Resolve(given);
  if (const auto found = known.find(&value); found != known.end()) return found->second;
  const Op* op = value.op();
  if (!op || !ops_.contains(op)) return rewriter_.Constant(value);
  std::vector<Tensor> operands;
  for (const Use& use : op->operands()) {
    operands.emplace_back();
    if (!use.get()) continue;
    OARLOCK_ASSIGN_OR_RETURN(operands.back(), Evaluate(*use.get(), known));
  }
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Tensor> results, rewriter_.evaluator()(*op, operands));
  for (const Value& result : op->results()) known[&result] = results[result.index()];
  return results[value.index()];
}

}  // namespace oarlock
