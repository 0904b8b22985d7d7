// Loops, branches and their gradients.
#include "ir/regions.h"

#include <algorithm>

#include "ir/schema.h"
#include "runtime/builtins.h"

namespace oarlock {
namespace {

// What all four have in common: values go in, round, and out.
class RegionStep : public Step {
 public:
  RegionStep(const Op& op, Machine& machine, std::unique_ptr<Step> body)
      : op_(op),
        block_(*op.regions()[0]),
        machine_(machine),
        operands_(op.RegionOperands()),
        results_(op.RegionResults()),
        yielded_(block_.yield().Inputs(kCarriedSlot)),
        saved_(block_.yield().Inputs(kSavedSlot)),
        body_(std::move(body)),
        copies_(machine),
        next_(results_.size()) {
    for (size_t i = 0; i < yielded_.size(); ++i) {
      if (!machine.IsPooled(Argument(i))) copies_.Add(yielded_[i], machine.plan[Argument(i)]);
    }
    for (const Value& result : op.results()) {
      if (result.home() && op.SlotOf(result).schema && op.SlotOf(result).schema->auxiliary)
        scopes_ = &result;
    }
  }

 protected:
  const Value& Argument(size_t index) const { return *block_.arguments()[index]; }

  absl::Status Enter() {
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (i < results_.size()) {
        OARLOCK_RETURN_IF_ERROR(machine_.Store(machine_[operands_[i]], Argument(i)));
      } else {
        captured_.push_back(machine_[operands_[i]]);
      }
    }
    if (scopes_)
      machine_[*scopes_] = {.type = scopes_->type(),
                            .list = scopes_->HasUses() ? std::make_shared<Cell::List>() : nullptr};
    machine_.Release(op_);
    return absl::OkStatus();
  }

