#include "tests/property/programs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "absl/strings/str_join.h"
#include "converters/model.h"
#include "converters/paddle/program_desc.h"
#include "desc/npz.h"
#include "desc/program_file.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "runtime/session.h"

namespace oarlock {
namespace {

// Rewrites may round differently, once a loop has made the numbers long.
constexpr double kTolerance = 1e-5;

struct Outcome {
  std::vector<NamedTensor> outputs;
  std::vector<NamedTensor> state;
};

absl::StatusOr<Outcome> Run(const Graph& graph, const GeneratedProgram& program, bool fresh,
                            std::string_view pipeline = "") {
  RunOptions options{.fresh_memory = fresh, .sanitize = !fresh, .threads = 1};
  if (!pipeline.empty()) {
    options.optimize = [&](Graph& fixed) {
      return PassManager(fixed, {.evaluate = EvaluateOp}).Run(pipeline);
    };
  }
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session,
                           Session::Create(Clone(graph), options));
  Outcome outcome;
  for (int step = 0; step < program.steps; ++step) {
    OARLOCK_ASSIGN_OR_RETURN(outcome.outputs, session->Run(program.inputs));
  }
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> state, session->State());
  for (const auto& [name, tensor] : state) outcome.state.push_back({name, tensor.Copy()});
  return outcome;
}

absl::Status Compare(const NamedTensor& got, const Tensor& want, double tolerance) {
  OARLOCK_REQUIRE(got.tensor.TypeName() == want.TypeName(), got.name, " is ", got.tensor.TypeName(),
                  ", not ", want.TypeName());
  if (std::memcmp(got.tensor.data(), want.data(), want.byte_size()) == 0) return absl::OkStatus();
  const std::vector<double> a = got.tensor.ToDoubles();
  const std::vector<double> b = want.ToDoubles();
  const auto close = [&](double x, double y) {
    return std::abs(x - y) <= tolerance * (1 + std::abs(y));
  };
  OARLOCK_REQUIRE(tolerance > 0 && std::ranges::equal(a, b, close), got.name, " is [",
                  absl::StrJoin(a, " "), "], not [", absl::StrJoin(b, " "), "]");
  return absl::OkStatus();
}

// With no tolerance, the bits must be the same.
absl::Status Compare(const absl::StatusOr<Outcome>& got, const Outcome& want, double tolerance) {
  OARLOCK_RETURN_IF_ERROR(got.status());
  OARLOCK_REQUIRE(got->outputs.size() == want.outputs.size(), "the outputs differ in number");
  for (size_t i = 0; i < want.outputs.size(); ++i) {
    OARLOCK_REQUIRE(got->outputs[i].name == want.outputs[i].name, "the output ",
                    want.outputs[i].name, " lost its name");
    OARLOCK_RETURN_IF_ERROR(Compare(got->outputs[i], want.outputs[i].tensor, tolerance));
  }
  // A pipeline may drop weights that nothing writes, and add others.
  for (const NamedTensor& state : got->state) {
    const auto wanted = std::ranges::find(want.state, state.name, &NamedTensor::name);
    if (wanted != want.state.end())
      OARLOCK_RETURN_IF_ERROR(Compare(state, wanted->tensor, tolerance));
  }
  return absl::OkStatus();
}

// The text declares the temporaries that passes made only if they have flags, so those may move.
absl::StatusOr<std::string> Bytes(const Graph& graph, bool rewritten) {
  proto::ProgramDesc program;
  OARLOCK_RETURN_IF_ERROR(ExportProgramDesc(graph, program));
  for (proto::BlockDesc& block : *program.mutable_blocks()) {
    if (!rewritten) break;
    std::sort(block.mutable_vars()->pointer_begin(), block.mutable_vars()->pointer_end(),
              [](const auto* a, const auto* b) { return a->name() < b->name(); });
  }
  return SerializeProgram(program);
}

absl::Status CheckText(const Graph& graph, bool rewritten) {
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> parsed,
                           ParseGraph(PrintGraph(graph), "text"));
  OARLOCK_ASSIGN_OR_RETURN(const std::string before, Bytes(graph, rewritten));
  OARLOCK_ASSIGN_OR_RETURN(const std::string after, Bytes(*parsed, rewritten));
  OARLOCK_REQUIRE(before == after, "the text form gives other bytes");
  return absl::OkStatus();
}

