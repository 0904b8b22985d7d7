// Pairs gradient ops with their forward ops.
#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/training/parts.h"

namespace oarlock {
namespace {

bool IsGradientOf(const Op& gradient, const Op& forward) {
  if (!forward.schema() || forward.type() != gradient.schema()->gradient_of) return false;
  const auto same_attr = [&](const Attr& declared) {
    const AttrValue* own = gradient.attrs().Find(declared.name.str());
    // Paddle 3 gives a gradient op no shape.
    return !own || *own == AttrValue(own->kind) ||
           *own == *forward.attrs().Find(declared.name.str());
  };
  const auto same_operand = [&](const Use& use) {
    const Slot& slot = gradient.SlotOf(use);
    if (!use.get() || !use.ReadsData() || !ForwardSlot(slot).empty()) return true;
    const size_t index = use.index() - slot.begin;
    const Value* input = forward.Input(slot.name.str(), index);
    const Value* own = input ? input : forward.Output(slot.name.str(), index);
    // Paddle's gradient ops read a variable as it is by then.
    return !own || own->home() == use.get()->home();
  };
  return std::ranges::all_of(forward.schema()->defaults, same_attr) &&
         std::ranges::all_of(gradient.operands(), same_operand);
}

// Passes that keep gradients leave these in the place of a forward op that they have merged, moved
// or opened.
bool MayStandIn(const Op& op) {
  constexpr std::string_view kTypes[] = {"select_input", "assign", "scale", "reshape2",
                                         "transpose2",   "cast",   "sum"};
  return !op.schema() || !op.regions().empty() || op.operands().empty() ||
         llvm::is_contained(kTypes, op.type().str()) ||
         (HasTrait(op, Trait::kOarlockOnly) && !op.schema()->user);
}

}  // namespace

Variable* NamedTarget(const Value& gradient) {
  const size_t mark = gradient.name().rfind(kGradientMark);
  return mark == std::string_view::npos ? nullptr
                                        : gradient.block().Find(gradient.name().substr(0, mark));
}

const Op* FindForwardOp(const Op& gradient, const Op* likely) {
  if (likely && IsGradientOf(gradient, *likely)) return likely;
  bool anchored = false;
  for (const Use& operand : gradient.operands()) {
    const Value* value = operand.get();
    if (!value || !ForwardSlot(gradient.SlotOf(operand)).empty()) continue;
    anchored |= !gradient.block().forward();
    if (value->op() && IsGradientOf(gradient, *value->op())) return value->op();
    for (const Use& use : value->uses()) {
      if (IsGradientOf(gradient, use.user())) return &use.user();
    }
  }
  if (anchored) return nullptr;
  const Block& block = gradient.block().forward() ? *gradient.block().forward() : gradient.block();
  const auto found =
      std::ranges::find_if(block.ops(), [&](const Op& op) { return IsGradientOf(gradient, op); });
  return found == block.ops().end() ? nullptr : &*found;
}

std::vector<std::string> StaleGradients(const Graph& graph, bool strict) {
  const auto is_gradient = [](const Op& op) {
    return op.schema() && !op.schema()->gradient_of.empty() && op.regions().empty();
  };
  if (!graph.HasHad(
          [](const Signature& op) { return op.schema && !op.schema->gradient_of.empty(); }))
    return {};
  std::vector<const Op*> gradients;
  for (const Block* block : graph.blocks()) {
    if (IsFused(*block)) continue;
    for (const Op& op : block->ops()) {
      if (is_gradient(op)) gradients.push_back(&op);
    }
  }
  if (gradients.empty()) return {};
  llvm::DenseMap<const Variable*, const Op*> writers;  // Null if there are several.
  Walk(graph.top(), [&](const Op& op) {
    for (const Value& result : op.results()) {
      if (op.Writes(result) && !writers.try_emplace(result.home(), &op).second)
        writers[result.home()] = nullptr;
    }
  });
  std::vector<std::string> stale;
  for (const Op* op : gradients) {
    const auto read = std::ranges::find_if(op->operands(), [&](const Use& use) {
      return use.get() && !ForwardSlot(op->SlotOf(use)).empty();
    });
    const Variable* target = read == op->operands().end() ? nullptr : NamedTarget(*read->get());
    const Op* writer = target ? writers.lookup(target) : nullptr;
    if (!writer || writer->Is("feed")) continue;
    // One gradient op, of another name, serves all quantisers.
    if (op->Is("stright_throuth_estimator_grad") && IsQuantizer(*writer)) continue;
    // fuse-gradients makes this one of those of two ops.
    if (op->Is("softmax_with_cross_entropy_grad") &&
        writer->type().str().starts_with("cross_entropy"))
      continue;
    // A derived op may serve an op of the writer's body, and then reads none of its results.
    const auto from_writer = [&](const Use& use) { return use.get() && use.get()->op() == writer; };
    if (IsDerived(*op) && std::ranges::none_of(op->operands(), from_writer)) continue;
    const bool same_type = writer->type() == op->schema()->gradient_of;
    if ((!strict && (same_type || MayStandIn(*writer))) || FindForwardOp(*op, writer)) continue;
    stale.push_back(absl::StrCat(Describe(*op), " is stale: ", target->name(), " comes from ",
                                 Describe(*writer),
                                 same_type ? ", whose operands or attributes differ" : ""));
  }
  return stale;
}

}  // namespace oarlock
