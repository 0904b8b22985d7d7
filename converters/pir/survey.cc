#include "converters/pir/survey.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "converters/pir/graph_form.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {
namespace {

// Their last result counts or locates something.
constexpr std::string_view kCounting[] = {"argmax",      "argmin", "argsort",  "topk",
                                          "nonzero",     "shape",  "shape64",  "numel",
                                          "multinomial", "nms",    "randperm", "searchsorted"};
// They move the elements of their first operand.
constexpr std::string_view kMoving[] = {
    "assign",    "broadcast_tensors", "cast",    "concat",    "expand", "flatten",        "gather",
    "gather_nd", "meshgrid",          "reshape", "slice",     "split",  "split_with_num", "squeeze",
    "stack",     "strided_slice",     "tile",    "transpose", "unbind", "unsqueeze"};
// They keep the sign, if all their operands have it.
constexpr std::string_view kCombining[] = {"add",      "arange",    "floor_divide",
                                           "multiply", "remainder", "scale"};

std::span<Value> NonNegativeResults(const Op& op, const llvm::DenseSet<const Variable*>& found) {
  const std::string_view name = BaseName(op);
  const std::span<Use> operands = op.Inputs(kOperands);
  const std::span<Value> results = op.Outputs(kResults);
  const auto known = [&](const Use& use) { return use.get() && found.contains(use.get()->home()); };
  const auto is_not_negative = [&](std::string_view attr) {
    const std::vector<double> numbers = ReadAttr(op, attr).value_or(0).ToFloats();
    return std::ranges::all_of(numbers, [](double number) { return number >= 0; });
  };
  if (llvm::is_contained(kCounting, name)) return results.last(!results.empty());
  bool holds = false;
  if (name == "full" || name == "full_int_array" || name == "assign_value") {
    holds = is_not_negative("value") && is_not_negative("values");
  } else if (llvm::is_contained(kMoving, name)) {
    holds = !operands.empty() && known(operands[0]);
  } else if (llvm::is_contained(kCombining, name) || op.Is(kCombine) || op.Is("builtin.split") ||
             op.Is("builtin.slice")) {
    holds = std::ranges::all_of(operands, known) && is_not_negative("bias");
  }
  return results.first(holds ? results.size() : 0);
}

bool IsMarkedPersistable(const Value* value) {
  if (!value || !value->op()) return false;
  const Dims marks = value->op()->attrs().Ints(absl::StrCat(kResultAttrPrefix, "persistable"));
  return value->index() < std::ssize(marks) && marks[value->index()] != 0;
}

bool Feeds(const Op* earlier, const Op* later) {
  llvm::DenseSet<const Op*> seen;
  for (std::vector<const Op*> pending = {later}; !pending.empty();) {
    const Op* op = pending.back();
    pending.pop_back();
    if (op == earlier) return true;
    if (!op || op->IsBefore(*earlier) || !seen.insert(op).second) continue;
    for (const Use& use : op->operands()) pending.push_back(use.get() ? use.get()->op() : nullptr);
  }
  return false;
}

// Nothing links a set_value and its gradient op. But if each set_value of a type feeds the next,
// their gradient ops must come in the opposite order.
void PairSetValues(const Block& block, llvm::DenseMap<const Op*, const Op*>& forward_ops) {
  llvm::DenseMap<const void*, std::pair<std::vector<const Op*>, std::vector<const Op*>>> by_type;
  for (const Op& op : block.ops()) {
    const Value* result = BaseName(op).starts_with("set_value") ? op.Output(kResults) : nullptr;
    if (!result) continue;
    auto& [forward, backward] = by_type[result->home()->type().key()];
    if (BaseName(op) == "set_value" && !result->stop_gradient()) forward.push_back(&op);
    if (BaseName(op) == "set_value_grad") backward.push_back(&op);
  }
  for (const auto& [forward, backward] : llvm::make_second_range(by_type)) {
    if (forward.size() != backward.size() ||
        std::ranges::adjacent_find(forward, std::not_fn(Feeds)) != forward.end())
      continue;
    for (const auto [gradient, op] : llvm::zip(backward, llvm::reverse(forward)))
      forward_ops[gradient] = op;
  }
}

}  // namespace

Survey::Survey(const Graph& graph) {
  Walk(graph.top(), [&](const Op& op) {
    if (const Value* operand = OverwrittenOperand(op)) overwritten.insert(operand->home());
    if (!BoundName(op).empty()) {
      bindings.push_back(&op);
      if (IsMarkedPersistable(op.Input(kOperands))) persistent.insert(&op);
    }
    const Value* stack = op.Is("cf.tuple_pop") ? Uncaptured(op.Input(kOperands)) : nullptr;
    for (const Value& result : op.results()) {
      if (stack && result.HasUses()) popped.insert({stack->op(), result.index()});
    }
  });
  Walk(graph.top(), [&](const Op& op) {
    for (const Value& result : NonNegativeResults(op, non_negative)) {
      if (!overwritten.contains(result.home())) non_negative.insert(result.home());
    }
  });
  for (const Block* block : graph.blocks()) PairSetValues(*block, forward_ops);
}

}  // namespace oarlock::pir
