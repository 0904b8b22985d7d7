#include "inspect/bisect/trial.h"

#include <deque>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "inspect/bisect/wire.h"
#include "inspect/process/child.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "ir/text/printer.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/StringRef.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "verify/check/check.h"

namespace oarlock::bisect {
namespace {

// Evaluating every rewrite takes far longer than making it.
constexpr double kCheckSlowdown = 30;
// An error this small is a fault only if a run shows that the results move.
constexpr double kNegligible = 1e-6;
// So that a position fits in a note, whatever an op's attributes hold.
constexpr size_t kLongestLine = 2000;
constexpr size_t kMostNames = 16;

void AddNames(const Op& op, Suspect& suspect) {
  for (const Value& result : op.results()) {
    if (result.home() && suspect.names.size() < kMostNames)
      suspect.names.emplace_back(result.name());
  }
}

Suspect SuspectAt(const Op& op, Site site) {
  Suspect suspect{.fault = {.block = site.block,
                            .op = site.position,
                            .before = {PrintOp(op).substr(0, kLongestLine)}}};
  AddNames(op, suspect);
  return suspect;
}

std::string Explain(const Op& op, const Sharing& sharing) {
  const std::string_view operand = op.operands()[sharing.operand].get()->name();
  const std::string_view result = op.results()[sharing.result].name();
  if (sharing.kind == Sharing::kAppend) return absl::StrCat(result, " extends ", operand);
  if (sharing.kind == Sharing::kPart) return absl::StrCat(operand, " is computed inside ", result);
  return absl::StrCat(result, sharing.kind == Sharing::kView ? " is a view of " : " overwrites ",
                      operand);
}

// The child's side.
class Experiment {
 public:
  Experiment(const Subject& subject, const Request& request, Parent& parent)
      : subject_(subject), request_(request), parent_(parent), graph_(Clone(*subject.graph)) {}

  Trial Run() && {
    if (subject_.fix_shapes) FixShapes(*graph_, subject_.inputs).IgnoreError();
    RunPasses();
    if (trial_.ok() && request_.keep) Keep();
    if (trial_.ok() && request_.run) Execute();
    return std::move(trial_);
  }

 private:
  void Tell() { parent_.Note(Encode(position_)); }

  void RunPasses() {
    Checker checker(*graph_, {.seed = subject_.seed,
                              .whole_program = false,
                              .pattern = request_.check.value_or(""),
                              .negligible = kNegligible,
                              .quick = request_.quick});
    ManagerOptions options{.evaluate = EvaluateOp};
    options.record.limit = request_.rewrites;
    options.record.keep_text = request_.describe;
    options.before_pass = std::bind_front(&Experiment::BeforePass, this);
    options.on_attempt = std::bind_front(&Experiment::OnAttempt, this);
    options.after_pass = [&](const PassRun& run) {
      const auto last = static_cast<int64_t>(run.first_rewrite + run.rewrites);
      const std::optional<double> most = run.rewrites > 0 ? step_.MaxError() : std::nullopt;
      if (step_.pass->is_edit || most) trial_.edits.emplace_back(run.first_rewrite, last);
      if (most) trial_.max_errors[last] = *most;
      return absl::OkStatus();
    };
    // A pass that tells of its progress has not hung.
    options.measuring = {{&subject_.inputs, size_t{subject_.has_data}},
                         subject_.seed,
                         [&](auto...) { parent_.SetTimeLimit(subject_.timeout * kCheckSlowdown); }};
    PassManager manager(*graph_, request_.check ? checker.Watch(options) : options);
    record_ = &manager.record();
    const absl::Status status = manager.Run(PipelineToCutShort());
    parent_.SetTimeLimit(0);
    position_.rewrites = std::ssize(record_->rewrites());

    trial_.notice = manager.obstacle();
    trial_.wrong_rewrite = checker.wrong_rewrite();
    trial_.wrong_value = checker.deviation();
    if (!status.ok() && checker.status().ok()) Fail(status, manager.failed_check());
    for (const Rewrite& rewrite : record_->rewrites()) {
      trial_.digest = llvm::hash_combine(trial_.digest, llvm::StringRef(rewrite.pattern.str()),
                                         rewrite.site.block, rewrite.site.position);
    }
    if (request_.check) {
      for (const auto& [rewrite, reason, replaces] : checker.UncheckedRewrites(*record_)) {
        trial_.unchecked.push_back({rewrite->number, std::string(rewrite->pass.str()),
                                    std::string(rewrite->pattern.str()), rewrite->site.block,
                                    rewrite->site.position, reason, replaces});
      }
    }
    if (request_.describe && position_.rewrites > 0) Describe();
    if (request_.describe && status.ok()) {
      trial_.definitions =
          DefinitionsOf(*graph_, [&](const Op& op) { return record_->SiteOf(op).position; });
    }
    record_ = nullptr;
  }

