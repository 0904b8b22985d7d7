#include "passes/training/optimizers.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/edit/cut.h"
#include "passes/edit/updates.h"
#include "support/raise.h"

namespace oarlock {
namespace {

using Gradient = BackwardPart::Gradient;

// Copies the ops that serve one parameter alone, for another.
class UpdateCopier {
 public:
  UpdateCopier(Rewriter& rewriter, Gradient model, Gradient added)
      : rewriter_(rewriter), model_(model), added_(added) {
    twins_ = {{model.value, added.value}, {model.of, added.of}};
  }

  void Run() {
    for (Op* op = model_.value->op()->next(); !op->Is(kYield);) {
      Op& current = *std::exchange(op, op->next());
      const auto is_own = [&](const Use& use) { return twins_.contains(use.get()); };
      if (!IsTrainingOp(current) || std::ranges::none_of(current.operands(), is_own)) continue;
      // The norms of all gradients meet in one list.
      const std::span<Use> list = current.Inputs("X");
      const bool meets = list.size() > 1 && std::ranges::count_if(list, is_own) == 1;
      meets ? Join(current, std::ranges::find_if(list, is_own)->get()) : Copy(current);
    }
  }

 private:
  void Join(Op& op, const Value* own) {
    OpSpec spec(op);
    std::ranges::find(spec.inputs, Symbol("X"), &OpSpec::Input::name)
        ->values.push_back(twins_[own]);
    Builder& builder = rewriter_.Edit();
    Op& longer = builder.Insert(op.block(), &op, spec);
    builder.declaration(*longer.results()[0].home()).type =
        op.Is("sum") ? op.results()[0].home()->type()
                     : Type::Unranked(TypeKind::kDense, own->type().dtype());
    builder.ReplaceAllUses(op.results()[0], longer.results()[0]);
    builder.Erase(op);
  }

  void Copy(Op& op) {
    if (!op.schema() || !op.regions().empty() || InputsFor(op, SlotRole::kParameter).size() > 1)
      Raise(Invalid("the new parameter ", added_.of->name(), " cannot join ", Describe(op)));
    OpSpec spec(op);
    std::erase_if(spec.attrs, [](const Attr& attr) { return attr.name == "op_role_var"; });
    for (OpSpec::Input& slot : spec.inputs) {
      const bool tied = std::ranges::count(op.schema()->tied, slot.name, &SlotPair::input) > 0;
      for (Value*& value : slot.values) {
        if (value && tied && !twins_.contains(value))
          twins_[value] = &NewState(op, slot.name.str(), *value);
        if (Value* twin = twins_.lookup(value)) value = twin;
      }
    }
    for (OpSpec::Output& slot : spec.outputs) {
      const auto tied = std::ranges::find(op.schema()->tied, slot.name, &SlotPair::output);
      const Value* state =
          tied == op.schema()->tied.end() ? nullptr : twins_.lookup(op.Input(tied->input.str()));
      std::ranges::fill(slot.results, OpSpec::Result{state ? state->home() : nullptr});
    }
    Op& copy = rewriter_.Create(op, std::move(spec));
    for (const Value& result : op.results())
      twins_[&result] = copy.Output(op.SlotOf(result).name.str());
  }

  // As it is before the first step.
  Value& NewState(const Op& op, std::string_view slot, const Value& like) {
    const Variable& parameter = *added_.of->home();
    const DType dtype = like.type().dtype();
    const bool power = slot.ends_with("Pow");
    const double start =
        power ? op.attrs().Float(slot.starts_with("Beta1") ? "beta1" : "beta2") : 0;
    const Tensor tensor =
        slot == "MasterParam"
            ? parameter.weight().Cast(dtype)
            : Tensor::FromDoubles(dtype, (power ? like : *added_.of).type().dims(),
                                  std::array{start});
    std::string_view suffix = like.name();
    if (!absl::ConsumePrefix(&suffix, model_.of->name())) suffix = slot;
    return AddWeight(rewriter_.graph(), absl::StrCat(parameter.name(), suffix), tensor,
                     like.home()->flags());
  }

  Rewriter& rewriter_;
  Gradient model_;
  Gradient added_;
  llvm::DenseMap<const Value*, Value*> twins_;
};

}  // namespace

void UpdateLikeTheOthers(Rewriter& rewriter, std::span<const Gradient> added,
                         std::span<const Gradient> others) {
  const Parameters updated = UpdatedParameters(rewriter.graph());
  std::vector<Value*> outputs;
  for (const Gradient& gradient : added) {
    // Matrices and biases often decay differently.
    const auto likeness = [&](const Gradient& other) {
      const Type type = other.of->type();
      return std::tuple(updated.contains(other.of->home()), other.value->type().dense(),
                        type.dtype() == gradient.of->type().dtype(),
                        type.rank() == gradient.of->type().rank());
    };
    if (updated.empty()) {
      outputs.push_back(gradient.value);
    } else {
      UpdateCopier(rewriter, std::ranges::max(others, {}, likeness), gradient).Run();
    }
  }
  AddOutputs(rewriter, outputs);
}

Op& EndOf(const Graph& graph) {
  Op* end = &graph.top().yield();
  while (end->previous() && end->previous()->Is("fetch")) end = end->previous();
  return *end;
}

void AddOutputs(Rewriter& rewriter, std::span<Value* const> values) {
  Block& top = rewriter.graph().top();
  std::vector<Value*> yielded = YieldedOutputs(rewriter.graph());
  int column = static_cast<int>(std::ranges::count(top.ops(), Symbol("fetch"), &Op::type));
  for (Value* value : values) {
    if (column == 0) {
      yielded.push_back(value);
    } else {
      rewriter.Edit().Insert(top, &top.yield(), FetchSpec(*value).Attr("col", column++));
    }
  }
  const std::vector<Value*> state = WrittenState(rewriter.graph());
  rewriter.Edit().Erase(top.yield());
  rewriter.Edit().Insert(top, nullptr,
                         OpSpec(kYield).In(kOutputsSlot, yielded).In(kStateSlot, state));
}

void EraseFetches(Rewriter& rewriter, std::span<Op* const> fetches) {
  for (Op* fetch : fetches) rewriter.Erase(*fetch);
  NumberColumns(rewriter.Edit(), "fetch");
}

void NoteUnreached(PassContext& context, std::span<Variable* const> parameters) {
  const auto name = [](std::string* out, const Variable* each) { *out += each->name(); };
  context.Note(absl::StrCat("the loss does not reach these parameters, so they are not trained: ",
                            absl::StrJoin(parameters, ", ", name)));
}

}  // namespace oarlock
