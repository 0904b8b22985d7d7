#include "runtime/compile.h"

#include <algorithm>
#include <map>

#include "ir/builder.h"
#include "ir/devices.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "kernels/backend.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"
#include "passes/manager.h"
#include "passes/memory/aliases.h"
#include "passes/memory/checker.h"
#include "passes/memory/device_checker.h"
#include "passes/memory/planner.h"
#include "passes/memory/pooled.h"
#include "passes/repairs/repairs.h"
#include "runtime/builtins.h"
#include "runtime/contract.h"
#include "runtime/evaluate.h"
#include "runtime/gradient_check.h"
#include "runtime/structure.h"
#include "support/raise.h"

namespace oarlock {
namespace {

// One for each of ProgramInputs.
std::vector<Type> InputTypes(std::span<Value* const> inputs, const CompileOptions& options) {
  const std::map<std::string_view, Type> given(options.input_types.begin(),
                                               options.input_types.end());
  std::vector<Type> types;
  for (const Value* input : inputs)
    types.push_back(given.contains(input->name()) ? given.at(input->name()) : input->type());
  return types;
}

// If it fails, a broken constraint tells best which inputs are at fault.
absl::StatusOr<KnownValues> InferForInputs(Graph& graph, const CompileOptions& options) {
  const std::vector<Value*> inputs = ProgramInputs(graph);
  const std::vector<Type> types = InputTypes(inputs, options);
  OARLOCK_RETURN_IF_ERROR(CheckDeclared(inputs, types));
  for (const auto [input, type] : llvm::zip_equal(inputs, types))
    Builder(graph).SetType(*input, type);
  absl::StatusOr<KnownValues> known = InferToRun(graph, options.open);
  if (known.ok()) return known;
  const absl::Status broken = InputContract(graph, types).Check(types);
  return broken.ok() ? known.status() : Invalid(broken.message(), "\n", known.status().message());
}

absl::Status Place(Compiled& compiled, Device device, const InferOptions& infer) {
  Graph& graph = *compiled.graph;
  const Backend& backend = BackendOf(device);
  const std::string_view placed = PlacedOn(graph);
  OARLOCK_REQUIRE(placed.empty() || (placed == backend.name && backend.has_own_memory()),
                  "the program has been placed on the GPU, so it needs --device ", placed);
  if (!placed.empty() || !backend.has_own_memory()) return CheckDevices(graph);
  OARLOCK_RETURN_IF_ERROR(
      PassManager(graph, {.evaluate = EvaluateOp}).Run(absl::StrCat("place-on-", backend.name)));
  OARLOCK_ASSIGN_OR_RETURN(compiled.known, InferTypes(graph, infer));
  const absl::Status status = CheckDevices(graph);
  return status.ok() ? status : Internal("the placement is wrong: ", status.message());
}

// Prepares each kernel whose operands are known now, and tells the planner its workspace.
class Preparer {
 public:
  Preparer(Compiled& compiled, const CompileOptions& options)
      : compiled_(compiled),
        pooled_(*compiled.graph),
        to_run_(options.to_run),
        target_(options.target) {
    if (to_run_) compiled.kernels.resize(compiled.graph->op_id_bound());
    for (const Use& use : compiled.graph->top().yield().Inputs(kStateSlot))
      written_.insert(use.get()->home());
  }

  absl::StatusOr<int64_t> operator()(const Op& op) {
    if (!IsKnownNow(op)) return 0;
    int64_t* remembered = to_run_ ? nullptr : WorkspaceOfLike(op);
    if (remembered && *remembered >= 0) return *remembered;
    const auto constant = [&](int operand) { return IsConstant(*op.operands()[operand].get()); };
    absl::StatusOr<PreparedKernel> prepared =
        Prepare(op, compiled_.known, constant, TargetOf(op, target_));
    const int64_t bytes = prepared.ok() ? prepared->workspace_bytes : 0;
    if (remembered) *remembered = bytes;
    if (!to_run_) return bytes;
    if (!prepared.ok()) return InContext(prepared.status(), Describe(op));
    return (compiled_.kernels[op.id()] = *std::move(prepared)).workspace_bytes;
  }

 private:
  bool IsConstant(const Value& value) const {
    if (value.kind() == ValueKind::kCaptured) return IsConstant(*OperandOf(value)->get());
    return value.kind() == ValueKind::kState && !written_.contains(value.home());
  }

  // Shared by the ops that no kernel can tell apart, and negative at first. Null if more counts
  // than types and attributes.
  int64_t* WorkspaceOfLike(const Op& op) {
    if (!op.regions().empty()) return nullptr;
    llvm::SmallVector<const void*, 16> key = {&op.signature(), &op.stored_attrs()};
    for (const Use& use : op.operands()) {
      const Value* value = use.get();
      if (value && (IsConstant(*value) || compiled_.known.Data(*value))) return nullptr;
      key.push_back(value ? value->type().key() : nullptr);
    }
    for (const Value& result : op.results())
      key.push_back(op.Writes(result) ? result.type().key() : nullptr);
    const auto in_place = [](const Sharing& each) { return each.kind == Sharing::kInPlace; };
    if (!std::ranges::all_of(op.sharing(), in_place)) return nullptr;
    const llvm::StringRef bytes(reinterpret_cast<const char*>(key.data()), key.size_in_bytes());
    return &workspaces_.try_emplace(bytes, -1).first->second;
  }

