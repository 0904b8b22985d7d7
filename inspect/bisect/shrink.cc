// It starts from the program just before the rewrite, and from the one pass. A window around the
// suspect's ops grows until it fails in the same way, on the values that the whole program has at
// its edge. Then ever smaller runs of its ops are taken out.
#include "inspect/bisect/shrink.h"

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "converters/model_weights.h"
#include "ir/regions.h"
#include "ir/text/parser.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::bisect {
namespace {

using Ops = std::vector<const Op*>;

constexpr int kWidestWindow = 16;
// After this, it settles for what it has.
constexpr absl::Duration kBudget = absl::Seconds(60);
// A few ops take a moment, and each candidate that hangs costs its whole time limit.
constexpr double kHangShare = 0.05;
constexpr double kShortestHang = 0.25;

bool IsSameFailure(const Finding& first, const Finding& again) {
  const Fault& a = first.suspect.fault;
  const Fault& b = again.suspect.fault;
  // Where in its loop a hung pass is stopped is chance.
  return a.kind == b.kind && a.pass == b.pass && (a.kind == "hang" || a.pattern == b.pattern) &&
         (again.needs_values || !first.needs_values);
}

class Shrinker {
 public:
  Shrinker(const Subject& subject, const Finding& finding, absl::Time deadline)
      : subject_(subject), finding_(finding), deadline_(deadline), keys_(KeysOf(*subject.graph)) {
    Walk(subject.graph->top(), [&](const Op& op) {
      if (!op.Is(kYield) && !op.Is(kUndef)) all_.push_back(&op);
    });
  }

  absl::StatusOr<std::optional<Extract>> Run() {
    Ops ops;
    for (int radius = 0; radius <= kWidestWindow && !best_; radius = std::max(2 * radius, 1))
      OARLOCK_RETURN_IF_ERROR(Widen(ops, Window(radius)));
    // In a loop a window gets made-up operands, which may not fit together. The whole body does
    // not.
    if (!best_ && !ops.empty()) OARLOCK_RETURN_IF_ERROR(Widen(ops, Body()));
    if (!best_) OARLOCK_RETURN_IF_ERROR(Widen(ops, OpsOf(subject_.graph->top())));
    if (!best_) return std::nullopt;
    for (size_t run = (ops.size() + 1) / 2; run > 0;) {
      const size_t size = ops.size();
      for (size_t end = size; end > 0 && ops.size() > run; end -= std::min(end, run)) {
        Ops fewer = ops;
        fewer.erase(fewer.begin() + (end - std::min(end, run)), fewer.begin() + end);
        OARLOCK_ASSIGN_OR_RETURN(const bool fails, Fails(fewer));
        if (fails) ops = std::move(fewer);
      }
      if (run > 1 || ops.size() == size) run = run == 1 ? 0 : (std::min(run, ops.size()) + 1) / 2;
    }
    return std::move(best_);
  }

 private:
  absl::Status Widen(Ops& ops, const Ops& wider) {
    if (wider == ops) return absl::OkStatus();
    ops = wider;
    return Fails(ops).status();
  }

  Ops OpsOf(const Block& block) const {
    Ops ops = all_;
    std::erase_if(ops, [&](const Op* op) { return &op->block() != &block; });
    return ops;
  }

  // The suspect's block, but for the ops on arrays and scopes, which cannot be fed.
  Ops Body() const {
    Ops ops = OpsOf(Window(0).back()->block());
    std::erase_if(ops, [](const Op* op) {
      return std::ranges::any_of(
          op->operands(), [](const Use& use) { return use.get() && !use.get()->type().dense(); });
    });
    return ops;
  }

  // The ops within `radius` steps of the suspect's, and the constants that they read.
  Ops Window(int radius) const {
    llvm::DenseSet<const Op*> inside;
    for (const Op* op : all_) {
      const auto is_named = [&](const Value& result) {
        return llvm::is_contained(finding_.suspect.names, result.name());
      };
      if (ControlRegions(*op).empty() && std::ranges::any_of(op->results(), is_named))
        inside.insert(op);
    }
    for (int step = 0; step <= radius; ++step) {
      const bool last = step == radius;
      const auto add = [&](const Op* op) {
        if (op && ControlRegions(*op).empty() && !op->Is("feed") && !op->Is("fetch") &&
            (!last || op->operands().empty())) {
          inside.insert(op);
        }
      };
      for (const Op* op : Ops(inside.begin(), inside.end())) {
        for (const Use& use : op->operands()) add(use.get() ? Source(*use.get()).op() : nullptr);
        for (const Value& result : op->results()) {
          for (const Use& use : result.uses()) add(use.user().Is(kYield) ? nullptr : &use.user());
        }
      }
    }
    Ops ops = all_;
    std::erase_if(ops, [&](const Op* op) { return !inside.contains(op); });
    return ops;
  }

