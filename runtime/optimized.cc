#include "runtime/optimized.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "kernels/backend.h"
#include "runtime/cell.h"
#include "runtime/coverage.h"
#include "support/threads.h"

namespace oarlock {
namespace {

// Sizes get a plan when they have come so many times in a row, since one takes as long as many
// small steps.
constexpr int64_t kPatience = 32;
// Each has an arena of its own.
constexpr size_t kMaxSized = 4;

std::unique_ptr<Graph> CloneWithState(const Graph& graph, const OptimizedProgram::Host& host) {
  std::unique_ptr<Graph> copy = Clone(graph);
  for (Variable* variable : StateVariables(*copy)) {
    const auto entry = host.state.entries.find(variable->name());
    if (entry != host.state.entries.end() && entry->second.writable)
      Builder(*copy).details(*variable).weight = entry->second.OnHost(host.memory);
  }
  return copy;
}

std::vector<std::pair<std::string, Type>> ByName(const Graph& graph, std::span<const Type> types) {
  std::vector<std::pair<std::string, Type>> named;
  for (const auto [input, type] : llvm::zip_equal(ProgramInputs(graph), types))
    named.emplace_back(input->name(), type);
  return named;
}

std::vector<Type> TypesOf(std::span<const Tensor* const> tensors) {
  std::vector<Type> types;
  for (const Tensor* tensor : tensors) types.push_back(TypeOf(*tensor));
  return types;
}

void NoteHostWork(const Compiled& compiled, const RunOptions& options) {
  const auto work = WorkLeftOnHost(BackendOf(options.device), *compiled.graph, compiled.known);
  const auto describe = [](std::string* text, const auto& entry) {
    absl::StrAppend(text, entry.second, " ", entry.first);
  };
  if (!work.empty())
    options.note("these ops run on the CPU: " + absl::StrJoin(work, ", ", describe));
}

}  // namespace

absl::StatusOr<std::unique_ptr<OptimizedProgram>> OptimizedProgram::Create(
    const Graph& graph, std::span<const Type> inputs, Host host) {
  std::unique_ptr<Graph> copy = CloneWithState(graph, host);
  InputContract contract =
      host.options.per_size ? InputContract(inputs) : InputContract(*copy, inputs);
  OARLOCK_RETURN_IF_ERROR(contract.Check(inputs));
  std::unique_ptr<OptimizedProgram> program(new OptimizedProgram(std::move(contract), host));
  program->inputs_ = ByName(graph, program->contract_.types());
  const CompileOptions options{.input_types = program->inputs_,
                               .optimize = host.options.optimize,
                               .open = true,
                               .to_run = true};
  OARLOCK_ASSIGN_OR_RETURN(Compiled optimized, Optimize(std::move(copy), options));
  program->graph_ = std::move(optimized.graph);
  return program;
}

// These options, and a device's recorded steps, need a plan with every size in it.
bool OptimizedProgram::MayRunOpen() const {
  const RunOptions& options = host_.options;
  return !options.fresh_memory && !options.profile && !options.edit_sharing && !host_.memory.stream;
}

absl::StatusOr<std::unique_ptr<Executable>> OptimizedProgram::Compile(std::span<const Type> inputs,
                                                                      bool open) {
  const RunOptions& run = host_.options;
  const bool lends = run.lend_outputs && graph_->top().yield().Inputs(kStateSlot).empty();
  CompileOptions options{.input_types = inputs_,
                         .open = open,
                         .fresh_memory = run.fresh_memory,
                         .fetch_last = open || lends,
                         .to_run = true,
                         .target = {run.device, host_.memory.stream, &weights_},
                         .edit_sharing = run.edit_sharing};
  for (auto [input, type] : llvm::zip_equal(options.input_types, inputs)) input.second = type;
  OARLOCK_ASSIGN_OR_RETURN(Compiled compiled,
                           PlanOptimized(CloneWithState(*graph_, host_), options));
  if (host_.memory.stream && run.note) NoteHostWork(compiled, run);
  return Executable::Bind(std::move(compiled), run, host_.memory, host_.state, host_.seeds,
                          weights_);
}

absl::StatusOr<Executable*> OptimizedProgram::ExecutableFor(
    std::span<const Tensor* const> tensors) {
  Sizes sizes = {ThreadCount()};
  for (const Tensor* tensor : tensors) {
    sizes.insert(sizes.end(), {static_cast<int64_t>(tensor->dtype()), std::ssize(tensor->dims())});
    llvm::append_range(sizes, tensor->dims());
  }
  const std::span<const Tensor* const> inputs = tensors.first(inputs_.size());
  const bool first = last_.empty();
  if (sizes != last_) {
    OARLOCK_RETURN_IF_ERROR(contract_.Check(inputs));
    // Sizes that came once at the start are not worth their arena.
    if (MayRunOpen() && !open_ && repeats_ == 1 && sized_.size() == 1) sized_.clear();
    last_ = sizes;
    repeats_ = 0;
  }
  ++repeats_;

  std::erase_if(sized_, [](const Sized& sized) { return sized.executable->IsCluttered(); });
  const auto found = std::ranges::find(sized_, sizes, &Sized::sizes);
  if (found == sized_.end() && MayRunOpen() && !first && repeats_ < kPatience) {
    if (open_ && (open_->IsCluttered() || open_threads_ != ThreadCount())) open_.reset();
    if (!open_) {
      OARLOCK_ASSIGN_OR_RETURN(open_, Compile(contract_.types(), /*open=*/true));
      open_threads_ = ThreadCount();
    }
    return open_.get();
  }

  // A plan for given sizes expects its state to be dense.
  for (auto& [name, entry] : host_.state.entries) {
    if (entry.growing) entry = {entry.OnHost(host_.memory), true};
  }
  if (found != sized_.end()) {
    sized_.splice(sized_.begin(), sized_, found);
  } else {
    if (sized_.size() == (MayRunOpen() ? 1 : kMaxSized)) sized_.pop_back();
    OARLOCK_ASSIGN_OR_RETURN(auto executable, Compile(TypesOf(inputs), /*open=*/false));
    sized_.emplace_front(std::move(sizes), std::move(executable));
  }
  return sized_.front().executable.get();
}

absl::StatusOr<std::vector<NamedTensor>> OptimizedProgram::Run(
    const InputsByName& inputs, std::span<const Tensor* const> tensors) {
  OARLOCK_ASSIGN_OR_RETURN(Executable * executable, ExecutableFor(tensors));
  return executable->Run(inputs);
}

std::vector<OpTime> OptimizedProgram::Profile() const {
  return sized_.empty() ? std::vector<OpTime>() : sized_.front().executable->Profile();
}

}  // namespace oarlock
