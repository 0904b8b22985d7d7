#include "driver/onnx.h"

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "desc/outputs.h"
#include "driver/load.h"
#include "ir/builder.h"
#include "ir/dims.h"
#include "ir/program.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "runtime/inputs/random.h"
#include "support/text.h"
#include "verify/case.h"
#include "verify/execution.h"

namespace oarlock {
namespace {

using Tensors = std::vector<NamedTensor>;

absl::StatusOr<std::unique_ptr<Graph>> Prepared(const Graph& given) {
  std::unique_ptr<Graph> graph = Clone(given);
  OARLOCK_RETURN_IF_ERROR(Lower(graph));
  OARLOCK_ASSIGN_OR_RETURN(const Pipeline pipeline, ParsePipeline("explicit-aliases,upgrade,dce"));
  OARLOCK_RETURN_IF_ERROR(PassManager(*graph, {.evaluate = EvaluateOp}).Run(pipeline));
  return graph;
}

absl::StatusOr<OnnxExport> Write(const Graph& given, int64_t opset, const std::string& path) {
  const std::unique_ptr<Graph> graph = Clone(given);
  // A new array has no element type, and would take that from all that is later made of it.
  Walk(graph->top(), [&](Op& op) {
    Value* source = op.Is("assign") ? op.Input("X") : nullptr;
    if (source && source->op() && source->op()->Is(kUndef))
      Builder(*graph).ReplaceAllUses(*op.Output("Out"), *source);
  });
  // The writers rely on what the shape rules check.
  llvm::MapVector<const Op*, absl::Status> verdicts;
  const auto hear = [&](const Op& op, const absl::Status& status) { verdicts[&op] = status; };
  OARLOCK_ASSIGN_OR_RETURN(KnownValues known,
                           InferTypes(*graph, {.evaluate = EvaluateOp, .on_op = hear}));
  for (const auto& [op, status] : verdicts) {
    if (!status.ok()) return InContext(status, Describe(*op));
  }
  FileGroup files;
  OARLOCK_ASSIGN_OR_RETURN(OnnxExport report,
                           AddOnnx(*graph, std::move(known), opset, path, files));
  OARLOCK_RETURN_IF_ERROR(files.Commit());
  return report;
}

class Comparison {
 public:
  Comparison(const Graph& graph, const OnnxOptions& options, std::string scratch)
      : graph_(graph), options_(options), scratch_(std::move(scratch)) {}

  // Says what it has compared.
  absl::StatusOr<std::string> Run() {
    OARLOCK_ASSIGN_OR_RETURN(
        const Tensors first,
        CompleteInputs(graph_, CaseInputs(options_.program_path, graph_), options_.seed));
    OARLOCK_RETURN_IF_ERROR(Check(first));
    // If the program does not take the larger sizes, a larger batch may do, or else other elements.
    for (const int64_t growing : {INT_MAX, 1, 0}) {
      std::vector<NamedShape> shapes;
      bool grew = false;
      for (const Value* input : ProgramInputs(graph_)) {
        Dims dims = std::ranges::find(first, input->name(), &NamedTensor::name)->tensor.dims();
        for (int64_t axis = 0; axis < std::min<int64_t>(growing, input->type().rank()); ++axis) {
          if (!IsKnown(input->type().dim(axis))) dims[axis] *= 2, grew = true;
        }
        shapes.push_back({std::string(input->name()), dims});
      }
      const absl::StatusOr<Tensors> second = RandomInputs(graph_, shapes, options_.seed + 1);
      const absl::Status status = second.ok() ? Check(*second) : second.status();
      if (status.ok())
        return absl::StrCat("checked the export in ONNX Runtime ",
                            grew ? "at two sizes" : "twice at one size");
      if (!absl::IsInvalidArgument(status)) return status;
    }
    return "checked the export in ONNX Runtime once, since the program refuses random inputs";
  }

