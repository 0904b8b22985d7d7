#include "passes/manager.h"

#include <algorithm>
#include <chrono>

#include "ir/dims/inputs.h"
#include "ir/match/node.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "ir/user_ops.h"
#include "ir/verifier.h"
#include "passes/repairs/repairs.h"
#include "passes/training/rederive.h"
#include "support/interrupt.h"
#include "support/raise.h"

namespace oarlock {
namespace {

constexpr std::string_view kAliasPass = "explicit-aliases";
constexpr std::string_view kLoweringPass = "lower-pir";

const Op* FindOp(const Graph& graph, llvm::function_ref<bool(const Op&)> wanted) {
  for (const Block* block : graph.blocks()) {
    const auto op = std::ranges::find_if(block->ops(), wanted);
    if (op != block->ops().end()) return &*op;
  }
  return nullptr;
}

// Such a block reads and writes names that the graph does not show as operands and results.
bool NamesBlock(const Op& op) {
  return std::ranges::any_of(op.stored_attrs(), [](const Attr& attr) {
    return (attr.value.kind == AttrKind::kBlock || attr.value.kind == AttrKind::kBlocks) &&
           std::ranges::any_of(attr.value.ints, [](int64_t index) { return index >= 0; });
  });
}

// Types rely on what the ops require of open inputs, so they may not hold once an op is gone. Any
// rewrite may end an equality between inputs; other constraints matter only after an edit.
absl::Status RefreshTypes(Graph& graph, const Evaluator& evaluate, bool edited) {
  const std::vector<Value*> inputs = ProgramInputs(graph);
  const bool stale = !std::ranges::equal(NamedTypes(inputs), inputs, {}, {}, &Value::type) ||
                     (edited && !std::ranges::all_of(inputs, &Type::IsStatic, &Value::type));
  return stale ? InferTypes(graph, {.evaluate = evaluate}).status() : absl::OkStatus();
}

int64_t CountOps(const Graph& graph) {
  static const Symbol undef = kUndef;
  int64_t count = 0;
  for (const Block* block : graph.blocks()) {
    if (IsFused(*block)) continue;
    count +=
        std::ranges::count_if(block->ops(), [](const Op& op) { return op.type() != undef; }) - 1;
  }
  return count;
}

// A rule that names a gradient op is meant for the backward part.
bool SeesForwardOnly(const Pass& pass) {
  const auto names_gradient = [](const Pattern::Node* node) {
    return std::ranges::any_of(node->types,
                               [](Symbol type) { return type.str().ends_with("_grad"); });
  };
  const auto is_for_gradients = [&](const Rule& rule) {
    return std::ranges::any_of(NodesOf(rule.source.node()), names_gradient);
  };
  return pass.gradients == Pass::Gradients::kHidden ||
         (!pass.function && std::ranges::none_of(pass.rules, is_for_gradients));
}

// The flags of every variable, and whether it has a weight.
class Snapshot {
 public:
  explicit Snapshot(const Graph& graph) : entries_(graph.variable_id_bound()) {
    for (const Block* block : graph.blocks()) {
      for (const Variable* variable : block->variables()) {
        const bool weighted = variable->persistable() && variable->weight();
        entries_[variable->id()] = {variable->flags(), weighted};
        weights_ += weighted;
      }
    }
  }

