// A backtracking search. To explain a miss, the same search notes each failure and goes on, and the
// attempt with the fewest failures is reported.
#include "ir/match/matcher.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "ir/axis_rule.h"
#include "ir/match/node.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "support/raise.h"

namespace oarlock {
namespace {

using Node = Pattern::Node;

bool SameValue(const AttrValue& a, const AttrValue& b) {
  const auto same = [](double x, double y) {
    return static_cast<float>(x) == static_cast<float>(y);
  };
  if (a.floats.empty() && b.floats.empty())
    return a.strings == b.strings && a.ToInts() == b.ToInts();
  return std::ranges::equal(a.ToFloats(), b.ToFloats(), same);
}

std::string Show(const AttrValue* value) {
  if (!value) return "absent";
  if (value->kind == AttrKind::kBool) return value->ToInts() == Dims{0} ? "false" : "true";
  const std::string text = value->strings.empty()
                               ? absl::StrJoin(value->ToFloats(), ", ")
                               : absl::StrCat("\"", absl::StrJoin(value->strings, "\", \""), "\"");
  return IsList(value->kind) ? absl::StrCat("[", text, "]") : text;
}

// Paddle's `axis` only aligns operands of different ranks.
bool AxisIsIdle(const Op& op) {
  const Value* x = op.Input("X");
  const Value* y = op.Input("Y");
  const AxisRule* axes = op.schema()->axes;
  if (!axes || axes->broadcast.empty() || !x || !y || !x->type().ranked() || !y->type().ranked())
    return false;
  const auto [low, high] =
      std::minmax({x->type(), y->type()}, [](Type a, Type b) { return a.rank() < b.rank(); });
  return low.size() == 1 || op.attrs().Int("axis") == high.rank() - low.rank();
}

// On the way through the first choices.
void CollectOps(const Node& node, llvm::SmallPtrSetImpl<const Node*>& ops) {
  if ((node.kind == Node::kEither || node.kind == Node::kResult) && !node.operands.empty())
    return CollectOps(node.operands[0].node(), ops);
  if (node.kind != Node::kOp || !ops.insert(&node).second) return;
  for (const Pattern& operand : node.operands) CollectOps(operand.node(), ops);
  for (const auto& [slot, operand] : node.named_operands) CollectOps(operand.node(), ops);
}

// The result of `op` for which a root of a pattern would stand.
Value* ResultFor(const Node& root, const Op& op) {
  return root.kind == Node::kResult ? op.Output(root.slot.str(), root.index) : MainResult(op);
}

class Search {
 public:
  Search(Op& root, Rewriter& rewriter, llvm::function_ref<bool(const Match&)> accept)
      : root_(root), rewriter_(rewriter), accept_(accept) {}

  bool Run(const Pattern& pattern) {
    const bool several = pattern.node().kind == Node::kAll;
    roots_ = several ? std::span(pattern.node().operands) : std::span(&pattern, 1);
    llvm::SmallVector<Goal, 1> goals(roots_.size());
    for (size_t i = 0; i < goals.size(); ++i)
      goals[i] = {&roots_[i].node(), nullptr, nullptr,
                  i + 1 < goals.size() ? &goals[i + 1] : nullptr};
    goals[0].value = ResultFor(roots_[0].node(), root_);
    return goals[0].value && Solve(goals.data());
  }

  std::string Verdict() const {
    const bool near = best_.matched * 2 > best_.total ||
                      (best_.present == best_.total && best_.total > 1 && best_.failures == 1);
    if (!near || best_.reason.empty()) return {};
    return absl::StrCat(best_.matched, " of ", best_.total, " ops matched; ", best_.reason);
  }

 private:
  // The goals that remain form a list on the stack.
  struct Goal {
    const Node* node;
    Value* value;        // Null for a further root, which is yet to be found.
    const Node* reader;  // The op whose operand it is.
    const Goal* rest;
  };
  struct Failure {
    const Node* culprit;
    const Node* unvisited;
    std::string reason;
  };
  struct Attempt {
    int matched = -1;
    int present = 0;  // Ops of the right type.
    int total = 0;
    size_t failures = 0;
    bool has_form = false;  // At most other readers stand in its way.
    std::string reason;
  };

  bool explaining() const { return !accept_; }