// The graph as a file gives it back, which shows whether export kept its meaning.
absl::StatusOr<std::unique_ptr<Graph>> ThroughFile(const Graph& graph) {
  proto::ProgramDesc program;
  OARLOCK_RETURN_IF_ERROR(ExportProgramDesc(graph, program));
  OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Graph> imported, ImportProgramDesc(program));
  for (Variable* variable : StateVariables(*imported))
    Builder(*imported).details(*variable).weight = graph.top().Find(variable->name())->weight();
  return imported;
}

std::string RandomPipeline(uint64_t seed) {
  constexpr std::string_view kPasses[] = {
      "dce",         "cse",         "canonicalize",    "fold-constants",
      "fold-shapes", "drop-unused", "schedule-memory", "training",
      "inference"};
  std::mt19937_64 random(seed);
  std::vector<std::string_view> steps(1 + random() % 4);
  for (std::string_view& step : steps) step = kPasses[random() % std::size(kPasses)];
  return absl::StrJoin(steps, ",");
}

absl::Status WriteCase(const std::string& folder, const GeneratedProgram& program,
                       const Graph& optimised, const Outcome& outcome) {
  FileGroup files;
  OARLOCK_RETURN_IF_ERROR(AddModel(*program.graph, folder + "/model.pdmodel", files));
  OARLOCK_RETURN_IF_ERROR(AddModel(optimised, folder + "/optimised.pdmodel", files));
  OARLOCK_RETURN_IF_ERROR(WriteNpz(folder + "/inputs.npz", program.inputs, files));
  OARLOCK_RETURN_IF_ERROR(WriteNpz(folder + "/expected.npz", outcome.outputs, files));
  if (!outcome.state.empty())
    OARLOCK_RETURN_IF_ERROR(
        AddWeights(*program.graph, folder + "/expected.pdiparams", files, outcome.state));
  const auto quoted = [](std::string* text, const NamedTensor& output) {
    absl::StrAppend(text, "\"", output.name, "\"");
  };
  OARLOCK_RETURN_IF_ERROR(files.Add(
      folder + "/case.json",
      absl::StrCat(R"({"program": "model.pdmodel", "weights": )",
                   outcome.state.empty() ? "null" : R"("model.pdiparams")", R"(, "fetch": [)",
                   absl::StrJoin(outcome.outputs, ", ", quoted), R"(], "steps": )", program.steps,
                   R"(, "rtol": )", kTolerance, R"(, "atol": )", kTolerance, "}\n")));
  return files.Commit();
}

}  // namespace

absl::Status CheckProgram(const GeneratedProgram& program, uint64_t seed,
                          const std::string& folder) {
  const std::string pipeline = RandomPipeline(seed);
  const Graph& graph = *program.graph;
  OARLOCK_RETURN_IF_ERROR(CheckText(graph, false));
  OARLOCK_ASSIGN_OR_RETURN(const Outcome fresh, Run(graph, program, true));
  OARLOCK_RETURN_IF_ERROR(InContext(Compare(Run(graph, program, false), fresh, 0), "planned"));
  OARLOCK_RETURN_IF_ERROR(
      InContext(Compare(Run(graph, program, false, DefaultRunPipeline(graph)), fresh, kTolerance),
                "default pipeline"));

  const std::unique_ptr<Graph> optimised = Clone(graph);
  OARLOCK_RETURN_IF_ERROR(
      InContext(PassManager(*optimised, {.evaluate = EvaluateOp}).Run(pipeline), pipeline));
  OARLOCK_RETURN_IF_ERROR(InContext(CheckText(*optimised, true), pipeline));
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> exported, ThroughFile(*optimised));
  OARLOCK_RETURN_IF_ERROR(
      InContext(Compare(Run(*exported, program, false), fresh, kTolerance), pipeline));
  return folder.empty() ? absl::OkStatus() : WriteCase(folder, program, *optimised, fresh);
}

}  // namespace oarlock