  // Past the limit a pass finds its edits declined. What it then raises is of our making.
  Pipeline PipelineToCutShort() {
    Pipeline pipeline = subject_.pipeline;
    for (PipelineStep& step : pipeline) {
      if (!step.pass->function) continue;
      passes_.push_back(*step.pass);
      passes_.back().function = [this, function = step.pass->function](PassContext& context) {
        const absl::Status status = function(context);
        return record_->AtLimit() ? absl::OkStatus() : status;
      };
      step.pass = &passes_.back();
    }
    return pipeline;
  }

  void BeforePass(const PipelineStep& step) {
    step_ = step;
    steps_[record_->rewrites().size()] = step.text;
    position_ = {
        .rewrites = std::ssize(record_->rewrites()),
        .rewrites_before_pass = std::ssize(record_->rewrites()),
        .suspect = {.fault = {.pass = std::string(step.pass->name.str())}, .step = step.text}};
    Tell();
    parent_.SetTimeLimit(subject_.timeout * (request_.check ? kCheckSlowdown : 1));
  }

  void OnAttempt(Symbol pattern, const Op* root) {
    if (pattern == Symbol() && !std::exchange(attempt_failed_, true))  // See AnnounceFailure.
      position_.failed_between = !position_.attempting;
    if (attempt_failed_) return;
    position_.attempting = root != nullptr;
    position_.rewrites = std::ssize(record_->rewrites());
    if (root) {
      Suspect& suspect = position_.suspect = SuspectAt(*root, record_->SiteOf(*root));
      suspect.fault.pass = step_.pass->name.str();
      suspect.fault.pattern = pattern.str();
      suspect.fault.number = position_.rewrites + 1;
      suspect.step = step_.text;
      if (request_.describe) roots_[suspect.fault.number] = {root, suspect};
    }
    Tell();
  }

  void Fail(const absl::Status& status, PassManager::Check check) {
    trial_.failure = check == PassManager::Check::kVerifier ? "invalid_program"
                     : check == PassManager::Check::kFlags  ? "changed_flag"
                                                            : "error";
    trial_.message = status.message();
    // A pass that turns its options or the program down does so before it tries anything.
    const bool begun = attempt_failed_ || !position_.suspect.fault.pattern.empty() ||
                       position_.rewrites > position_.rewrites_before_pass;
    trial_.refused =
        !absl::IsAborted(status) && !absl::IsInternal(status) &&
        (!begun || !step_.pass || step_.pass->is_edit || absl::IsUnimplemented(status));
  }

  void Describe() {
    const Rewrite& rewrite = record_->rewrites().back();
    Suspect& last = trial_.last;
    const auto& [op, root] = roots_[rewrite.number];
    last.has_root = root.fault.pattern == rewrite.pattern.str() &&
                    Site{root.fault.block, root.fault.op} == rewrite.site;
    if (last.has_root) last = root;
    last.fault.pass = rewrite.pass.str();
    last.fault.pattern = rewrite.pattern.str();
    last.fault.number = rewrite.number;
    last.step = std::prev(steps_.lower_bound(rewrite.number))->second;
    if (!rewrite.before.empty())
      last.fault.before = absl::StrSplit(rewrite.before, '\n', absl::SkipEmpty());
    last.fault.after = absl::StrSplit(rewrite.after, '\n', absl::SkipEmpty());
    const bool edited = last.has_root && !op->erased() && rewrite.after.empty();
    if (edited && PrintOp(*op) != root.fault.before[0]) last.fault.after = {PrintOp(*op)};
    for (const Op* removed : rewrite.removed) AddNames(*removed, last);
  }

  void Keep() {
    trial_.program = PrintGraph(*graph_);
    for (const Variable* variable : StateVariables(*graph_)) {
      if (variable->weight())
        trial_.weights.push_back({std::string(variable->name()), variable->weight()});
    }
  }