  bool IsKnownNow(const Op& op) const {
    const auto results = op.results();
    if (!op.schema() || !op.schema()->infer ||
        RunsAsBuiltin(op, !results.empty() && pooled_.contains(results[0])))
      return false;
    for (const Use& use : op.operands()) {
      if (use.get() &&
          (pooled_.contains(*use.get()) || (IsSetupData(use) && !compiled_.known.Data(*use.get()))))
        return false;
    }
    // In a region, a rule that failed has left its results unranked.
    return std::ranges::all_of(
        results, [&](const Value& result) { return !op.Writes(result) || result.type().ranked(); });
  }

  Compiled& compiled_;
  const PooledValues pooled_;
  const bool to_run_;
  const DeviceContext target_;
  llvm::DenseSet<const Variable*> written_;
  llvm::StringMap<int64_t> workspaces_;
};

void FetchLast(Graph& graph) {
  std::vector<Op*> fetches;
  for (Op& op : graph.top().ops()) {
    if (op.Is("fetch")) fetches.push_back(&op);
  }
  for (Op* fetch : fetches) Builder(graph).Move(*fetch, graph.top().yield());
}

InferOptions Strict(bool any_step) {
  return {.evaluate = EvaluateOp, .strict = true, .any_step = any_step};
}

absl::StatusOr<Compiled> OptimizeOrRaise(std::unique_ptr<Graph> graph,
                                         const CompileOptions& options) {
  OARLOCK_RETURN_IF_ERROR(CheckStructure(*graph));
  Compiled compiled;
  compiled.graph = std::move(graph);
  Graph& program = *compiled.graph;
  OARLOCK_ASSIGN_OR_RETURN(compiled.known, InferForInputs(program, options));
  const bool aliased = HasHiddenAliases(program);
  const std::string repairs = NeededRepairs(program);
  if (!repairs.empty())
    OARLOCK_RETURN_IF_ERROR(PassManager(program, {.evaluate = EvaluateOp}).Run(repairs));
  // Judged before passes blur the names, but no matter if they remove the backward part.
  const absl::Status gradients = options.to_run ? CheckGradientRegions(program) : absl::OkStatus();
  if (options.optimize) OARLOCK_RETURN_IF_ERROR(options.optimize(program));
  if (!gradients.ok() && HasGradientRegions(program)) return gradients;
  if (aliased && HasHiddenAliases(program))
    OARLOCK_RETURN_IF_ERROR(PassManager(program, {.evaluate = EvaluateOp}).Run("explicit-aliases"));
  if (options.optimize || aliased || !repairs.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(compiled.known, InferTypes(program, Strict(options.open)));
  }
  return compiled;
}

absl::StatusOr<Compiled> PlanOrRaise(Compiled compiled, const CompileOptions& options) {
  Graph& program = *compiled.graph;
  const InferOptions strict = Strict(compiled.open = options.open);
  if (options.fetch_last) FetchLast(program);
  OARLOCK_RETURN_IF_ERROR(Place(compiled, options.target.device, strict));
  if (options.fresh_memory) {
    Builder(program).ClearSharing();
  } else {
    compiled.refusals = DecideSharing(program, compiled.known);
    if (options.edit_sharing) options.edit_sharing(program);
  }
  Preparer prepare(compiled, options);
  OARLOCK_ASSIGN_OR_RETURN(compiled.plan, MakePlan(program, {.workspace_bytes = std::ref(prepare),
                                                             .reuse = !options.fresh_memory}));
  OARLOCK_RETURN_IF_ERROR(CheckPlan(program, compiled.known, compiled.plan));
  return compiled;
}

}  // namespace

absl::StatusOr<KnownValues> InferToRun(Graph& graph, bool any_step,
                                       std::vector<Constraint>* constraints) {
  InferOptions options = Strict(any_step);
  options.constraints = constraints;
  absl::StatusOr<KnownValues> known = InferTypes(graph, options);
  // An op of an old program may lack what its shape rule needs.
  if (known.ok() || !PassManager(graph, {.evaluate = EvaluateOp}).Run("upgrade").ok()) return known;
  return InferTypes(graph, options);
}

absl::StatusOr<Compiled> Optimize(std::unique_ptr<Graph> graph, const CompileOptions& options) {
  return Catching([&] { return OptimizeOrRaise(std::move(graph), options); });
}

absl::StatusOr<Compiled> PlanOptimized(std::unique_ptr<Graph> graph,
                                       const CompileOptions& options) {
  return Catching([&]() -> absl::StatusOr<Compiled> {
    Compiled compiled;
    OARLOCK_ASSIGN_OR_RETURN(compiled.known, InferForInputs(*graph, options));
    compiled.graph = std::move(graph);
    return PlanOrRaise(std::move(compiled), options);
  });
}

absl::StatusOr<Compiled> Compile(std::unique_ptr<Graph> graph, const CompileOptions& options) {
  OARLOCK_ASSIGN_OR_RETURN(Compiled compiled, Optimize(std::move(graph), options));
  return Catching([&] { return PlanOrRaise(std::move(compiled), options); });
}

bool CanRun(const Schema& schema) {
  return HasKernel({}, schema) || IsBuiltin(schema.type.str()) ||
         schema.effect == Effect::kHiddenAlias;
}

}  // namespace oarlock
