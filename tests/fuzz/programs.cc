// The targets that read a program, rewrite it and run it.
#include <new>

#include "absl/strings/str_join.h"
#include "cli/command.h"
#include "converters/model.h"
#include "converters/paddle/program_desc.h"
#include "converters/pir/pir.h"
#include "desc/program_file.h"
#include "ir/builder.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "ir/verifier.h"
#include "kernels/kernel.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "runtime/inputs/random.h"
#include "runtime/session.h"
#include "tests/fuzz/target.h"

namespace oarlock::fuzz {
namespace {

absl::Status Must(const absl::Status& status, std::string_view what) {
  return status.ok() ? status : Internal(what, ": ", status.message());
}

// With wrong links, a region may reach past a variable to another of the same name. Text, which has
// only names, cannot say that.
bool NamesAreUnambiguous(const Graph& graph) {
  for (const Block* block : graph.blocks()) {
    for (const Value* argument : block->arguments()) {
      const Use* operand =
          argument->kind() <= ValueKind::kCaptured ? OperandOf(*argument) : nullptr;
      if (operand && operand->user().block().Find(argument->name()) != argument->home())
        return false;
      if (block->Find(argument->name()) != argument->home()) return false;
    }
  }
  return true;
}

// Whatever was read must be valid, and what is written of it must open again.
absl::Status WriteEveryWay(const Graph& graph) {
  OARLOCK_RETURN_IF_ERROR(Must(Verify(graph), "the graph is invalid"));
  PrintGraph(graph, {.brief = true});
  const std::string text = PrintGraph(graph, {.weight_elements = 256});
  const absl::Status parsed = ParseGraph(text, "text").status();
  if (NamesAreUnambiguous(graph)) OARLOCK_RETURN_IF_ERROR(Must(parsed, "its text is refused"));
  if (IsPir(graph)) {
    Succeeded(ExportPirJson(graph).status());
    Succeeded(LowerPirPartly(graph).status());
    OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> lowered, LowerPir(graph));
    return WriteEveryWay(*lowered);
  }
  proto::ProgramDesc program;
  return ExportProgramDesc(graph, program);
}

absl::Status Text(std::string_view text) {
  try {
    OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> graph, ParseGraph(text, "text"));
    return WriteEveryWay(*graph);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("`= 0` may fill a larger weight than this binary allows");
  }
}

absl::Status Desc(std::string_view bytes) {
  proto::ProgramDesc program;
  OARLOCK_RETURN_IF_ERROR(ParseProgram(bytes, program));
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> graph, ImportProgramDesc(program));
  return WriteEveryWay(*graph);
}

absl::Status Pir(std::string_view text) {
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> graph, ImportPirJson(text));
  return WriteEveryWay(*graph);
}

absl::Status ApplyPipeline(Graph& graph, std::string_view pipeline) {
  return PassManager(graph, {.evaluate = EvaluateOp}).Run(pipeline);
}

absl::Status PipelineText(std::string_view text) {
  static const std::unique_ptr<Graph> original = *ParseGraph(R"(
    var %w : f32[3,2] persistable is_parameter = 0.5
    %x = feed : f32[?,3]
    %h = matmul_v2(%x, %w)
    %a = relu(%h)
    %y = scale(%a) {scale = 2}
    fetch %y)",
                                                             "text");
  const std::unique_ptr<Graph> graph = Clone(*original);
  OARLOCK_RETURN_IF_ERROR(ApplyPipeline(*graph, text));
  return WriteEveryWay(*graph);
}

// A program may loop for ever. This op, put in each loop, ends the run instead.
constexpr std::string_view kFuel = "fuzz_fuel";
constexpr int kMaxIterations = 30;

OARLOCK_SCHEMAS {
  Define(kFuel).HasEffect(Effect::kIo).Infer([](ShapeContext&) { return absl::OkStatus(); });
}

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, kFuel, [](KernelSetup&) {
    return Kernel([calls = 0](KernelArgs&) mutable {
      return ++calls <= kMaxIterations ? absl::OkStatus() : Invalid("the loop is too long");
    });
  });
}

void BoundLoops(Graph& graph) {
  for (Block* block : graph.blocks()) {
    if (block->owner() && HasTrait(*block->owner(), Trait::kLoop))
      Builder(graph).Insert(*block, &block->yield(), OpSpec(kFuel));
  }
}

