// Goes through the forms of a rule. Each is proved with open sizes, and run at some: those that
// cannot be proved at the sizes that Z3 suspects, and a few others to find what floats do.
#include "verify/prove/rules.h"

#include <chrono>

#include "ir/builder.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "verify/prove/instance.h"
#include "verify/prove/search.h"

namespace oarlock {
namespace {

using prove::Instance;

constexpr int64_t kMaxForms = 3000;        // That the pattern takes.
constexpr int64_t kMaxAttempts = 200'000;  // With those that it does not.
constexpr int kMaxSearches = 48;
constexpr int kSearchesPerVariant = 2;  // Of forms that are proved.

class RuleProver {
 public:
  RuleProver(const Pass& pass, const Rule& rule, DType dtype)
      : pass_(pass), rule_(rule), dtype_(dtype) {}

  absl::Status Run(RuleVerdict& verdict) {
    if (!rule_.result)
      Doubt("its result is computed by code; opt --prove proves each rewrite that it makes");
    int64_t attempts = 0;
    bool more = true;
    for (; more && !counterexample_.before; more = choices_.Advance()) {
      OARLOCK_RETURN_IF_ERROR(CheckInterrupt());
      if (forms_ >= kMaxForms || ++attempts > kMaxAttempts ||
          (!doubt_.empty() && searches_ >= kMaxSearches))
        break;
      OARLOCK_RETURN_IF_ERROR(TryForm());
    }
    if (more) Doubt("it has too many forms; fix some ranks with where(shape=...)");
    if (forms_ == 0) Doubt(absl::StrCat("it applies to no operands: ", refusal_));
    verdict.kind = counterexample_.before ? RuleVerdict::kRefuted
                   : doubt_.empty()       ? RuleVerdict::kProved
                                          : RuleVerdict::kUnknown;
    verdict.reason = counterexample_.before ? difference_ : doubt_.empty() ? Meaning() : doubt_;
    if (!counterexample_.before) verdict.hazards = std::move(hazards_);
    verdict.counterexample = std::move(counterexample_);
    return absl::OkStatus();
  }

 private:
  std::string Meaning() const {
    return absl::StrCat(
        "equal shapes and values over the reals, for all sizes and broadcasts, at every rank up "
        "to ",
        prove::kMaxProvedRank, ", and for all attribute values that the pattern admits (",
        Count(forms_, "form"), " in ", dtype_,
        declined_ > 0 ? absl::StrCat("; it declines ", declined_, " more") : "", ")");
  }

  void Doubt(std::string reason) {
    if (doubt_.empty()) doubt_ = std::move(reason);
  }

  static std::string Operands(const Instance& instance) {
    std::string text;
    for (const Value* input : instance.graph->top().arguments())
      absl::StrAppend(&text, text.empty() ? "" : ", ", input->name(), " of rank ",
                      input->type().rank());
    return text;
  }

  absl::Status TryForm() {
    const absl::StatusOr<Instance> open =
        MakeInstance(rule_, choices_, {dtype_, rule_.result.has_value()});
    if (!open.ok() || !open->declined.empty()) {
      declined_ += open.ok();
      if (refusal_.empty() || open.ok())
        refusal_ = open.ok() ? open->declined : open.status().message();
      return absl::OkStatus();
    }
    // A condition in code can be asked only about a form without open sizes.
    const auto is_static = [](const Value* input) { return input->type().IsStatic(); };
    if (!open->matches && std::ranges::all_of(open->graph->top().arguments(), is_static))
      return absl::OkStatus();
    ++forms_;
    if (!open->unbounded.empty()) Doubt(open->unbounded);
    prove::Proof proof{.proved = true};
    size_t root = 0;
    while (rule_.result && root < open->old_values.size() &&
           (proof = prover_.Prove(open->ClaimOf(root))).proved)
      ++root;
    const bool proved = proof.proved && rule_.result;
    if (!proof.proved) Doubt(absl::StrCat(proof.reason, ", for ", Operands(*open)));
    if (proved && (++tried_[open->variant] > kSearchesPerVariant || searches_ >= kMaxSearches / 2))
      return absl::OkStatus();
    ++searches_;
    std::vector<prove::Lengths> sizes = prover_.Suggest(open->ClaimOf(0));
    if (proved && !sizes.empty()) sizes.resize(1);
    // The plainest sizes make the best example, and Z3's own are the likeliest after those.
    sizes.insert(sizes.begin() + std::min<size_t>(sizes.size(), 1), proof.suspects.begin(),
                 proof.suspects.end());
    if (sizes.empty()) sizes.emplace_back();
    for (const prove::Lengths& lengths : sizes) {
      if (!counterexample_.before) OARLOCK_RETURN_IF_ERROR(Search(lengths, proved));
    }
    return absl::OkStatus();
  }