  // Returns whether to go on.
  template <typename Reason>
  bool Fail(const Node* culprit, Reason reason, const Node* unvisited = nullptr) {
    if (explaining()) failures_.push_back({culprit, unvisited, reason()});
    return explaining();
  }

  bool Solve(const Goal* goal) {
    if (!goal) return Conclude();
    const size_t bindings = bindings_.size();
    const size_t failures = failures_.size();
    if (goal->value ? Step(*goal) : FindRoot(*goal)) return true;
    bindings_.truncate(bindings);
    failures_.resize(failures);
    return false;
  }

  // Tries the ops that lie below the parts which it shares with the earlier roots.
  bool FindRoot(const Goal& goal) {
    const std::vector<const Node*> nodes = NodesOf(*goal.node);
    llvm::SetVector<Op*> ops;
    bool shares = false;
    for (const Match::Binding& binding : bindings_) {
      if (!llvm::is_contained(nodes, binding.node)) continue;
      shares = true;
      if (binding.node->kind == Node::kOp) ops.insert(binding.value->op());
      for (const Use& use : binding.value->uses()) ops.insert(&use.user());
    }
    Require(shares || explaining(), "each root of a pattern must share a part with an earlier one");
    const auto has_part = [&](const Op* op) {
      return llvm::any_of(nodes, [&](const Node* node) { return HasWantedType(*node, *op); });
    };
    // Each step down takes another op of the pattern.
    for (size_t step = 0, next = 0; step < nodes.size(); ++step) {
      for (const size_t end = ops.size(); next < end; ++next) {
        for (const Value& result :
             has_part(ops[next]) ? ops[next]->results() : std::span<Value>()) {
          for (const Use& use : result.uses()) ops.insert(&use.user());
        }
      }
    }
    llvm::SmallVector<Op*> candidates(llvm::make_filter_range(ops, has_part));
    std::ranges::sort(candidates, [](const Op* a, const Op* b) { return a->IsBefore(*b); });
    for (const Op* op : candidates) {
      const Goal found{goal.node, ResultFor(*goal.node, *op), nullptr, goal.rest};
      if (found.value && !llvm::is_contained(Results(), found.value) && Solve(&found)) return true;
    }
    const auto reason = [] { return std::string("there is no op for a further root"); };
    return Fail(goal.node, reason, goal.node) && Solve(goal.rest);
  }

  // Of the roots that have been found.
  llvm::SmallVector<Value*, 1> Results() const {
    llvm::SmallVector<Value*, 1> results;
    for (const Pattern& root : roots_) {
      const auto* bound = std::ranges::find(bindings_, &root.node(), &Match::Binding::node);
      if (bound != bindings_.end()) results.push_back(bound->value);
    }
    return results;
  }

  bool Step(const Goal& goal) {
    const Node& node = *goal.node;
    Value& value = *goal.value;
    const auto* bound = std::ranges::find(bindings_, &node, &Match::Binding::node);
    if (bound != bindings_.end()) {
      const auto reason = [&] {
        return absl::StrCat("it reads ", value.name(), ", wanted ", bound->value->name());
      };
      return (bound->value == &value || Fail(goal.reader, reason)) && Solve(goal.rest);
    }
    if (node.kind == Node::kResult && !(value.op() && ResultFor(node, *value.op()) == &value)) {
      const auto reason = [&] {
        return absl::StrCat(value.name(), " is not the result ", node.slot, "[", node.index, "]");
      };
      return Fail(goal.reader, reason, &node) && Solve(goal.rest);
    }
    if (node.kind == Node::kOp &&
        !(value.op() && HasWantedType(node, *value.op()) && MainResult(*value.op()) == &value)) {
      const auto reason = [&] {
        return absl::StrCat(value.name(), value.op() ? " comes from " : " is an argument",
                            value.op() ? value.op()->type().str() : "", ", wanted ",
                            node.types.at(0));
      };
      return Fail(&node, reason, &node) && Solve(goal.rest);
    }
    bindings_.push_back({&node, &value});
    const Node* culprit = node.kind == Node::kOp ? &node : goal.reader;
    for (const Node::Condition& condition : node.conditions) {
      const auto reason = [&] {
        return absl::StrCat(value.name(), " is ", value.type(), ", wanted ", condition.wanted);
      };
      if (!condition.holds(value) && !Fail(culprit, reason)) return false;
    }
    switch (node.kind) {
      case Node::kAny:
        return Solve(goal.rest);
      case Node::kOp:
        return CheckAttrs(node, *value.op()) && StepOperands(goal);
      case Node::kEither:
        return std::ranges::any_of(node.operands, [&](const Pattern& choice) {
          const Goal chosen{&choice.node(), &value, goal.reader, goal.rest};
          return Solve(&chosen);
        });
      case Node::kResult: {
        const Goal of_op{&node.operands[0].node(), MainResult(*value.op()), goal.reader, goal.rest};
        return of_op.value && Solve(&of_op);
      }
      case Node::kAll:
        Raise(Invalid("several roots cannot be an operand"));
      default:
        return CheckConstant(node, value, culprit) && Solve(goal.rest);
    }
  }