  // Later decisions rest on earlier ones and never the reverse, so any first few are a valid plan.
  void KeepDecisions(Graph& graph) {
    position_.decisions = 0;
    const Op* last = nullptr;
    Walk(graph.top(), [&](Op& op) {
      std::vector<Sharing> kept;
      for (const Sharing& sharing : op.sharing()) {
        if (++position_.decisions <= *request_.decisions) kept.push_back(sharing);
      }
      if (kept.size() < op.sharing().size()) Builder(graph).SetSharing(op, kept);
      if (!kept.empty()) last = &op;
    });
    if (last) {
      const Sharing& sharing = last->sharing().back();
      position_.suspect = SuspectAt(*last, {last->block().index(), OpNamer(graph).Position(*last)});
      Fault& fault = position_.suspect.fault;
      fault.pattern = last->type().str();
      fault.number = std::min(position_.decisions, *request_.decisions);
      fault.after = {Explain(*last, sharing)};
      position_.key = KeysOf(graph).lookup(&last->results()[sharing.result]);
    }
    Tell();
  }

  absl::Status RunProgram() {
    // An edit may have given the program other inputs.
    absl::StatusOr<std::vector<NamedTensor>> inputs =
        CompleteInputs(*graph_, subject_.inputs, subject_.seed);
    if (!inputs.ok()) inputs = CompleteInputs(*graph_, {}, subject_.seed);
    if (!inputs.ok()) return Unsupported(inputs.status().message());
    const std::vector<std::string> names = Observe(*graph_, request_.observe);
    RunOptions options{.fresh_memory = !request_.decisions, .seed = subject_.seed};
    options.edit_sharing = std::bind_front(&Experiment::KeepDecisions, this);
    OARLOCK_ASSIGN_OR_RETURN(trial_.outcome, RunSteps(std::move(graph_), *inputs,
                                                      names.empty() ? subject_.steps : 1, options));
    for (size_t i = 0; i < names.size(); ++i) {
      if (const Tensor tensor = FindTensor(trial_.outcome.outputs, names[i]))
        trial_.observed.push_back({request_.observe[i], tensor});
    }
    if (!names.empty()) trial_.outcome = {};
    return absl::OkStatus();
  }

  void Execute() {
    position_ = {.running = true, .rewrites = position_.rewrites};
    Tell();
    parent_.SetTimeLimit(request_.run_timeout);
    const absl::Status status = RunProgram();
    parent_.SetTimeLimit(0);
    if (absl::IsUnimplemented(status) || absl::IsResourceExhausted(status)) {
      trial_.obstacle = status.message();
    } else if (!status.ok()) {
      trial_.failure = "wrong_result";
      trial_.message = absl::StrCat("the program fails: ", status.message());
    }
  }

  const Subject& subject_;
  const Request& request_;
  Parent& parent_;
  std::unique_ptr<Graph> graph_;
  Trial trial_;
  Position& position_ = trial_.position;
  const Record* record_ = nullptr;
  std::deque<Pass> passes_;
  PipelineStep step_;
  bool attempt_failed_ = false;
  std::map<size_t, std::string> steps_;  // By the number of rewrites before each.
  std::map<int64_t, std::pair<const Op*, Suspect>> roots_;  // The last attempt at each rewrite.
};

}  // namespace

absl::StatusOr<Trial> RunTrial(const Subject& subject, const Request& request) {
  const auto job = [&](Parent& parent) {
    return Encode(Experiment(subject, request, parent).Run());
  };
  OARLOCK_ASSIGN_OR_RETURN(ChildResult child, RunInChild(job, /*time_limit=*/0));
  Trial trial;
  if (child.end == ChildResult::kReturned) {
    trial = DecodeTrial(std::move(child.value));
  } else {
    trial.position = DecodePosition(child.note);
    const bool running = trial.position.running;
    const bool hung = child.end == ChildResult::kTimedOut;
    // A pass that has long been silent is stuck in its own code, and not in a rewrite.
    if (hung && !trial.position.attempting &&
        child.seconds - child.seconds_to_note > subject.timeout / 2)
      trial.position.suspect.fault = {.pass = trial.position.suspect.fault.pass};
    trial.failure = hung ? "hang" : "crash";
    trial.message = absl::StrCat(
        running ? "the program" : absl::StrCat("the pass ", trial.position.suspect.fault.pass),
        hung ? absl::StrFormat(" does not end within %.3g s (--timeout)",
                               running ? request.run_timeout : subject.timeout)
             : absl::StrCat(" crashes: ", child.value));
  }
  trial.seconds = child.seconds;
  return trial;
}

}  // namespace oarlock::bisect