// In an arena, AddressSanitizer cannot see a kernel stray into a neighbour. Here each tensor has an
// allocation of its own.
absl::Status RunOpByOp(const Graph& graph, std::span<const NamedTensor> inputs) {
  std::vector<Tensor> values(graph.value_id_bound());
  for (const Value* argument : graph.top().arguments())
    values[argument->id()] = argument->home()->weight();
  for (size_t i = 0; const Value* input : ProgramInputs(graph))
    values[input->id()] = inputs[i++].tensor;
  for (const Op& op : graph.top().ops()) {
    if (!op.regions().empty() || !FindKernel(Device::kCpu, op.type().str())) continue;
    std::vector<Tensor> operands;
    for (const Use& use : op.operands())
      operands.push_back(use.get() ? values[use.get()->id()] : Tensor());
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<Tensor> results, EvaluateOp(op, operands));
    for (const Value& result : op.results()) values[result.id()] = results[result.index()];
  }
  return absl::OkStatus();
}

absl::Status RunPlanned(const Graph& graph, std::span<const NamedTensor> inputs) {
  RunOptions options{.sanitize = true, .threads = 1};
  options.optimize = [&](Graph& fixed) { return ApplyPipeline(fixed, DefaultRunPipeline(graph)); };
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session,
                           Session::Create(Clone(graph), options));
  OARLOCK_RETURN_IF_ERROR(session->Run(inputs).status());
  return session->Run(inputs).status();
}

absl::Status OptimizeAndRun(std::string_view bytes) {
  OARLOCK_ASSIGN_OR_RETURN(Model model, LoadModel(AsFile(bytes), {.find_weights = false}));
  if (IsPir(*model.graph)) {
    OARLOCK_ASSIGN_OR_RETURN(model.graph, LowerPir(*model.graph));
  }
  Graph& graph = *model.graph;
  OARLOCK_RETURN_IF_ERROR(AddRandomWeights(graph, 0));
  OARLOCK_RETURN_IF_ERROR(InferTypes(graph).status());

  // As `opt` does, passes meet the program before its shapes are fixed and checked.
  const std::unique_ptr<Graph> optimised = Clone(graph);
  proto::ProgramDesc program;
  if (Succeeded(ApplyPipeline(*optimised, bytes.size() % 2 ? "inference" : "training")))
    Succeeded(ExportProgramDesc(*optimised, program));

  OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedShape> shapes, InputShapes(graph, {}));
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs, RandomInputs(graph, shapes, 0));
  Succeeded(RunOpByOp(graph, inputs));
  BoundLoops(graph);
  return RunPlanned(graph, inputs);
}

absl::Status Run(std::string_view bytes) {
  try {
    return OptimizeAndRun(bytes);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("a valid program may need more than there is");
  }
}

// Returns how many of them accept the program.
absl::StatusOr<size_t> RunEach(std::span<const std::vector<std::string>> commands,
                               const std::string& path) {
  size_t accepted = 0;
  for (std::vector<std::string> arguments : commands) {
    arguments.insert(arguments.begin(), "oarlock");
    arguments.push_back(path);
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    const int status = OarlockMain(static_cast<int>(argv.size()), argv.data());
    if (status == 3) return Internal(absl::StrJoin(arguments, " "), " exits with 3");
    accepted += status != 2;
  }
  return accepted;
}

// The reports of the commands, which the targets above do not reach.
absl::Status Commands(std::string_view bytes) {
  const std::string path = AsFile(bytes);
  const std::vector<std::string> commands[] = {
      {"info"},
      {"info", "--json"},
      {"lint"},
      {"diff", path},
      {"opt", "--random-weights", "-p", "inference", "--check", "--report", "--why-not"},
      {"plan", "--all"},
      {"plan", "-p", "none", "--json"},
  };
  OARLOCK_ASSIGN_OR_RETURN(const size_t accepted, RunEach(commands, path));
  return accepted < std::size(commands) ? Invalid("a command refused it") : absl::OkStatus();
}

// What makes another kind of program or file from it. Few programs suit them all.
absl::Status Conversions(std::string_view bytes) {
  const std::vector<std::string> commands[] = {
      {"opt", "--random-weights", "-o", InScratch("model.onnx")},
      {"opt", "-p", "decompose"},
      {"opt", "-p", "unfreeze,add-loss,differentiate{loss=loss},add-optimizer"},
      {"opt", "-p", "rederive,recompute{budget=50%}"},
      {"view", "-o", InScratch("page.html")},
  };
  OARLOCK_ASSIGN_OR_RETURN(const size_t accepted, RunEach(commands, AsFile(bytes)));
  return accepted == 0 ? Invalid("each command refused it") : absl::OkStatus();
}

OARLOCK_FUZZ_TARGET("oir", Text);
OARLOCK_FUZZ_TARGET("desc", Desc);
OARLOCK_FUZZ_TARGET("pir", Pir);
OARLOCK_FUZZ_TARGET("pipeline", PipelineText);
OARLOCK_FUZZ_TARGET("run", Run);
OARLOCK_FUZZ_TARGET("commands", Commands);
OARLOCK_FUZZ_TARGET("conversions", Conversions);

}  // namespace
}  // namespace oarlock::fuzz
