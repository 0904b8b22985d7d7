#include "passes/training/parts.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/training/flow.h"

namespace oarlock {
namespace {

bool IsAny(const Op& op, std::initializer_list<std::string_view> types) {
  return llvm::is_contained(types, op.type().str());
}

bool IsLeaf(const Value* value) { return value && (!value->op() || value->op()->Is("feed")); }
bool IsNamedAsGradient(const Value& value) {
  return absl::StrContains(value.name(), kGradientMark);
}
bool IsSum(const Op& op) { return IsAny(op, {"sum", "grad_add"}); }

// The ordinary ops that Paddle writes as gradients, each with a forward op that it serves.
constexpr std::pair<std::string_view, std::string_view> kTransposes[] = {
    {"scale", "scale"},
    {"scale", "sum"},
    {"scale", "sign"},
    {"scale", "minus"},
    {"cast", "cast"},
    {"concat", "split"},
    {"split", "concat"},
    {"stack", "unbind"},
    {"flip", "flip"},
    {"reverse", "reverse"},
    {"transpose2", "transpose2"},
    {"sequence_reverse", "sequence_reverse"},
    {"conj", "conj"},
    {"as_real", "as_complex"},
    {"as_complex", "as_real"},
    {"select_output", "select_input"},
    {"write_to_array", "read_from_array"},
    {"read_from_array", "write_to_array"},
    {"assign", "assign"},
};

bool IsOrdinaryGradient(const Op& op) {
  return IsSum(op) || std::ranges::count(kTransposes, op.type().str(),
                                         [](const auto& pair) { return pair.first; }) > 0;
}

bool Transposes(const Op& gradient, const Op* forward) {
  if (!forward ||
      !llvm::is_contained(kTransposes, std::pair(gradient.type().str(), forward->type().str())))
    return false;
  if (!gradient.Is("scale") || forward->Is("minus")) return true;
  const double factor = forward->Is("scale") ? forward->attrs().Float("scale") : forward->Is("sum");
  return std::abs(gradient.attrs().Float("scale") - factor) <= 1e-6 * std::abs(factor);
}

class Finder {
 public:
  explicit Finder(const Graph& graph) : top_(graph.top()) {}

  BackwardParts Run() && {
    for (Value* argument : top_.arguments()) first_writes_.try_emplace(argument->home(), argument);
    for (Op& op : top_.ops()) {
      if (!AddSeed(op)) Classify(op);
      for (Value& result : op.results()) {
        if (!op.Writes(result) || op.Is(kUndef)) continue;
        first_writes_.try_emplace(result.home(), &result);
        last_writes_[result.home()] = &result;
      }
    }
    TakeInOddOps();
    for (BackwardPart& part : found_.parts) {
      FindGradients(part);
      if (found_.obstacle.empty() && found_.oddity.empty()) FindOddity(part);
    }
    return std::move(found_);
  }

 private:
  // Of a value that is computed from a seed.
  struct Label {
    bool inside = false;
    Value* target = nullptr;  // What it is a gradient of, if that can be told.
  };

  void Note(std::string& reason, const auto&... parts) {
    if (reason.empty()) reason = absl::StrCat(parts...);
  }
  // Describe counts the ops before this one, which is too slow to do for each.
  void NoteOn(std::string& reason, const Op& op, std::string_view text) {
    if (reason.empty()) reason = absl::StrCat(Describe(op), text);
  }

  Value* Named(const Value& gradient) const {
    const Variable* variable = NamedTarget(gradient);
    Value* first = first_writes_.lookup(variable);
    return IsLeaf(first) || !first ? first : last_writes_.lookup(variable);
  }

