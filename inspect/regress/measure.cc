#include "inspect/regress/measure.h"

#include "converters/pir/pir.h"
#include "inspect/bisect/bisect.h"
#include "inspect/regress/files.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "passes/manager.h"
#include "passes/memory/planner.h"
#include "runtime/compile.h"
#include "runtime/evaluate.h"
#include "runtime/inputs/random.h"
#include "verify/case.h"
#include "verify/check/check.h"
#include "verify/precision/error.h"

namespace oarlock::regress {
namespace {

constexpr size_t kLongestMessage = 1000;

std::map<std::string, int64_t> CountOps(const Graph& graph, int64_t& total) {
  std::map<std::string, int64_t> counts;
  total = 0;
  Walk(graph.top(), [&](const Op& op) {
    if (op.Is(kYield) || op.Is(kUndef)) return;
    ++counts[std::string(op.type().str())];
    ++total;
  });
  return counts;
}

std::map<std::string, std::vector<Site>> SitesOf(const Record& record) {
  std::map<std::string, std::vector<Site>> sites;
  for (const Rewrite& rewrite : record.rewrites()) {
    const bool unnamed = rewrite.pattern == rewrite.pass;
    std::vector<Site>& list =
        sites[absl::StrCat(rewrite.pass, unnamed ? "" : absl::StrCat("/", rewrite.pattern))];
    const auto& ops = rewrite.removed.empty() ? rewrite.added : rewrite.removed;
    // Edits outside Rewriter::Apply are one rewrite without a root, wherever they were made.
    if (unnamed && rewrite.site == Site() && !ops.empty()) {
      for (const Op* op : ops) list.push_back(record.SiteOf(*op));
    } else {
      list.push_back(rewrite.site);
    }
  }
  for (auto& [pattern, list] : sites) std::ranges::sort(list);
  return sites;
}

absl::Status Differs(const Deviation& deviation, std::string_view context) {
  OARLOCK_REQUIRE(!deviation.beyond_rounding, context, deviation.value, " ", deviation.text);
  return absl::OkStatus();
}

class Measurement {
 public:
  Measurement(const Task& task, Parent& parent) : task_(task), parent_(parent) {}

  Row Run() && {
    if (!Do(kLoad, &Measurement::Load)) return row_;
    Do(kRoundTrip, &Measurement::RoundTrip);
    if (!Do(kPipeline, &Measurement::Optimize)) return row_;
    Do(kFlags, &Measurement::Flags);
    Do(kNumerics, &Measurement::Numerics);
    Do(kPlan, &Measurement::Plan);
    return row_;
  }

 private:
  void Announce(Check check, std::string_view where) const {
    Row left{.verdicts = row_.verdicts, .messages = row_.messages};
    left.verdicts[check] = kCrash;
    left.messages[check] = where;
    parent_.Note(RowText(left));
  }

  // kUnimplemented skips.
  bool Settle(Check check, const absl::Status& status) {
    row_.verdicts[check] = status.ok() ? kPass : absl::IsUnimplemented(status) ? kSkip : kFail;
    row_.messages[check] = status.message().substr(0, kLongestMessage);
    return status.ok();
  }

  bool Do(Check check, absl::Status (Measurement::*stage)()) {
    Announce(check, "");
    const absl::Status status = (this->*stage)();
    return Settle(check, status);
  }

  absl::Status Load() {
    OARLOCK_ASSIGN_OR_RETURN(case_, ReadCase(task_.path));
    OARLOCK_ASSIGN_OR_RETURN(inputs_, case_.Inputs());
    absl::StatusOr<Model> model = LoadModel(case_.program, case_.weights);
    if (!model.ok()) return Invalid(model.status().message());
    model_ = *std::move(model);
    return absl::OkStatus();
  }

  absl::Status RoundTrip() { return CheckRoundTrip(model_); }

