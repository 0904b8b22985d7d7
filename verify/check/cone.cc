#include "verify/check/cone.h"

#include <cmath>

#include "ir/devices.h"
#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"
#include "runtime/evaluate.h"
#include "verify/as_written.h"
#include "verify/check/sizing.h"

namespace oarlock::check {
namespace {

constexpr int kMaxDepth = 24;
// Shaking the other operand of a product has the same effect, at less cost.
constexpr int64_t kLargestShakenConstant = 1 << 14;

// It rounds once, after all else. So where its operands cancel it is exact, and what replaces it
// must be too.
bool IsPlainSum(const Op& op) {
  if (!op.Is("scale")) return op.Is("elementwise_add") || op.Is("elementwise_sub");
  return std::abs(op.attrs().Float("scale")) == 1 || !op.attrs().Bool("bias_after_scale");
}

bool IsFinite(const Tensor& tensor) {
  return std::ranges::all_of(Numbers(tensor), [](double value) { return std::isfinite(value); });
}

// What is computed from an overflow says nothing, even if it comes out finite. A NaN marks it.
Tensor MarkOverflow(const Tensor& result, std::span<const Tensor> operands) {
  if (IsFinite(result) || !std::ranges::all_of(operands, IsFinite)) return result;
  return MapFloats(result, [](double value) { return std::isinf(value) ? std::nan("") : value; });
}

}  // namespace

Cone::Cone(Rewriter& rewriter, const Value& old_value, const Value& new_value, bool deeper)
    : rewriter_(rewriter), old_(Resolve(old_value)), new_(Resolve(new_value)) {
  if (deeper && MayEnter(new_)) ops_.insert(new_.op());
  if (MayEnter(old_)) ops_.insert(old_.op());
  // A source that the old value does not come from, as when two ops are merged, is opened in turn.
  constexpr int kRounds = 3;
  for (int round = 0; round < kRounds; ++round) {
    sources_.clear();
    reaches_.clear();
    AddSources(new_);
    Reach(old_, 0);
    const size_t size = ops_.size();
    for (const Value* source : sources_) {
      if (!reaches_.contains(source) && MayEnter(*source)) ops_.insert(source->op());
    }
    if (ops_.size() == size) break;
  }
  List(old_);
  old_op_count_ = order_.size();
  List(new_);
}

const Value& Cone::Resolve(const Value& value) const {
  return value.op() || rewriter_.Constant(value) ? value : Outermost(value);
}

bool Cone::MayEnter(const Value& value) const {
  const Op* op = value.op();
  return op && ControlRegions(*op).empty() && !op->Is(kUndef) && op->IsPure();
}

void Cone::AddSources(const Value& value) {
  const Op* op = value.op();
  if (op && (op->origin() == rewriter_.current().number || ops_.contains(op))) {
    if (!reaches_.try_emplace(&value, false).second) return;
    ops_.insert(op);
    for (const Use& use : op->operands()) {
      if (use.get()) AddSources(Resolve(*use.get()));
    }
  } else if (rewriter_.Constant(value)) {
    new_constants_.insert(&value);
  } else if (!llvm::is_contained(sources_, &value)) {
    sources_.push_back(&value);
  }
}

// Adds the ops on the ways from `value` to the sources, and returns whether there is one.
bool Cone::Reach(const Value& value, int depth) {
  if (llvm::is_contained(sources_, &value)) return reaches_[&value] = true;
  const Op* op = value.op();
  if (const auto known = reaches_.find(&value); known != reaches_.end())
    return known->second || ops_.contains(op);
  // The new ops may read a weight as it is stored, where the old ones read it widened.
  bool found =
      MayEnter(value) && op->Input("X") && new_constants_.contains(&Resolve(*op->Input("X")));
  if (depth < kMaxDepth && MayEnter(value) && !sources_.empty()) {
    for (const Use& use : op->operands())
      found |= use.get() && Reach(Resolve(*use.get()), depth + 1);
  }
  if (found) ops_.insert(op);
  return reaches_[&value] = found;
}

void Cone::List(const Value& value) {
  const Op* op = value.op();
  if (op && ops_.contains(op)) {
    if (llvm::is_contained(order_, op)) return;
    for (const Use& use : op->operands()) {
      if (use.get()) List(Resolve(*use.get()));
    }
    order_.push_back(op);
  } else if (const Tensor constant = rewriter_.Constant(value)) {
    if (!constants_.contains(&value)) constants_[&value] = constant.Aligned();
  } else if (!llvm::is_contained(leaves_, &value)) {
    leaves_.push_back(&value);
  }
}

llvm::DenseSet<const Value*> Cone::DataSources(const Value& value) const {
  llvm::DenseSet<const Value*> read = {&value};
  for (const Op* op : llvm::reverse(order_)) {
    if (llvm::none_of(op->results(), [&](const Value& result) { return read.contains(&result); }))
      continue;
    for (const Use& use : op->operands()) {
      if (use.get() && use.ReadsData()) read.insert(&Resolve(*use.get()));
    }
  }
  return read;
}

std::vector<const Value*> Cone::DroppedLeaves() const {
  const llvm::DenseSet<const Value*> before = DataSources(old_);
  const llvm::DenseSet<const Value*> after = DataSources(new_);
  std::vector<const Value*> dropped = leaves_;
  std::erase_if(dropped,
                [&](const Value* leaf) { return !before.contains(leaf) || after.contains(leaf); });
  return dropped;
}

const Op* Cone::ClosedOp() const {
  const llvm::DenseSet<const Value*> before = DataSources(old_);
  if (llvm::all_of(leaves_, [&](const Value* leaf) { return before.contains(leaf); }))
    return nullptr;
  for (const Value* leaf : DroppedLeaves()) {
    if (leaf->op() && !leaf->op()->operands().empty() && !MayEnter(*leaf)) return leaf->op();
  }
  return nullptr;
}

absl::StatusOr<Tensor> Cone::Evaluate(const Value& given, const Sample& sample, Tensors& known,
                                      Shaker* shaker, double underflow) const {
  const Value& value = Resolve(given);
  if (const auto found = known.find(&value); found != known.end()) return found->second;
  const Op* op = value.op();
  if (!op || !ops_.contains(op)) return constants_.lookup(&value);
  std::vector<Tensor> operands;
  for (const Use& use : op->operands()) {
    Tensor& operand = operands.emplace_back();
    if (!use.get()) continue;
    OARLOCK_ASSIGN_OR_RETURN(operand, Evaluate(*use.get(), sample, known, shaker, underflow));
    // The rounding inside an op acts like a small change of its operands.
    const bool costly =
        operand.size() > kLargestShakenConstant && constants_.contains(&Resolve(*use.get()));
    if (shaker && use.ReadsData() && !IsSetupData(use) && !IsPlainSum(*op) && !costly)
      operand = shaker->Shake(operand);
  }
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                           (sample.as_written ? EvaluateAsWritten : EvaluateByBody)(*op, operands));
  for (const Value& result : op->results()) {
    const Tensor& tensor = results[result.index()];
    known[&result] = shaker && !operands.empty()
                         ? shaker->Shake(MarkOverflow(tensor, operands), underflow)
                         : tensor;
  }
  return known[&value];
}

}  // namespace oarlock::check
