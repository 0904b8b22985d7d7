#include "verify/execution.h"

#include "ir/builder.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "runtime/evaluate.h"
#include "runtime/inputs/random.h"

namespace oarlock {
namespace {

llvm::StringMap<Tensor> ByName(std::span<const NamedTensor> tensors) {
  llvm::StringMap<Tensor> map;
  for (const auto& [name, tensor] : tensors) map[name] = tensor;
  return map;
}

const Value* MissingWeight(const Graph& graph) {
  for (const Value* argument : graph.top().arguments()) {
    if (argument->kind() == ValueKind::kState && !argument->home()->weight() &&
        argument->type().dense() && argument->HasUses()) {
      return argument;
    }
  }
  return nullptr;
}

}  // namespace

Tensor FindTensor(std::span<const NamedTensor> tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? Tensor() : found->tensor;
}

absl::StatusOr<std::vector<NamedTensor>> CompleteInputs(const Graph& graph,
                                                        std::span<const NamedTensor> given,
                                                        uint64_t seed) {
  const std::vector<Value*> inputs = ProgramInputs(graph);
  std::vector<NamedShape> known;
  for (const Value* input : inputs) {
    if (const Tensor tensor = FindTensor(given, input->name()))
      known.push_back({std::string(input->name()), tensor.dims()});
  }
  if (known.size() == inputs.size()) return FitInputs(inputs, given);
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedShape> shapes, InputShapes(graph, known));
  OARLOCK_ASSIGN_OR_RETURN(std::vector<NamedTensor> tensors, RandomInputs(graph, shapes, seed));
  for (NamedTensor& entry : tensors) {
    if (const Tensor tensor = FindTensor(given, entry.name)) entry.tensor = tensor;
  }
  return FitInputs(inputs, tensors);
}

bool WantsFixedShapes(const Pipeline& pipeline) {
  return std::ranges::count(pipeline, Goal::kRun, &PipelineStep::goal) > 0;
}

absl::Status FixShapes(Graph& graph, std::span<const NamedTensor> inputs) {
  Builder builder(graph);
  for (Value* input : ProgramInputs(graph)) {
    const Tensor tensor = FindTensor(inputs, input->name());
    if (!tensor || tensor.rows) continue;
    const Type type(tensor.dtype(), tensor.dims());
    builder.SetType(*input, type);
    builder.declaration(*input->home()).type = type;
  }
  if (InferTypes(graph, {.evaluate = EvaluateOp, .strict = true}).ok()) return absl::OkStatus();
  return InferTypes(graph, {.evaluate = EvaluateOp}).status();
}

bool ChangesMeaning(const Pipeline& pipeline) {
  return std::ranges::any_of(pipeline, [](const PipelineStep& step) {
    return step.pass->is_edit && step.pass->name != "explicit-aliases";
  });
}

absl::StatusOr<Outcome> RunSteps(std::unique_ptr<Graph> graph, std::span<const NamedTensor> inputs,
                                 int64_t steps, RunOptions options) {
  llvm::StringSet<> written;
  for (const Use& use : graph->top().yield().Inputs(kStateSlot)) written.insert(use.get()->name());
  const Value* missing = MissingWeight(*graph);
  const std::string missing_name(missing ? missing->name() : "");
  // What is written through an alias does not show in the yield.
  bool aliased = false;
  Walk(graph->top(), [&](const Op& op) { aliased |= op.HidesAlias(); });
  options.threads = 1;
  options.per_size = true;
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session,
                           Session::Create(std::move(graph), std::move(options)));
  Outcome outcome;
  for (int64_t step = 0; step < steps; ++step) {
    absl::StatusOr<std::vector<NamedTensor>> outputs = session->Run(inputs);
    if (!outputs.ok() && missing) return Invalid("there is no weight for ", missing_name);
    OARLOCK_ASSIGN_OR_RETURN(outcome.outputs, std::move(outputs));
  }
  OARLOCK_ASSIGN_OR_RETURN(std::vector<NamedTensor> state, session->State());
  for (NamedTensor& entry : state) {
    if (aliased || written.contains(entry.name)) outcome.state.push_back(std::move(entry));
  }
  return outcome;
}

Deviation CompareOutcomes(const Outcome& want, const Outcome& got, const Graph& graph,
                          std::optional<Tolerance> tolerance) {
  return CompareOutcomesBy(want, got, graph, [&](auto name, auto& wanted, auto& found) {
    return Deviate(name, wanted, found, tolerance);
  });
}

Deviation CompareOutcomesBy(const Outcome& want, const Outcome& got, const Graph& graph,
                            TensorComparison deviate) {
  std::optional<Deviation> worst;
  const auto compare = [&](std::string_view name, const Tensor& wanted, const Tensor& found) {
    if (!wanted) return;
    Deviation next = deviate(name, wanted, found);
    if (!worst || std::pair(next.beyond_rounding, next.error) >
                      std::pair(worst->beyond_rounding, worst->error)) {
      worst = std::move(next);
    }
  };
  const auto weight = [&](std::string_view name) {
    const Variable* variable = graph.top().Find(name);
    return variable ? variable->weight() : Tensor();
  };
  const llvm::StringMap<Tensor> outputs = ByName(got.outputs);
  for (const auto& [name, tensor] : want.outputs) compare(name, tensor, outputs.lookup(name));
  if (worst && worst->beyond_rounding) return *worst;
  llvm::StringMap<Tensor> state = ByName(got.state);
  for (const auto& [name, tensor] : want.state) {
    compare(name, tensor, state.contains(name) ? state[name] : weight(name));
    state.erase(name);
  }
  for (const auto& [name, tensor] : got.state) {
    if (state.contains(name)) compare(name, weight(name), tensor);
  }
  return worst.value_or(Deviation());
}

}  // namespace oarlock