  // PIR has no roles, and writes the seed as ones like the loss.
  bool AddSeed(Op& op) {
    if (!IsAny(op, {"fill_constant", "fill_any_like"}) || !op.Output("Out")) return false;
    Value& seed = *op.Output("Out");
    const auto is_backward = [](const Use& use) {
      return RoleOf(use.user()) == Role::kGradient || (RoleBits(use.user()) & kBackwardRole);
    };
    const bool marked = RoleBits(op) == (kBackwardRole | kLossRole);
    const bool ones = op.attrs().Float("value") == 1 && !IsDerived(op) &&
                      (IsNamedAsGradient(seed) || (op.Input("X") && found_.parts.empty())) &&
                      std::ranges::any_of(seed.uses(), is_backward);
    if (!marked && !ones) return false;
    Value* loss = op.Input("X") ? op.Input("X") : last_writes_.lookup(NamedTarget(seed));
    for (const Op* earlier = op.previous(); earlier && !loss; earlier = earlier->previous())
      loss = RoleBits(*earlier) == kLossRole ? earlier->Output("Out") : nullptr;
    if (!loss) {
      Note(found_.obstacle, "the loss behind ", seed.name(), " is not computed");
      return false;
    }
    if (found_.parts.empty() || !found_.parts.back().ops.empty()) found_.parts.emplace_back();
    found_.parts.back().losses.push_back(loss);
    found_.parts.back().seeds.push_back(&seed);
    labels_[&seed] = {true, loss};
    return true;
  }

  // Its first operand that is a gradient from inside a part.
  const Value* GradientRead(const Op& op) const {
    const Value* found = nullptr;
    for (const Use& use : op.operands()) {
      if (!labels_.lookup(use.get()).inside) continue;
      if (!ForwardSlot(op.SlotOf(use)).empty()) return use.get();
      if (!found) found = use.get();
    }
    return found;
  }

  // Clipping and decay use the same ordinary ops, but on the gradients of parameters.
  bool HandsOn(const Op& op, const Value& gradient) const {
    if (!IsOrdinaryGradient(op) || (RoleBits(op) & kOptimizerRole) || op.results().empty() ||
        !((RoleBits(op) & kBackwardRole) || IsNamedAsGradient(op.results()[0])))
      return false;
    if (!IsSum(op)) return !IsLeaf(labels_.lookup(&gradient).target);
    return std::ranges::all_of(op.operands(), [&](const Use& use) {
      const Op* source = use.get() ? use.get()->op() : nullptr;
      return labels_.lookup(use.get()).inside ||
             (source && IsAny(*source, {"fill_zeros_like", kUndef}));
    });
  }

  Value* TargetOf(const Value& result, const Value* gradient) const {
    if (IsNamedAsGradient(result)) return Named(result);
    const Op& op = *result.op();
    Value* handed = labels_.lookup(gradient).target;
    if (IsSum(op) || IsDerived(op)) return IsSum(op) ? handed : nullptr;
    const Slot& slot = op.SlotOf(result);
    const std::string_view name = ForwardSlot(slot).empty() ? "X" : ForwardSlot(slot);
    const size_t index = result.index() - slot.begin;
    if (RoleOf(op) == Role::kGradient && op.Input(name, index)) return op.Input(name, index);
    return handed && handed->op() ? handed->op()->Input(name, index) : nullptr;
  }

  void Classify(Op& op) {
    const bool reads = std::ranges::any_of(
        op.operands(), [&](const Use& use) { return labels_.contains(use.get()); });
    const bool typed = RoleOf(op) == Role::kGradient;
    if (!reads) {
      if (typed && !IsDerived(op))
        NoteOn(found_.obstacle, op, " does not come from the seed of a loss");
      return;
    }
    const Value* gradient = GradientRead(op);
    const bool inside = typed || (IsDerived(op) && (RoleBits(op) & kBackwardRole)) ||
                        (gradient && HandsOn(op, *gradient));
    if (inside) {
      found_.parts.back().ops.push_back(&op);
      part_of_[&op] = found_.parts.size() - 1;
    }
    for (const Value& result : op.results()) {
      if (result.home()) labels_[&result] = {inside, inside ? TargetOf(result, gradient) : nullptr};
    }
    if (!inside) between_[&op] = found_.parts.size() - 1;
  }

  // Those that stand between two ops of one part, as a hook on a gradient does.
  void TakeInOddOps() {
    for (Op& op : llvm::reverse(top_.ops())) {
      const auto between = between_.find(&op);
      if (between == between_.end()) continue;
      const auto feeds_part = [&](const Value& result) {
        return std::ranges::any_of(result.uses(), [&](const Use& use) {
          return part_of_.contains(&use.user()) && part_of_.at(&use.user()) == between->second;
        });
      };
      if (std::ranges::none_of(op.results(), feeds_part)) continue;
      NoteOn(found_.oddity, op, " is no gradient of a forward op");
      part_of_[&op] = between->second;
      found_.parts[between->second].ops.push_back(&op);
    }
    for (BackwardPart& part : found_.parts)
      std::ranges::sort(part.ops, [](const Op* a, const Op* b) { return a->IsBefore(*b); });
  }