  static bool HasWantedType(const Node& node, const Op& op) {
    if (node.user_op) return op.schema() && op.schema()->user == node.user_op->user;
    return llvm::is_contained(node.types, op.type()) && op.regions().empty();
  }

  bool CheckConstant(const Node& node, const Value& value, const Node* culprit) {
    if (node.kind == Node::kScalar && value.type().size() != 1)
      return Fail(culprit, [&] {
        return absl::StrCat(value.name(), " is ", value.type(), ", wanted one element");
      });
    // Beside a tensor of lower rank it would add axes, which a replacement without it lacks.
    if (node.kind == Node::kScalar && value.type().rank() > 0 &&
        !MainResult(root_)->type().ranked())
      return Fail(culprit, [&] {
        return absl::StrCat(value.name(), " is ", value.type(), ", and may raise an unknown rank");
      });
    const Tensor& constant = bindings_.back().constant = rewriter_.Constant(value);
    const DType dtype = constant.dtype();
    const bool numbers = constant && (node.kind == Node::kConstant || dtype == DType::kBool ||
                                      IsInteger(dtype) || (IsFloat(dtype) && SizeOf(dtype) > 1));
    // An activation in the place of a weight makes another pattern, not a near miss.
    if (!numbers && node.kind == Node::kConstant && value.op()) return false;
    if (!numbers)
      return Fail(culprit, [&] { return absl::StrCat(value.name(), " is not a constant"); });
    if (!node.value) return true;
    const double found = constant.ToDoubles().at(0);
    const double tolerance = IsFloat(dtype) ? node.tolerance * std::abs(*node.value) : 0;
    return found == *node.value || std::abs(found - *node.value) <= tolerance || Fail(culprit, [&] {
             return absl::StrCat(value.name(), " is ", found, ", wanted ", *node.value);
           });
  }

  bool CheckAttrs(const Node& node, const Op& op) {
    const auto check = [&](const Attr& wanted) {
      const AttrValue* found = op.attrs().Find(wanted.name.str());
      return (found && SameValue(*found, wanted.value)) || Fail(&node, [&] {
               return absl::StrCat(op.type(), ".", wanted.name, " is ", Show(found), ", wanted ",
                                   Show(&wanted.value));
             });
    };
    if (!std::ranges::all_of(node.attrs, check)) return false;
    if (node.any_attrs || !op.schema()) return true;
    return std::ranges::all_of(op.schema()->defaults, [&](const Attr& attr) {
      return FindAttr(node.attrs, attr.name.str()) ||
             llvm::is_contained(node.free_attrs, attr.name) ||
             (attr.name == "axis" && AxisIsIdle(op)) || check(attr);
    });
  }