  // `before_yield` sees the body's values while they are all still there.
  absl::Status Iterate(llvm::function_ref<absl::Status()> before_yield = nullptr) {
    for (size_t i = 0; i < captured_.size(); ++i)
      machine_[Argument(results_.size() + i)] = captured_[i];
    OARLOCK_RETURN_IF_ERROR(body_->Run());
    if (before_yield) OARLOCK_RETURN_IF_ERROR(before_yield());
    if (scopes_ && scopes_->HasUses()) {
      Cell& scope =
          machine_[*scopes_].list->emplace_back(Cell{.list = std::make_shared<Cell::List>()});
      for (const Use& use : saved_) scope.list->push_back(machine_.Keep(machine_[use]));
    }
    for (size_t i = 0; i < next_.size(); ++i) {
      const Cell& cell = machine_[yielded_[i]];
      next_[i] = machine_.IsPooled(Argument(i)) ? machine_.Keep(cell) : Cell{.lod = cell.lod};
      OARLOCK_REQUIRE(
          machine_.IsPooled(Argument(i)) || !cell.defined() || cell.type == Argument(i).type(),
          Argument(i).name(), " should be ", Argument(i).type(), ", but is ", cell.type);
    }
    OARLOCK_RETURN_IF_ERROR(copies_.Run());
    machine_.Release(block_.yield());
    for (size_t i = 0; i < next_.size(); ++i) {
      Cell& cell = machine_[Argument(i)];
      if (machine_.IsPooled(Argument(i))) {
        cell = std::exchange(next_[i], {});
      } else {
        cell.lod = std::move(next_[i].lod);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Leave() {
    for (size_t i = 0; i < results_.size(); ++i)
      OARLOCK_RETURN_IF_ERROR(machine_.Store(machine_[Argument(i)], results_[i]));
    for (const Value* argument : block_.arguments()) {
      if (machine_.IsPooled(*argument)) machine_[*argument].LetGo();
    }
    return absl::OkStatus();
  }

  // Whether a branch, or its gradient, runs its region. One that takes no condition always does.
  absl::StatusOr<bool> IsTaken() {
    if (!scalar_condition_) {
      return std::ranges::all_of(nonempty_, [&](const Value* value) {
        return machine_[*value].defined() && machine_[*value].type.size() != 0;
      });
    }
    OARLOCK_REQUIRE(condition_, "the input Cond is missing");
    OARLOCK_ASSIGN_OR_RETURN(const int64_t taken,
                             ReadScalar(machine_[*condition_], "the condition"));
    return taken != 0;
  }

  absl::Status Run() final {
    absl::Status status = RunRegion();
    captured_.clear();
    return status;
  }
  virtual absl::Status RunRegion() = 0;

  const Op& op_;
  const Block& block_;
  Machine& machine_;
  const std::span<Use> operands_;
  const std::span<Value> results_;

 private:
  // Without a scalar condition, a branch is taken if none of its listed inputs is empty.
  std::vector<const Value*> ListedInputs() const {
    std::vector<const Value*> values;
    for (const Use& use : op_.Inputs("Input")) {
      if (use.get()) values.push_back(use.get());
    }
    for (const Slot& slot : op_.signature().inputs) {
      for (const Use& use : operands_) {
        if (std::ranges::any_of(slot.names, [&](Symbol name) { return name == use.get()->name(); }))
          values.push_back(use.get());
      }
    }
    return values;
  }

  const std::span<Use> yielded_;
  const std::span<Use> saved_;
  const bool scalar_condition_ =
      op_.schema()->FindInput("Cond") && op_.attrs().Bool("is_scalar_condition");
  const Value* const condition_ = op_.Input("Cond");
  const std::vector<const Value*> nonempty_ = scalar_condition_ || !op_.schema()->FindInput("Cond")
                                                  ? std::vector<const Value*>()
                                                  : ListedInputs();
  const Value* scopes_ = nullptr;
  std::unique_ptr<Step> body_;
  ParallelCopy copies_;
  std::vector<Cell> next_;
  std::vector<Cell> captured_;  // The body lets go of its arguments; the next iteration needs them.
};

class BranchStep final : public RegionStep {
 public:
  using RegionStep::RegionStep;

  absl::Status RunRegion() override {
    OARLOCK_ASSIGN_OR_RETURN(const bool taken, IsTaken());
    OARLOCK_RETURN_IF_ERROR(Enter());
    if (taken) OARLOCK_RETURN_IF_ERROR(Iterate());
    return Leave();
  }
};

class LoopStep final : public RegionStep {
 public:
  LoopStep(const Op& op, Machine& machine, std::unique_ptr<Step> body)
      : RegionStep(op, machine, std::move(body)), first_(*op.Input("Condition")) {
    for (size_t i = 0; i < results_.size(); ++i) {
      if (Argument(i).home() == first_.home()) next_ = &Argument(i);
    }
  }

  absl::Status RunRegion() override {
    OARLOCK_ASSIGN_OR_RETURN(int64_t again, ReadScalar(machine_[first_], "the condition"));
    OARLOCK_REQUIRE(!again || next_, "the loop would never end: its body does not write ",
                    first_.name());
    OARLOCK_RETURN_IF_ERROR(Enter());
    while (again) {
      OARLOCK_RETURN_IF_ERROR(Iterate());
      OARLOCK_ASSIGN_OR_RETURN(again, ReadScalar(machine_[*next_], "the condition"));
    }
    return Leave();
  }

 private:
  const Value& first_;
  const Value* next_ = nullptr;
};

// Runs the region once in each scope that the forward op saved, the last first. A branch that was
// not taken saved none.
class GradientStep final : public RegionStep {
 public:
  GradientStep(const Op& op, Machine& machine, std::unique_ptr<Step> body, const Value& scopes)
      : RegionStep(op, machine, std::move(body)),
        scopes_(scopes),
        gradients_(GradientLinks(op)),
        bound_(BoundLinks(op)),
        loop_(HasTrait(op, Trait::kLoop)) {
    for (const Value* argument : block_.arguments()) {
      if (argument->kind() != ValueKind::kSaved) continue;
      const Use* saved = FindYielded(*block_.forward(), kSavedSlot, argument->name());
      restored_.emplace_back(argument, saved - block_.forward()->yield().Inputs(kSavedSlot).data());
    }
  }

  absl::Status RunRegion() override {
    std::shared_ptr<Cell::List> scopes = machine_[scopes_].list;
    if (!loop_) {
      OARLOCK_ASSIGN_OR_RETURN(const bool taken, IsTaken());
      OARLOCK_REQUIRE(!taken || (scopes && !scopes->empty()), "its forward block did not run");
      if (!taken) scopes = nullptr;
    }
    std::vector<Cell> flowing;
    for (const BoundLink& link : bound_) {
      const Cell& given = machine_[*link.initial];
      flowing.push_back(given.defined() || !link.output
                            ? machine_.Keep(given)
                            : machine_.Zeros(machine_[*link.output].type));
    }
    std::vector<Cell> sums(gradients_.size());
    OARLOCK_RETURN_IF_ERROR(Enter());
    for (size_t i = scopes ? scopes->size() : 0; i-- > 0;) {
      OARLOCK_RETURN_IF_ERROR(Restore(*(*scopes)[i].list));
      if (scopes.use_count() == 1) scopes->pop_back();
      for (size_t j = 0; j < bound_.size(); ++j)
        machine_[*bound_[j].argument] = bound_[j].next ? std::exchange(flowing[j], {}) : flowing[j];
      OARLOCK_RETURN_IF_ERROR(Iterate([&] { return Collect(flowing, sums); }));
    }
    for (size_t i = 0; i < gradients_.size(); ++i) {
      const GradientLink& link = gradients_[i];
      const auto carrier = std::ranges::find(bound_, link.bound, &BoundLink::argument);
      const Cell& gradient = carrier == bound_.end() ? sums[i] : flowing[carrier - bound_.begin()];
      machine_[*link.result] =
          gradient.defined() ? gradient : machine_.Zeros(machine_[*link.input].type);
    }
    return Leave();
  }

 private:
  absl::Status Restore(const Cell::List& scope) {
    for (const auto& [argument, index] : restored_) {
      OARLOCK_REQUIRE(index < scope.size(), "its scopes are not those of its forward block");
      machine_[*argument] = scope[index];
    }
    return absl::OkStatus();
  }

  absl::Status Collect(std::vector<Cell>& flowing, std::vector<Cell>& sums) {
    for (size_t i = 0; i < bound_.size(); ++i) {
      if (bound_[i].next) flowing[i] = machine_.Keep(machine_[*bound_[i].next]);
    }
    for (size_t i = 0; i < gradients_.size(); ++i) {
      if (gradients_[i].bound || !gradients_[i].yielded) continue;
      OARLOCK_ASSIGN_OR_RETURN(sums[i],
                               AddCells(sums[i], machine_[*gradients_[i].yielded], machine_));
    }
    return absl::OkStatus();
  }

  const Value& scopes_;
  const std::vector<GradientLink> gradients_;
  const std::vector<BoundLink> bound_;
  const bool loop_;
  std::vector<std::pair<const Value*, size_t>> restored_;  // An argument, and its place in a scope.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Step>> MakeRegionStep(const Op& op, Machine& machine,
                                                     std::unique_ptr<Step> body) {
  const bool loop = HasTrait(op, Trait::kLoop);
  if (HasTrait(op, Trait::kGradientRegion)) {
    const Value* scopes = op.Input(loop ? "StepScopes" : "Scope");
    OARLOCK_REQUIRE(scopes, "it names no scope of a forward op");
    return std::make_unique<GradientStep>(op, machine, std::move(body), *scopes);
  }
  if (!loop) return std::make_unique<BranchStep>(op, machine, std::move(body));
  OARLOCK_REQUIRE(op.Input("Condition"), "the input Condition is missing");
  return std::make_unique<LoopStep>(op, machine, std::move(body));
}

}  // namespace oarlock