 private:
  // Those that differ, by Oarlock's names.
  absl::StatusOr<std::vector<Deviation>> Differences(const Graph& graph,
                                                     const Tensors& inputs) const {
    OARLOCK_ASSIGN_OR_RETURN(const OnnxExport written, Write(graph, options_.opset, scratch_));
    OARLOCK_ASSIGN_OR_RETURN(const Outcome want, RunSteps(Clone(graph), inputs, 1, {}));
    OARLOCK_ASSIGN_OR_RETURN(const Tensors got, options_.check(scratch_, inputs));
    std::vector<Deviation> differences;
    const auto compare = [&](const NamedTensor& own, const std::string& name) {
      const auto found = std::ranges::find(got, name, &NamedTensor::name);
      if (found == got.end()) return;  // State that stays as it is.
      // Runtimes approximate functions such as sigmoid to within a fixed error.
      Tolerance tolerance = RoundingOf(own.tensor.dtype());
      tolerance.absolute += 1e-5;
      const Deviation deviation = Deviate(own.name, own.tensor, found->tensor, tolerance);
      if (deviation.beyond_rounding) differences.push_back(deviation);
    };
    for (const auto& [output, name] : llvm::zip(want.outputs, written.outputs))
      compare(output, name);
    for (const NamedTensor& state : want.state) compare(state, state.name + ".next");
    return differences;
  }

  absl::Status Check(const Tensors& inputs) const {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<Deviation> outputs, Differences(graph_, inputs));
    if (outputs.empty()) return absl::OkStatus();
    // To find where it begins, each value that keeps its name to the end becomes an output.
    const std::unique_ptr<Graph> open = Clone(graph_);
    std::map<std::string, const Op*> writers;
    for (const Op& op : open->top().ops()) {
      for (const Value& result : op.results()) {
        if (result.HasUses() && result.type().dense()) writers[std::string(result.name())] = &op;
      }
    }
    OARLOCK_RETURN_IF_ERROR(SetOutputs(*open, llvm::to_vector(llvm::make_first_range(writers))));
    const Deviation* worst = &outputs[0];
    const Op* culprit = nullptr;
    const std::vector<Deviation> all = Differences(*open, inputs).value_or(outputs);
    for (const Deviation& each : all) {
      const Op* op = writers[each.value];
      if (op && (!culprit || op->IsBefore(*culprit))) culprit = op, worst = &each;
    }
    return absl::AbortedError(absl::StrCat("ONNX Runtime gives other results",
                                           culprit ? ", first for " + Describe(*culprit) : "", ": ",
                                           worst->value, " ", worst->text));
  }

  const Graph& graph_;
  const OnnxOptions& options_;
  const std::string scratch_;
};

absl::StatusOr<std::string> Compare(const Graph& graph, const OnnxOptions& options) {
  llvm::SmallString<128> folder;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("oarlock", folder))
    return Invalid("cannot make a temporary folder: ", error.message());
  const absl::Cleanup remove = [&] { std::ignore = llvm::sys::fs::remove_directories(folder); };
  return Comparison(graph, options, absl::StrCat(folder.c_str(), "/model.onnx")).Run();
}

}  // namespace

OnnxRunner& OnnxRunnerHook() {
  static auto& hook = *new OnnxRunner;
  return hook;
}

bool IsNameOfOnnx(std::string_view path) { return absl::EndsWithIgnoreCase(path, ".onnx"); }

absl::StatusOr<std::vector<std::string>> SaveOnnx(const Graph& given, const std::string& path,
                                                  const OnnxOptions& options) {
  OARLOCK_RETURN_IF_ERROR(CheckOutput(path, OutputKind::kOnnx));
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> graph, Prepared(given));
  const absl::StatusOr<std::string> checked = options.check ? Compare(*graph, options) : "";
  OARLOCK_RETURN_IF_ERROR(InContext(checked.status(), path));
  absl::StatusOr<OnnxExport> written = Write(*graph, options.opset, path);
  OARLOCK_RETURN_IF_ERROR(InContext(written.status(), path));
  if (options.check) written->notes.push_back(*checked);
  return written->notes;
}

}  // namespace oarlock
