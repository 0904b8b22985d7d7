#include "driver/plan.h"

#include "driver/plan_report.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "passes/manager.h"
#include "passes/memory/formula.h"
#include "passes/memory/report.h"
#include "runtime/budget.h"
#include "runtime/contract.h"
#include "runtime/evaluate.h"
#include "support/byte_count.h"

namespace oarlock {
namespace {

// For the program that a Session makes of the graph. Empty if no dimension of it is open.
absl::StatusOr<std::string> ArenaFormula(const Graph& graph, CompileOptions options) {
  std::vector<Type> given;
  for (const auto& [name, type] : options.input_types) given.push_back(type);
  const InputContract contract(graph, given);
  if (contract.types() == given) return "";
  for (auto [input, type] : llvm::zip_equal(options.input_types, contract.types()))
    input.second = type;
  options.open = true;
  OARLOCK_ASSIGN_OR_RETURN(const Compiled compiled, Compile(Clone(graph), options));
  return PeakBytes(compiled.plan).ToString();
}

}  // namespace

absl::StatusOr<std::function<absl::Status(Graph&)>> RunSettings::Optimizer(
    const Graph& graph) const {
  const std::string_view usual =
      HasBackwardPart(graph) ? backend().training_pipeline : backend().pipeline;
  OARLOCK_ASSIGN_OR_RETURN(const Pipeline steps,
                           ParsePipeline(pipeline.empty() ? usual : pipeline));
  OARLOCK_RETURN_IF_ERROR(VerifyGradientsFor(graph, steps));
  std::optional<int64_t> bytes;
  if (!budget.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(bytes, ParseByteCount(budget, "--memory-budget"));
  }
  if (steps.empty() && !bytes) return std::function<absl::Status(Graph&)>();
  const bool saves_memory =
      !bytes && pipeline.empty() && HasBackwardPart(graph) && backend().device == Device::kCpu;
  return [steps, bytes, saves_memory, target = backend().device, note = note](Graph& fixed) {
    PassManager manager(fixed, {.evaluate = EvaluateOp});
    OARLOCK_RETURN_IF_ERROR(manager.Run(steps));
    if (note) std::ranges::for_each(manager.Notes(), note);
    if (saves_memory) SaveMemoryCheaply(fixed);
    return bytes ? FitMemoryBudget(fixed, *bytes, target) : absl::OkStatus();
  };
}

bool RunSettings::NeedsSizes() const {
  const auto fits_bytes = [](const PipelineStep& step) {
    return step.pass->name == "recompute" &&
           !AttrReader(step.options, nullptr).String("budget").ends_with('%');
  };
  return !budget.empty() ||
         std::ranges::any_of(ParsePipeline(pipeline).value_or(Pipeline()), fits_bytes);
}

absl::StatusOr<PlanReport> MakePlan(std::unique_ptr<Graph> graph, const RunSettings& settings,
                                    const PlanOptions& options) {
  const Backend& backend = settings.backend();
  absl::StatusOr<std::unique_ptr<Stream>> stream = nullptr;
  if (backend.has_own_memory()) stream = backend.open(/*tf32=*/false);
  if (!stream.ok() && options.note) {
    options.note(absl::StrCat("the plan lacks the workspace of ", backend.libraries, ": ",
                              stream.status().message()));
  }
  CompileOptions compiling{.target = {backend.device, stream.ok() ? stream->get() : nullptr}};
  OARLOCK_ASSIGN_OR_RETURN(compiling.optimize, settings.Optimizer(*graph));
  for (const auto& [input, shape] : llvm::zip_equal(ProgramInputs(*graph), options.shapes))
    compiling.input_types.emplace_back(input->name(), Type(input->type().dtype(), shape.dims));
  const auto asked = llvm::concat<const std::string>(options.why, options.in_place);
  for (const std::string& name : asked) {
    if (ValuesNamed(*graph, name).empty())
      OARLOCK_RETURN_IF_ERROR(FindLastValue(*graph, name).status());
  }
  std::string formula;
  if (options.formula && !settings.NeedsSizes()) {
    OARLOCK_ASSIGN_OR_RETURN(formula, ArenaFormula(*graph, compiling));
  }
  OARLOCK_ASSIGN_OR_RETURN(Compiled compiled, Compile(std::move(graph), compiling));
  for (const std::string& name : asked) {
    OARLOCK_REQUIRE(!ValuesNamed(*compiled.graph, name).empty(),
                    "the pipeline has merged or removed ", name,
                    "; -p none plans the program as it is");
  }
  return ReportPlan(compiled, formula, backend, options);
}

}  // namespace oarlock
