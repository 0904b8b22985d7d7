#include "runtime/session.h"

#include <algorithm>
#include <list>
#include <new>
#include <set>

#include "absl/strings/str_join.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "kernels/backend.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"
#include "runtime/coverage.h"
#include "runtime/executable.h"
#include "runtime/machine.h"
#include "runtime/optimized.h"
#include "support/raise.h"
#include "support/threads.h"

namespace oarlock {
namespace {

// Each has packed weights of its own.
constexpr size_t kMaxPrograms = 4;

// Python's stack traces are most of a model's bytes, and each copy and rewrite would carry them.
void DropCallStacks(Graph& graph) {
  const Symbol call_stack = "op_callstack";
  Walk(graph.top(), [&](Op& op) {
    if (!FindAttr(op.stored_attrs(), call_stack.str())) return;
    AttrList attrs;
    std::ranges::remove_copy(op.stored_attrs(), std::back_inserter(attrs), call_stack, &Attr::name);
    Builder(graph).SetAttrs(op, attrs);
  });
}

absl::Status RequireKernels(const Graph& graph) {
  const std::vector<std::string> missing = MissingKernels(graph);
  if (missing.empty()) return absl::OkStatus();
  return Unsupported("there is no CPU kernel for ", absl::StrJoin(missing, ", "));
}

std::set<std::string> InputNames(const Graph& graph) {
  std::set<std::string> names;
  for (const Value* input : ProgramInputs(graph)) names.emplace(input->name());
  return names;
}

// A session is fed by the program as it was given.
absl::Status RequireNoNewInputs(const Graph& optimized, const std::set<std::string>& known) {
  for (const std::string& name : InputNames(optimized)) {
    OARLOCK_REQUIRE(known.contains(name), "the pipeline adds the input ", name,
                    ", so apply it first, with `oarlock opt` or model.apply");
  }
  return absl::OkStatus();
}

class StatefulSession final : public Session {
 public:
  StatefulSession(std::unique_ptr<Graph> graph, RunOptions options, std::unique_ptr<Stream> stream)
      : stream_(std::move(stream)),
        memory_(stream_.get()),
        graph_(std::move(graph)),
        options_(std::move(options)),
        inputs_(ProgramInputs(*graph_)),
        seeds_(options_.seed) {
    llvm::DenseSet<const Variable*> written;
    // What the program writes takes the place of the graph's weight, which would double the state.
    for (const Use& use : graph_->top().yield().Inputs(kStateSlot)) {
      Variable& variable = *use.get()->home();
      written.insert(&variable);
      if (!variable.weight()) continue;
      Tensor& weight = Builder(*graph_).details(variable).weight;
      weight = weight.Copy();
      state_.entries[std::string(variable.name())] = {weight, true};
    }
    for (const Variable* variable : StateVariables(*graph_)) {
      state_.entries[std::string(variable->name())].tensor = variable->weight();
    }
    for (const Value* argument : graph_->top().arguments()) {
      if (argument->kind() == ValueKind::kState && written.contains(argument->home()))
        changing_state_.push_back(&state_.entries[std::string(argument->name())]);
    }
    for (const Value* output : ProgramOutputs(*graph_))
      output_order_.try_emplace(output->name(), output_order_.size());
  }

  const Graph& graph() const override { return *graph_; }

  absl::StatusOr<std::vector<NamedTensor>> Run(std::span<const NamedTensor> inputs) override {
    const ThreadScope threads(options_.threads);
    try {
      InputsByName by_name;
      for (const auto& [name, tensor] : inputs) by_name.try_emplace(name, &tensor);
      OARLOCK_ASSIGN_OR_RETURN(std::vector<const Tensor*> tensors, InputTensors(by_name));
      OARLOCK_ASSIGN_OR_RETURN(OptimizedProgram * program, ProgramFor(tensors));
      // A persistable may have grown in the last step.
      for (const StateStore::Entry* entry : changing_state_) tensors.push_back(&entry->tensor);
      OARLOCK_ASSIGN_OR_RETURN(std::vector<NamedTensor> outputs, program->Run(by_name, tensors));
      return InOrder(std::move(outputs));
    } catch (const Raised& raised) {
      return raised.status;
    } catch (const AllocationError& error) {
      static_cast<void>(stream_->Finish());
      return absl::ResourceExhaustedError(error.what());
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError(
          "there is not enough memory for this run; `oarlock plan` shows what it needs");
    }
  }