  absl::Status Prepare() {
    if (IsPir(*model_.graph)) {
      absl::StatusOr<std::unique_ptr<Graph>> lowered = LowerPir(*model_.graph);
      if (!lowered.ok()) return Unsupported(lowered.status().message());
      model_.graph = *std::move(lowered);
    }
    Graph& graph = *model_.graph;
    if (task_.random_weights && AddRandomWeights(graph, 0).ok())
      OARLOCK_RETURN_IF_ERROR(InferTypes(graph).status());
    if (!case_.fetch.empty()) OARLOCK_RETURN_IF_ERROR(SetOutputs(graph, case_.fetch));
    pipeline_text_ = task_.pipeline.empty() ? DefaultRunPipeline(graph) : task_.pipeline;
    OARLOCK_ASSIGN_OR_RETURN(pipeline_, ParsePipeline(pipeline_text_));
    absl::StatusOr<std::vector<NamedTensor>> inputs = CompleteInputs(graph, inputs_, 0);
    if (!inputs.ok() && !inputs_.empty()) return InContext(inputs.status(), "inputs.npz");
    has_data_ = !inputs_.empty();
    if (inputs.ok()) inputs_ = *std::move(inputs);
    result_ = Clone(graph);
    if (WantsFixedShapes(pipeline_)) FixShapes(*result_, inputs_).IgnoreError();
    return absl::OkStatus();
  }

  absl::Status Optimize() {
    OARLOCK_RETURN_IF_ERROR(Prepare());
    Checker checker(*result_, {.allow_unchecked = task_.allow_unchecked,
                               .batches = {inputs_},
                               .stop = false,
                               .prove = task_.prove,
                               .each_rewrite = task_.check});
    const bool lossy = std::ranges::any_of(
        pipeline_, [](const PipelineStep& step) { return step.MaxError().has_value(); });
    const Pass* pass = nullptr;
    ManagerOptions options{.evaluate = EvaluateOp, .measuring = {{&inputs_, size_t{has_data_}}}};
    options.before_pass = [&](const PipelineStep& step) {
      pass = step.pass;
      changes_flags_ |= pass->changes_flags || pass->is_edit;
      Announce(kPipeline, absl::StrCat("in the pass ", pass->name));
    };
    PassManager manager(*result_, task_.check || lossy ? checker.Watch(options) : options);
    const absl::Status status = manager.Run(pipeline_);
    if ((task_.check || lossy) && (status.ok() || !checker.status().ok())) {
      Announce(task_.check ? kRewrites : kNumerics, "");
      const absl::Status checked = checker.Finish(status, manager.record());
      if (task_.check) Settle(kRewrites, checked);
      if (lossy) lossy_verdict_ = checker.status();
    }
    if (manager.failed_check() == PassManager::Check::kFlags) Settle(kFlags, status);
    // Aliases that cannot be made explicit are no fault of the pipeline's.
    if (absl::IsInvalidArgument(status) && pass && pass->name == "explicit-aliases")
      return Unsupported(status.message());
    OARLOCK_RETURN_IF_ERROR(status);
    CountOps(*model_.graph, row_.ops_in.emplace());
    row_.op_counts = CountOps(*result_, row_.ops_out);
    row_.sites = SitesOf(manager.record());
    if (const auto evidence = checker.EvidenceFor(manager.record())) {
      row_.proved = evidence->proved;
      for (const auto& each : evidence->sampled) row_.sampled.push_back(each.rewrite->number);
    }
    return absl::OkStatus();
  }

  absl::Status Flags() {
    return CheckSavedFlags(changes_flags_ ? *result_ : *model_.graph, *result_);
  }

  // An edit may have given the program other inputs.
  absl::StatusOr<std::vector<NamedTensor>> InputsOf(const Graph& graph) const {
    absl::StatusOr<std::vector<NamedTensor>> inputs = CompleteInputs(graph, inputs_, 0);
    if (!inputs.ok()) inputs = CompleteInputs(graph, {}, 0);
    return inputs.ok() ? inputs : Unsupported(inputs.status().message());
  }

  absl::StatusOr<Outcome> Execute(const Graph& graph, const RunOptions& options) const {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs, InputsOf(graph));
    return RunSteps(Clone(graph), inputs, case_.steps, options);
  }