  // Null if the rule does not apply.
  absl::StatusOr<std::unique_ptr<Graph>> Rewritten(const Graph& before,
                                                   const prove::Lengths& lengths) {
    if (rule_.result) {
      absl::StatusOr<Instance> after = MakeInstance(rule_, choices_, {dtype_, true, &lengths});
      if (!after.ok() || !after->declined.empty()) return nullptr;
      after->Finish();
      return std::move(after->graph);
    }
    // A rule in Python reports its failures through the function of its pass.
    Pass alone{.name = pass_.name, .rules = {rule_}};
    if (pass_.name == rule_.name) alone.function = pass_.function;
    std::unique_ptr<Graph> after = Clone(before);
    ManagerOptions options{.evaluate = EvaluateOp};
    options.record.limit = 1;
    PassManager manager(*after, options);
    OARLOCK_RETURN_IF_ERROR(manager.Run(Pipeline{{.pass = &alone, .goal = Goal::kRun}}));
    return manager.record().rewrites().empty() ? nullptr : std::move(after);
  }

  absl::Status Search(const prove::Lengths& lengths, bool proved) {
    absl::StatusOr<Instance> before =
        MakeInstance(rule_, choices_, {dtype_, false, &lengths, !rule_.result});
    constexpr int64_t kMaxElements = 1 << 16;
    const auto is_large = [](const Value* input) { return input->type().size() > kMaxElements; };
    if (!before.ok() || !before->matches ||
        std::ranges::any_of(before->graph->top().arguments(), is_large))
      return absl::OkStatus();
    before->Finish();
    OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Graph> after, Rewritten(*before->graph, lengths));
    if (!after) return absl::OkStatus();
    prove::Findings findings = prove::Search(*before->graph, *after, proved);
    hazards_.merge(findings.hazards);
    if (!findings.witness) return absl::OkStatus();
    difference_ = findings.witness->text;
    counterexample_ = {std::move(before->graph), std::move(after),
                       std::move(findings.witness->inputs)};
    return absl::OkStatus();
  }

  const Pass& pass_;
  const Rule& rule_;
  const DType dtype_;
  prove::Prover prover_;
  prove::Choices choices_;
  int64_t forms_ = 0;
  int64_t declined_ = 0;
  int searches_ = 0;
  std::map<std::string, int> tried_;  // By variant.
  std::string doubt_;                 // The first reason against a proof.
  std::string refusal_;
  std::set<std::string> hazards_;
  std::string difference_;
  Counterexample counterexample_;
};

}  // namespace

absl::StatusOr<RuleVerdict> ProveRule(const Pass& pass, const Rule& rule, DType dtype) {
  const auto start = std::chrono::steady_clock::now();
  RuleVerdict verdict{std::string(rule.name.str())};
  OARLOCK_RETURN_IF_ERROR(InContext(RuleProver(pass, rule, dtype).Run(verdict), verdict.rule));
  verdict.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return verdict;
}

}  // namespace oarlock
