#include "ir/match/rule.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "ir/match/matcher.h"
#include "ir/match/node.h"
#include "ir/match/result.h"
#include "ir/user_ops.h"
#include "llvm/ADT/DenseMap.h"
#include "support/interrupt.h"
#include "support/raise.h"

namespace oarlock {
namespace {

using Node = Pattern::Node;

class Driver {
 public:
  explicit Driver(Rewriter& rewriter) : rewriter_(rewriter) {}

  absl::Status Add(const Rule& rule, const Node& root) {
    if ((root.kind == Node::kAll || root.kind == Node::kResult) && !root.operands.empty())
      return Add(rule, root.operands[0].node());
    OARLOCK_REQUIRE(root.kind == Node::kOp || root.kind == Node::kEither, "the pattern of ",
                    rule.name, " must start with an op");
    if (root.kind == Node::kEither) {
      for (const Pattern& choice : root.operands) OARLOCK_RETURN_IF_ERROR(Add(rule, choice.node()));
    }
    for (Symbol type : root.types) {
      if (root.user_op) type = Adopt(rewriter_.graph(), *root.user_op).type;
      std::vector<const Rule*>& rules = rules_[type.key()];
      if (!llvm::is_contained(rules, &rule)) rules.push_back(&rule);
    }
    return absl::OkStatus();
  }

  absl::Status Run() {
    const std::vector<Op*> ops = EditableOps(rewriter_.graph());
    constexpr size_t kRewritesPerOp = 10;
    size_t budget = kRewritesPerOp * ops.size() + 100;
    for (Op* op : llvm::reverse(ops)) Push(*op);
    while (!worklist_.empty() && !rewriter_.record().AtLimit()) {
      OARLOCK_RETURN_IF_ERROR(CheckInterrupt());
      Op& op = *worklist_.back();
      worklist_.pop_back();
      queued_[op.id()] = false;
      if (op.erased() || !Visit(op)) continue;
      if (--budget == 0) return NoConvergence();
      for (Op* touched : llvm::reverse(rewriter_.touched())) PushWithReaders(*touched);
    }
    return absl::OkStatus();
  }

 private:
  void Push(Op& op) {
    if (op.erased() || !rules_.contains(op.type().key())) return;
    if (op.id() >= queued_.size()) queued_.resize(rewriter_.graph().op_id_bound());
    if (queued_[op.id()]) return;
    queued_[op.id()] = true;
    worklist_.push_back(&op);
  }

  // A pattern that has the op inside ends along its chain of sole readers.
  void PushWithReaders(Op& touched) {
    constexpr int kDeepestPattern = 8;
    llvm::SmallVector<Op*, kDeepestPattern> chain = {&touched};
    while (chain.size() < kDeepestPattern && !touched.erased()) {
      const Value* result = MainResult(*chain.back());
      if (!result || !result->HasOneUse()) break;
      chain.push_back(&(*result->uses().begin()).user());
    }
    for (Op* op : llvm::reverse(chain)) Push(*op);
  }

  bool Visit(Op& op) {
    for (const Rule* rule : rules_.find(op.type().key())->second) {
      bool matched = false;
      const auto apply = [&](const Match& match) {
        matched = true;
        return rewriter_.Apply(rule->name, op, [&] { return rule->rewrite(match, rewriter_); });
      };
      rewriter_.Announce(rule->name, &op);
      const bool applied = MatchAt(rule->source, op, rewriter_, apply);
      rewriter_.Announce(rule->name, nullptr);
      if (applied) return true;
      if (matched || !rewriter_.explaining()) continue;
      const std::string miss = ExplainNearMiss(rule->source, op, rewriter_);
      if (!miss.empty()) rewriter_.Apply(rule->name, op, [&] { return rewriter_.Decline(miss); });
    }
    return false;
  }

  absl::Status NoConvergence() const {
    constexpr size_t kRecent = 20;
    const std::span<const Rewrite> rewrites = rewriter_.record().rewrites();
    std::set<std::string_view> names;
    for (const Rewrite& rewrite : rewrites.last(kRecent)) names.insert(rewrite.pattern.str());
    return absl::AbortedError(absl::StrCat(
        "the rules do not converge: ", absl::StrJoin(names, " and "), " still fired at ",
        rewrites.back().site.ToString(), " as rewrite ", rewrites.back().number));
  }

  Rewriter& rewriter_;
  llvm::DenseMap<const void*, std::vector<const Rule*>> rules_;  // By op type.
  std::vector<Op*> worklist_;
  std::vector<bool> queued_;  // By op id.
};

}  // namespace

Rule::Rule(Symbol name, Pattern source, Function rewrite)
    : name(name), source(std::move(source)), rewrite(std::move(rewrite)) {}

Rule::Rule(Symbol name, Pattern source, Pattern result)
    : Rule(name, std::move(source), [result](const Match& match, Rewriter& rewriter) {
        return ReplaceByResult(result, rewriter, match.root(), &match);
      }) {
  this->result = std::move(result);
}

absl::Status ApplyRules(Rewriter& rewriter, std::span<const Rule> rules) {
  Driver driver(rewriter);
  for (const Rule& rule : rules) {
    // So that it knows the ops that a file has defined in the same way.
    for (const Node* node : NodesOf(rule.source.node())) {
      if (node->user_op) Adopt(rewriter.graph(), *node->user_op);
    }
    OARLOCK_RETURN_IF_ERROR(driver.Add(rule, rule.source.node()));
  }
  return Catching([&] { return driver.Run(); });
}

}  // namespace oarlock