  void FindGradients(BackwardPart& part) {
    // Helpers that read no gradient, such as zeros, go with the part that reads them.
    const auto leaves = [&](const Use& use) {
      return !part_of_.contains(&use.user()) && !IsDerived(use.user());
    };
    llvm::DenseSet<const Value*> targets;
    for (const Op* op : llvm::reverse(part.ops)) {
      for (Value& result : op->results()) {
        Value* target = labels_.lookup(&result).target;
        const bool partial = absl::StrContains(result.name(), "@RENAME") ||
                             (!IsNamedAsGradient(result) && !IsLeaf(target));
        const bool spare = !result.HasUses() && !partial && IsLeaf(target) &&
                           !target->stop_gradient() && !targets.contains(target);
        if (!spare && std::ranges::none_of(result.uses(), leaves)) continue;
        if (!target || partial || !targets.insert(target).second)
          Note(found_.obstacle, result.name(),
               " is read outside it, and is no whole gradient of a value");
        part.gradients.push_back({&result, target});
      }
    }
    std::ranges::reverse(part.gradients);
  }

  void FindOddity(const BackwardPart& part) {
    std::vector<Value*> wanted;
    for (const auto [value, of] : part.gradients) {
      if (!of->stop_gradient() || !of->home()->persistable()) wanted.push_back(of);
    }
    const Flow flow(part.losses, wanted);
    for (const auto [value, of] : part.gradients) {
      if (!flow.Has(of)) Note(found_.oddity, "the flags stop the gradient ", value->name());
    }
    for (const Op* op : part.ops) {
      if (!IsDerived(*op) && !IsExplained(*op, flow))
        NoteOn(found_.oddity, *op, " does not follow from the forward part and its flags");
    }
  }

  bool IsExplained(const Op& op, const Flow& flow) const {
    if (IsSum(op) || op.Is("assign")) return true;
    if (!op.schema()) return false;
    if (!op.regions().empty()) {
      bool plain = HasTrait(op, Trait::kGradientRegion);
      Walk(*op.regions()[0], [&](const Op& inner) {
        plain &= inner.schema() && (RoleOf(inner) == Role::kGradient || IsOrdinaryGradient(inner) ||
                                    inner.type().str().starts_with("fill_") ||
                                    IsAny(inner, {kUndef, kYield, "increment"}));
      });
      return plain;
    }
    const Value* target = labels_.lookup(GradientRead(op)).target;
    const Op* likely = target ? target->op() : nullptr;
    if (RoleOf(op) != Role::kGradient) {
      const Value* operand = labels_.lookup(op.results().data()).target;
      return Transposes(op, likely) ||
             (operand && std::ranges::any_of(operand->uses(), [&](const Use& use) {
                return Transposes(op, &use.user());
              }));
    }
    const Op* forward = FindForwardOp(op, likely);
    return forward && std::ranges::all_of(op.schema()->outputs, [&](const SlotSchema& slot) {
             const Value* operand = forward->Input(slot.gradient_of.str());
             const Value* result = op.Output(slot.name.str());
             return flow.Has(operand) && flow.Passes(*forward)
                        ? result != nullptr
                        : slot.list || !result || !result->HasUses();
           });
  }

  const Block& top_;
  BackwardParts found_;
  llvm::DenseMap<const Value*, Label> labels_;
  llvm::DenseMap<const Op*, size_t> part_of_;
  llvm::DenseMap<const Op*, size_t> between_;  // Ops that read gradients, by the latest part.
  llvm::DenseMap<const Variable*, Value*> first_writes_;
  llvm::DenseMap<const Variable*, Value*> last_writes_;
};

}  // namespace

BackwardParts FindBackwardParts(const Graph& graph) { return Finder(graph).Run(); }

}  // namespace oarlock