  absl::Status Compare(const Graph& graph, const Pass& pass, PassRun& run) const {
    run.weights_removed = weights_;
    for (const Block* block : graph.blocks()) {
      for (const Variable* variable : block->variables()) {
        const bool old = variable->id() < entries_.size();
        if (variable->persistable() && variable->weight())
          old&& entries_[variable->id()].weighted ? --run.weights_removed : ++run.weights_added;
        if (!old || pass.changes_flags) continue;
        const Flags before = entries_[variable->id()].flags;
        const Flags after = variable->flags();
        const char* flag = before.persistable != after.persistable       ? "persistable"
                           : before.is_parameter != after.is_parameter   ? "is_parameter"
                           : before.stop_gradient != after.stop_gradient ? "stop_gradient"
                                                                         : nullptr;
        if (flag)
          return absl::AbortedError(
              absl::StrCat("the pass ", pass.name, " changed ", flag, " of ", variable->name()));
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Entry {
    Flags flags;
    bool weighted = false;
  };
  std::vector<Entry> entries_;  // By variable id.
  int64_t weights_ = 0;
};

}  // namespace

absl::Status VerifyGradientsFor(const Graph& graph, const Pipeline& pipeline) {
  const auto drops = [](const PipelineStep& step) {
    return step.pass->gradients == Pass::Gradients::kDropped;
  };
  const std::vector<std::string> stale = std::ranges::any_of(pipeline, drops)
                                             ? std::vector<std::string>()
                                             : StaleGradients(graph, /*strict=*/false);
  OARLOCK_REQUIRE(stale.empty(), stale[0], "; the pass `rederive` builds the gradients again");
  return absl::OkStatus();
}

PassManager::PassManager(Graph& graph, ManagerOptions options)
    : graph_(graph), options_(std::move(options)), record_(graph, options_.record) {}

absl::Status PassManager::Run(std::string_view pipeline) {
  OARLOCK_ASSIGN_OR_RETURN(const Pipeline steps, ParsePipeline(pipeline));
  return Run(steps);
}

absl::Status PassManager::Run(const Pipeline& pipeline) {
  const auto is_last = [&](const PipelineStep& step) {
    return step.pass->name == options_.stop_after;
  };
  OARLOCK_REQUIRE(options_.stop_after.empty() || options_.stop_after == kAliasPass ||
                      std::ranges::any_of(pipeline, is_last),
                  "the pipeline has no pass ", options_.stop_after, " to stop after");
  if (AdoptGuests(graph_))
    OARLOCK_RETURN_IF_ERROR(InferTypes(graph_, {.evaluate = options_.evaluate}).status());
  if (pipeline.empty()) return absl::OkStatus();
  // What is checked and repaired below shows only in ProgramDesc's ops.
  const bool lowers = graph_.info().dialect == ProgramInfo::kPir;
  if (lowers) {
    OARLOCK_ASSIGN_OR_RETURN(const Pipeline first, ParsePipeline(kLoweringPass));
    OARLOCK_RETURN_IF_ERROR(RunStep(first[0]));
  }
  if (const Op* op = FindOp(graph_, NamesBlock)) {
    obstacle_ = absl::StrCat(Describe(*op), " refers to a block that is not its own");
    for (const PipelineStep& step : pipeline) {
      if (step.pass->is_edit) return Unsupported(step.pass->name, ": ", obstacle_);
    }
    return absl::OkStatus();
  }
  OARLOCK_RETURN_IF_ERROR(RefreshTypes(graph_, options_.evaluate, /*edited=*/false));
  if (pipeline[0].pass->name != kAliasPass && graph_.HasHad(std::mem_fn(&Signature::HidesAlias)) &&
      FindOp(graph_, std::mem_fn(&Op::HidesAlias))) {
    OARLOCK_ASSIGN_OR_RETURN(Pipeline first, ParsePipeline(kAliasPass));
    first[0].goal = pipeline[0].goal;
    OARLOCK_RETURN_IF_ERROR(RunStep(first[0]));
    if (is_last(first[0])) return absl::OkStatus();
  }
  OARLOCK_RETURN_IF_ERROR(Repair());
  for (const PipelineStep& step : pipeline) {
    if (record_.AtLimit()) break;
    if (!lowers || step.pass->name != kLoweringPass) OARLOCK_RETURN_IF_ERROR(RunStep(step));
    if (runs_.back().rewrites > 0) OARLOCK_RETURN_IF_ERROR(Repair());
    if (is_last(step)) break;
  }
  return absl::OkStatus();
}

std::vector<std::string> PassManager::Notes() const {
  std::vector<std::string> notes;
  for (const PassRun& run : runs_) {
    for (const std::string& note : run.notes) notes.push_back(absl::StrCat(run.pass, ": ", note));
  }
  return notes;
}

absl::Status PassManager::Repair() {
  const std::string needed = NeededRepairs(graph_);
  if (needed.empty()) return absl::OkStatus();
  OARLOCK_ASSIGN_OR_RETURN(const Pipeline repairs, ParsePipeline(needed));
  for (const PipelineStep& step : repairs) {
    if (!record_.AtLimit()) OARLOCK_RETURN_IF_ERROR(RunStep(step));
  }
  return absl::OkStatus();
}

absl::Status PassManager::RunStep(const PipelineStep& step) {
  OARLOCK_RETURN_IF_ERROR(CheckInterrupt());
  const Pass& pass = *step.pass;
  if (options_.before_pass) options_.before_pass(step);
  const auto start = std::chrono::steady_clock::now();
  PassRun run{pass.name, step.text, record_.rewrites().size()};
  run.ops_before = run.ops_after = runs_.empty() ? CountOps(graph_) : runs_.back().ops_after;
  const Snapshot before(graph_);

  RewriterOptions rewriting{pass.name, step.goal, options_.evaluate, options_.before_replace,
                            options_.on_attempt};
  // Under the other goals only values count, and gradients are values like any other.
  std::optional<GradientKeeper> keeper;
  if (step.goal <= Goal::kUnstated && pass.gradients <= Pass::Gradients::kHidden) {
    keeper.emplace(graph_, options_.evaluate, SeesForwardOnly(pass));
    rewriting.is_rebuilt = std::bind_front(&GradientKeeper::Rebuilds, &*keeper);
  }
  Rewriter rewriter(graph_, record_, std::move(rewriting));
  // Options are read as attributes are, so that a misspelt one is an error too.
  const Schema declared{.type = pass.name, .defaults = step.options};
  PassContext context(
      rewriter, pass.pairs ? AttrReader(step.options, nullptr) : AttrReader(step.options, declared),
      analyses_, run.notes, options_.measuring);
  absl::Status status = Catching([&] {
    if (!pass.rules.empty()) OARLOCK_RETURN_IF_ERROR(ApplyRules(rewriter, pass.rules));
    return pass.function ? pass.function(context) : absl::OkStatus();
  });
  if (!status.ok()) return InContext(status, pass.name.str());
  rewriter.Finish();

  run.rewrites = record_.rewrites().size() - run.first_rewrite;
  if (run.rewrites > 0) status = Verify(graph_);
  if (status.ok() && keeper) {
    status = keeper->Finish(std::span(record_.rewrites()).last(run.rewrites), run.notes);
    if (!status.ok() && !absl::IsAborted(status)) return InContext(status, pass.name.str());
    if (!keeper->idle()) analyses_.clear();
  }
  if (run.rewrites > 0) {
    if (!status.ok()) {
      failed_check_ = Check::kVerifier;
      return absl::AbortedError(
          absl::StrCat("the pass ", pass.name, " left an invalid program: ", status.message()));
    }
    OARLOCK_RETURN_IF_ERROR(RefreshTypes(graph_, options_.evaluate, pass.is_edit));
    run.ops_after = CountOps(graph_);
    analyses_.clear();
  }
  if (status = before.Compare(graph_, pass, run); !status.ok()) {
    failed_check_ = Check::kFlags;
    return status;
  }
  run.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  runs_.push_back(std::move(run));
  return options_.after_pass ? options_.after_pass(runs_.back()) : absl::OkStatus();
}

}  // namespace oarlock