  bool StepOperands(const Goal& goal) {
    const Node& node = *goal.node;
    const Op& op = *goal.value->op();
    llvm::SmallVector<Goal, 6> goals;
    llvm::SmallVector<const Use*, 6> taken;
    const auto add = [&](Symbol slot, size_t index, const Pattern& operand) {
      Value* value = op.Input(slot.str(), index);
      if (!value)
        return Fail(
            &node, [&] { return absl::StrCat(op.type(), " has no input ", slot); },
            &operand.node());
      taken.push_back(&op.Inputs(slot.str())[index]);
      goals.push_back({&operand.node(), value, &node, nullptr});
      return true;
    };
    if (!node.operands.empty()) {
      if (!op.schema()) return false;
      const auto slots = PositionalSlots(*op.schema(), node.operands.size());
      if (slots.size() != node.operands.size()) return false;
      for (size_t i = 0; i < slots.size(); ++i) {
        if (!add(slots[i].first, slots[i].second, node.operands[i])) return false;
      }
    }
    const bool commutes =
        goals.size() == 2 && goals[0].value != goals[1].value && HasTrait(op, Trait::kCommutative);
    for (const auto& [slot, operand] : node.named_operands) {
      if (!add(slot, 0, operand)) return false;
    }
    for (const Use& use : op.operands()) {
      if (node.any_inputs) break;
      if (!use.get() || llvm::is_contained(taken, &use)) continue;
      if (!Fail(&node, [&] {
            return absl::StrCat(op.type(), " also reads ", use.get()->name(), " as ",
                                op.SlotOf(use).name);
          }))
        return false;
      break;
    }
    for (size_t i = 0; i < goals.size(); ++i)
      goals[i].rest = i + 1 < goals.size() ? &goals[i + 1] : goal.rest;
    if (Solve(goals.empty() ? goal.rest : goals.data())) return true;
    if (!commutes) return false;
    std::swap(goals[0].value, goals[1].value);
    return Solve(goals.data());
  }

  // A result of an inner op that is read outside the match.
  const Use* FindOutsideUse(const Op& op) const {
    for (const Value& result : op.results()) {
      for (const Use& use : result.uses()) {
        const auto is_user = [&](const Match::Binding& binding) {
          return binding.node->kind == Node::kOp && binding.value->op() == &use.user();
        };
        if (std::ranges::none_of(bindings_, is_user)) return &use;
      }
    }
    return nullptr;
  }

  bool Conclude() {
    const size_t failures = failures_.size();
    const llvm::SmallVector<Value*, 1> results = Results();
    for (const Match::Binding& binding : bindings_) {
      const Op* op = binding.value->op();
      if (binding.node->kind != Node::kOp || binding.node->shared || failures > 0 ||
          std::ranges::count(results, op, &Value::op) > 0)
        continue;
      const Use* use = FindOutsideUse(*op);
      const auto reason = [&] {
        if (use->user().Is(kYield) || use->user().Is("fetch"))
          return absl::StrCat(use->get()->name(), " is an output");
        return absl::StrCat(use->get()->name(), " is also read by ", use->user().type(), " at ",
                            rewriter_.record().SiteOf(use->user()).ToString());
      };
      if (use && !Fail(binding.node, reason)) return false;
    }
    if (!explaining())
      return accept_(Match(root_, std::span(bindings_.data(), bindings_.size()),
                           std::span(results.data(), results.size())));
    Score(/*has_form=*/failures == 0);
    failures_.resize(failures);
    return false;
  }

  void Score(bool has_form) {
    llvm::SmallPtrSet<const Node*, 16> ops;
    Attempt attempt{.matched = 0, .failures = failures_.size(), .has_form = has_form};
    for (const Match::Binding& binding : bindings_) {
      if (binding.node->kind != Node::kOp) continue;
      ops.insert(binding.node);
      ++attempt.present;
      attempt.matched += std::ranges::count(failures_, binding.node, &Failure::culprit) == 0;
    }
    for (const Failure& failure : failures_) {
      if (failure.unvisited) CollectOps(*failure.unvisited, ops);
    }
    attempt.total = static_cast<int>(ops.size());
    if (!failures_.empty()) attempt.reason = failures_[0].reason;
    const auto rank = [](const Attempt& a) {
      return std::tuple(a.matched >= 0 && a.failures == 0, a.has_form, a.matched, a.present,
                        -static_cast<int>(a.failures));
    };
    if (rank(attempt) > rank(best_)) best_ = std::move(attempt);
  }

  Op& root_;
  std::span<const Pattern> roots_;
  Rewriter& rewriter_;
  llvm::function_ref<bool(const Match&)> accept_;  // Null when explaining.
  llvm::SmallVector<Match::Binding, 8> bindings_;
  std::vector<Failure> failures_;
  Attempt best_;
};

}  // namespace

bool MatchAt(const Pattern& pattern, Op& root, Rewriter& rewriter,
             llvm::function_ref<bool(const Match&)> accept) {
  return Search(root, rewriter, accept).Run(pattern);
}

std::string ExplainNearMiss(const Pattern& pattern, Op& root, Rewriter& rewriter) {
  Search search(root, rewriter, nullptr);
  search.Run(pattern);
  return search.Verdict();
}

}  // namespace oarlock