  absl::StatusOr<std::vector<NamedTensor>> State() const override {
    std::vector<NamedTensor> state;
    for (const Variable* variable : StateVariables(*graph_)) {
      const Tensor tensor = state_.entries.find(variable->name())->second.OnHost(memory_);
      if (tensor) state.push_back({std::string(variable->name()), tensor});
    }
    OARLOCK_RETURN_IF_ERROR(memory_.status());
    return state;
  }

  std::vector<OpTime> Profile() const override {
    return programs_.empty() ? std::vector<OpTime>() : programs_.front()->Profile();
  }

 private:
  absl::StatusOr<std::vector<const Tensor*>> InputTensors(const InputsByName& inputs) const {
    std::vector<const Tensor*> tensors;
    std::vector<std::string> missing;
    for (const Value* input : inputs_) {
      const Tensor* given = inputs.lookup(input->name());
      const Type declared = input->home()->type();
      if (!given || !*given) {
        missing.push_back(absl::StrCat(input->name(), " (", declared, ")"));
        continue;
      }
      tensors.push_back(given);
    }
    OARLOCK_REQUIRE(missing.empty(), "no value is given for the input",
                    missing.size() > 1 ? "s " : " ", absl::StrJoin(missing, ", "));
    return tensors;
  }

  absl::StatusOr<OptimizedProgram*> ProgramFor(std::span<const Tensor* const> inputs) {
    const auto covers = [&](const auto& program) { return program->contract().Covers(inputs); };
    if (const auto found = std::ranges::find_if(programs_, covers); found != programs_.end()) {
      programs_.splice(programs_.begin(), programs_, found);
      return found->get();
    }
    std::vector<Type> types;
    for (const Tensor* input : inputs) types.push_back(TypeOf(*input));
    OARLOCK_RETURN_IF_ERROR(CheckDeclared(inputs_, types));
    if (programs_.size() == kMaxPrograms) programs_.pop_back();
    OARLOCK_ASSIGN_OR_RETURN(
        std::unique_ptr<OptimizedProgram> program,
        OptimizedProgram::Create(*graph_, types, {options_, memory_, state_, seeds_}));
    return programs_.emplace_front(std::move(program)).get();
  }

  // By `col`, where the executor has them in the order of their ops. Of a name that is fetched
  // twice, the later value counts.
  std::vector<NamedTensor> InOrder(std::vector<NamedTensor> outputs) const {
    std::set<std::string> seen;
    std::ranges::reverse(outputs);
    std::erase_if(outputs,
                  [&](const NamedTensor& output) { return !seen.insert(output.name).second; });
    std::ranges::reverse(outputs);
    std::ranges::stable_sort(outputs, {}, [&](const NamedTensor& output) {
      const auto found = output_order_.find(output.name);
      return found == output_order_.end() ? output_order_.size() : found->second;
    });
    return outputs;
  }

  const std::unique_ptr<Stream> stream_;
  const Memory memory_;
  const std::unique_ptr<Graph> graph_;
  const RunOptions options_;
  const std::vector<Value*> inputs_;
  llvm::StringMap<unsigned> output_order_;
  StateStore state_;
  std::vector<const StateStore::Entry*> changing_state_;  // What a step reads and writes.
  SeedSequence seeds_;
  std::list<std::unique_ptr<OptimizedProgram>> programs_;  // The latest first.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Create(std::unique_ptr<Graph> graph,
                                                         RunOptions options) {
  if (options.optimize) {
    // The passes may replace an op that has no kernel.
    options.optimize = [optimize = std::move(options.optimize)](Graph& fixed) {
      const std::set<std::string> known = InputNames(fixed);
      OARLOCK_RETURN_IF_ERROR(optimize(fixed));
      OARLOCK_RETURN_IF_ERROR(RequireNoNewInputs(fixed, known));
      return RequireKernels(fixed);
    };
  } else {
    OARLOCK_RETURN_IF_ERROR(RequireKernels(*graph));
  }
  std::unique_ptr<Stream> stream;
  if (const Backend& backend = BackendOf(options.device); backend.has_own_memory()) {
    OARLOCK_ASSIGN_OR_RETURN(stream, backend.open(options.tf32));
  }
  DropCallStacks(*graph);
  return std::make_unique<StatefulSession>(std::move(graph), std::move(options), std::move(stream));
}

std::vector<std::string> MissingKernels(const Graph& graph) {
  std::set<std::string_view> types;
  llvm::DenseSet<const Signature*> seen;
  Walk(graph.top(), [&](const Op& op) {
    if (seen.insert(&op.signature()).second && !(op.schema() && CanRun(*op.schema())))
      types.insert(op.type().str());
  });
  return {types.begin(), types.end()};
}

}  // namespace oarlock