  absl::Status Numerics() {
    const absl::Status status = lossy_verdict_ ? RunLossy() : CompareExact();
    if (!fresh_ || absl::IsUnimplemented(status)) return status;
    row_.error = 0;
    if ((status.ok() && !lossy_verdict_) || ChangesMeaning(pipeline_)) return status;
    const absl::StatusOr<Outcome> want = Execute(*model_.graph, {.fresh_memory = true});
    row_.error =
        want.ok() ? std::optional(ErrorOf(*want, *fresh_, *model_.graph).error) : std::nullopt;
    return status;
  }

  absl::Status RunLossy() {
    const absl::Status runs = Execute(*model_.graph, {}).status();
    if (!runs.ok()) return Unsupported(runs.message());
    OARLOCK_ASSIGN_OR_RETURN(fresh_, Execute(*result_, {.fresh_memory = true}));
    return lossy_verdict_.value_or(absl::OkStatus());
  }

  absl::Status CompareExact() {
    const Graph& graph = *model_.graph;
    const bool edited = ChangesMeaning(pipeline_);
    OARLOCK_ASSIGN_OR_RETURN(std::optional<Outcome> want, case_.Expected(graph));
    const bool expected = want && !edited;
    if (!expected) {
      absl::StatusOr<Outcome> before = Execute(graph, {.fresh_memory = true});
      if (!before.ok()) return Unsupported(before.status().message());
      want = *std::move(before);
      if (row_.sites.empty()) fresh_ = want;
    }
    if (!fresh_) {
      OARLOCK_ASSIGN_OR_RETURN(fresh_, Execute(*result_, {.fresh_memory = true}));
    }
    if (expected) return Differs(case_.Compare(*want, *fresh_, graph), "");
    const absl::Status status = Differs(CompareOutcomes(*want, *fresh_, graph), "");
    if (status.ok()) return status;
    // Nobody has said how much this program may make of rounding, so the rewrites are examined.
    OARLOCK_ASSIGN_OR_RETURN(const BisectResult found, Bisect(graph, {.pipeline = pipeline_text_,
                                                                      .inputs = inputs_,
                                                                      .steps = case_.steps,
                                                                      .timeout = task_.timeout}));
    if (!found.fault && (found.amplified || edited)) return absl::OkStatus();
    const std::string text = found.ToText();
    return found.fault ? InContext(status, text.substr(0, text.find('\n'))) : status;
  }

  absl::Status Plan() {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs, InputsOf(*result_));
    CompileOptions options;
    for (const auto& [name, tensor] : inputs)
      options.input_types.emplace_back(name, Type(tensor.dtype(), tensor.dims()));
    const absl::StatusOr<Compiled> compiled = Compile(Clone(*result_), options);
    if (!compiled.ok()) {
      return absl::IsInternal(compiled.status()) ? compiled.status()
                                                 : Unsupported(compiled.status().message());
    }
    // Without the kernels' workspace, which depends on the processor and on the threads.
    OARLOCK_ASSIGN_OR_RETURN(const oarlock::Plan plan, MakePlan(*compiled->graph));
    row_.arena_bytes = plan.arena_bytes;
    if (!fresh_) return absl::OkStatus();
    OARLOCK_ASSIGN_OR_RETURN(const Outcome planned, Execute(*result_, {.sanitize = true}));
    return Differs(CompareOutcomes(*fresh_, planned, *result_, kSameBits), "with the plan, ");
  }

  const Task& task_;
  Parent& parent_;
  Row row_;
  Case case_;
  Model model_;
  std::vector<NamedTensor> inputs_;
  bool has_data_ = false;  // Those are its case's, and not made up.
  // If a pass is lossy: whether it has kept to its error, and the others to their results.
  std::optional<absl::Status> lossy_verdict_;
  std::string pipeline_text_;
  Pipeline pipeline_;
  bool changes_flags_ = false;
  std::unique_ptr<Graph> result_;
  std::optional<Outcome> fresh_;
};

}  // namespace

Row Measure(const Task& task, Parent& parent) { return Measurement(task, parent).Run(); }

}  // namespace oarlock::regress