  // One run serves all smaller sets of these ops too.
  absl::Status ObserveOperands(const Ops& ops) {
    std::vector<std::string> keys;
    for (const Op* op : ops) {
      for (const Use& use : op->operands()) {
        const Value* value = use.get() ? &Source(*use.get()) : nullptr;
        if (keys_.contains(value) && observed_.try_emplace(keys_.lookup(value)).second)
          keys.push_back(keys_.lookup(value));
      }
    }
    if (keys.empty()) return absl::OkStatus();
    Subject plain = subject_;
    plain.pipeline.clear();
    OARLOCK_ASSIGN_OR_RETURN(
        const Trial trial,
        RunTrial(plain, {.run = true, .observe = keys, .run_timeout = plain.first_run_timeout}));
    for (const auto& [key, tensor] : trial.observed) observed_[key] = tensor.Copy();
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Fails(const Ops& ops) {
    if (ops.empty() || absl::Now() > deadline_) return false;
    // Even where the values do not matter, they have shapes that fit together.
    if (finding_.needs_values || ops.size() <= 4 * kWidestWindow)
      OARLOCK_RETURN_IF_ERROR(ObserveOperands(ops));
    const auto value_of = [&](const Value& value) {
      if (value.kind() == ValueKind::kInput) return FindTensor(subject_.inputs, value.name());
      const auto found = observed_.find(keys_.lookup(&value));
      return found == observed_.end() ? Tensor() : found->second;
    };
    absl::StatusOr<Extract> extract = ExtractOps(*subject_.graph, ops, value_of);
    if (!extract.ok()) return false;
    if (auto all = CompleteInputs(*extract->graph, extract->inputs, subject_.seed); all.ok())
      extract->inputs = *std::move(all);
    Subject candidate = subject_;
    candidate.graph = extract->graph.get();
    candidate.inputs = extract->inputs;
    const absl::StatusOr<Verdict> verdict = Search(std::move(candidate));
    if (!verdict.ok() || !verdict->finding || !IsSameFailure(finding_, *verdict->finding))
      return false;
    best_ = *std::move(extract);
    return true;
  }

  const Subject& subject_;
  const Finding& finding_;
  const absl::Time deadline_;
  const ValueKeys keys_;
  Ops all_;
  std::map<std::string, Tensor> observed_;
  std::optional<Extract> best_;
};

}  // namespace

absl::StatusOr<std::optional<Shrunk>> Shrink(Subject subject, const Finding& finding) {
  const absl::Time deadline = absl::Now() + kBudget;
  subject.fix_shapes = finding.fix_shapes;
  const std::string whole =
      absl::StrJoin(subject.pipeline, ",",
                    [](std::string* text, const PipelineStep& step) { text->append(step.text); });
  std::vector<std::pair<int64_t, std::string>> attempts;
  for (const int64_t start : finding.starts) attempts.emplace_back(start, finding.suspect.step);
  attempts.emplace_back(0, whole);
  for (const auto& [start, pipeline] : attempts) {
    OARLOCK_ASSIGN_OR_RETURN(const Trial trial,
                             RunTrial(subject, {.rewrites = start, .keep = true}));
    const absl::StatusOr<std::unique_ptr<Graph>> graph = ParseGraph(trial.program, "the program");
    if (!trial.ok() || !graph.ok() || !SetWeights(**graph, trial.weights).ok()) continue;
    Subject part = subject;
    part.graph = graph->get();
    part.fix_shapes = false;
    part.passes_only = finding.in_passes;
    // Out of its context, a loop may never end.
    part.first_run_timeout = absl::ToDoubleSeconds(kBudget) / 3;
    OARLOCK_ASSIGN_OR_RETURN(part.pipeline, ParsePipeline(pipeline));
    if (finding.suspect.fault.kind == "hang")
      part.timeout = std::max(kHangShare * subject.timeout, kShortestHang);
    OARLOCK_ASSIGN_OR_RETURN(std::optional<Extract> small, Shrinker(part, finding, deadline).Run());
    if (small) return Shrunk{*std::move(small), pipeline.empty() ? "none" : pipeline};
  }
  return std::nullopt;
}

}  // namespace oarlock::bisect
