#include "runtime/session.h"

#include <algorithm>
#include <list>
#include <new>
#include <set>

#include "absl/strings/str_join.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "kernels/backend.h"
#include "llvm/ADT/StringMap.h"
#include "runtime/coverage.h"
#include "runtime/executable.h"
#include "runtime/machine.h"
#include "support/raise.h"
#include "support/threads.h"

namespace oarlock {
namespace {

// Each has an arena and packed weights of its own.
constexpr size_t kMaxExecutables = 4;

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

class CachingSession final : public Session {
 public:
  CachingSession(std::unique_ptr<Graph> graph, RunOptions options, std::unique_ptr<Stream> stream)
      : stream_(std::move(stream)),
        memory_(stream_.get()),
        graph_(std::move(graph)),
        options_(std::move(options)),
        inputs_(ProgramInputs(*graph_)),
        seeds_(options_.seed) {
    // What the program writes takes the place of the graph's weight, which would double the state.
    for (const Use& use : graph_->top().yield().Inputs(kStateSlot)) {
      Variable& variable = *use.get()->home();
      if (!variable.weight()) continue;
      Tensor& weight = Builder(*graph_).details(variable).weight;
      weight = weight.Copy();
      state_.entries[std::string(variable.name())] = {weight, true};
    }
    for (const Variable* variable : StateVariables(*graph_)) {
      const Tensor& weight = variable->weight();
      StateStore::Entry& entry = state_.entries[std::string(variable->name())];
      entry.tensor = weight;
      if (weight && !entry.writable) state_.constants.emplace(weight.data(), weight);
    }
    for (const Value* argument : graph_->top().arguments()) {
      if (argument->kind() == ValueKind::kState)
        read_state_.push_back(&state_.entries[std::string(argument->name())]);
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
      OARLOCK_ASSIGN_OR_RETURN(Executable * executable, ExecutableFor(by_name));
      OARLOCK_ASSIGN_OR_RETURN(std::vector<NamedTensor> outputs, executable->Run(by_name));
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
      const Tensor tensor = OnHost(state_.entries.find(variable->name())->second);
      if (tensor) state.push_back({std::string(variable->name()), tensor});
    }
    OARLOCK_RETURN_IF_ERROR(memory_.status());
    return state;
  }

  std::vector<OpTime> Profile() const override {
    return cache_.empty() ? std::vector<OpTime>() : cache_.front().executable->Profile();
  }

 private:
  struct Cached {
    std::vector<Type> types;  // Of the inputs, then of the persistables that a step reads.
    int threads;              // Kernels divide their work and their workspace by it.
    std::unique_ptr<Executable> executable;
  };

  absl::StatusOr<std::vector<Type>> InputTypes(const InputsByName& inputs) const {
    std::vector<Type> types;
    std::vector<std::string> missing;
    for (const Value* input : inputs_) {
      const Tensor* given = inputs.lookup(input->name());
      const Type declared = input->home()->type();
      if (!given || !*given) {
        missing.push_back(absl::StrCat(input->name(), " (", declared, ")"));
        continue;
      }
      types.push_back(TypeOf(*given));
    }
    OARLOCK_REQUIRE(missing.empty(), "no value is given for the input",
                    missing.size() > 1 ? "s " : " ", absl::StrJoin(missing, ", "));
    return types;
  }

  absl::StatusOr<Executable*> ExecutableFor(const InputsByName& inputs) {
    OARLOCK_ASSIGN_OR_RETURN(std::vector<Type> types, InputTypes(inputs));
    // A persistable may have grown in the last step.
    for (const StateStore::Entry* entry : read_state_) types.push_back(TypeOf(entry->tensor));
    const auto fits = [&](const Cached& cached) {
      return cached.types == types && cached.threads == ThreadCount();
    };
    if (const auto found = std::ranges::find_if(cache_, fits); found != cache_.end()) {
      cache_.splice(cache_.begin(), cache_, found);
      return found->executable.get();
    }
    if (cache_.size() == kMaxExecutables) cache_.pop_back();
    CompileOptions options{
        .optimize = options_.optimize,
        .fresh_memory = options_.fresh_memory,
        .fetch_last = options_.lend_outputs && graph_->top().yield().Inputs(kStateSlot).empty(),
        .to_run = true,
        .target = {options_.device, stream_.get()}};
    options.edit_sharing = options_.edit_sharing;
    for (size_t i = 0; i < inputs_.size(); ++i)
      options.input_types.emplace_back(inputs_[i]->name(), types[i]);
    OARLOCK_ASSIGN_OR_RETURN(Compiled compiled, Compile(CloneWithState(), options));
    if (stream_ && options_.note) NoteHostWork(compiled);
    OARLOCK_ASSIGN_OR_RETURN(
        std::unique_ptr<Executable> executable,
        Executable::Bind(std::move(compiled), options_, memory_, state_, seeds_));
    return cache_.emplace_front(std::move(types), ThreadCount(), std::move(executable))
        .executable.get();
  }

  void NoteHostWork(const Compiled& compiled) const {
    const auto work = WorkLeftOnHost(BackendOf(options_.device), *compiled.graph, compiled.known);
    const auto describe = [](std::string* text, const auto& entry) {
      absl::StrAppend(text, entry.second, " ", entry.first);
    };
    if (!work.empty())
      options_.note("these ops run on the CPU: " + absl::StrJoin(work, ", ", describe));
  }

  Tensor OnHost(const StateStore::Entry& entry) const {
    return memory_.Bring(entry.tensor, entry.on_device, false);
  }

  std::unique_ptr<Graph> CloneWithState() const {
    std::unique_ptr<Graph> copy = Clone(*graph_);
    for (Variable* variable : StateVariables(*copy)) {
      const StateStore::Entry& entry = state_.entries.find(variable->name())->second;
      if (entry.writable) Builder(*copy).details(*variable).weight = OnHost(entry);
    }
    return copy;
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
  std::vector<const StateStore::Entry*> read_state_;
  SeedSequence seeds_;
  std::list<Cached> cache_;  // The latest first.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Create(std::unique_ptr<Graph> graph,
                                                         RunOptions options) {
  if (options.optimize) {
    // The passes may replace an op that has no kernel.
    options.optimize = [optimize = std::move(options.optimize)](Graph& fixed) {
      OARLOCK_RETURN_IF_ERROR(optimize(fixed));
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
  return std::make_unique<CachingSession>(std::move(graph), std::move(options), std::move(stream));
}

std::vector<std::string> MissingKernels(const Graph& graph) {
  std::set<std::string_view> types;
  Walk(graph.top(), [&](const Op& op) { types.insert(op.type().str()); });
  std::erase_if(types, CanRun);
  return {types.begin(), types.end()};
}

}  // namespace oarlock
