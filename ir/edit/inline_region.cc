#include "ir/edit/regions.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "support/interrupt.h"
#include "support/raise.h"

namespace oarlock {
namespace {

// Copies the ops of a region once. The copy has its own temporaries, and writes the same outer
// variables.
class RegionCopier {
 public:
  RegionCopier(Rewriter& rewriter, Op& owner) : rewriter_(rewriter), owner_(owner) {
    blocks_[owner.regions()[0]] = &owner.block();
  }

  // Takes the values of the arguments, and returns those that the region yields.
  std::vector<Value*> Run(std::span<Value* const> arguments) {
    const Block& region = *owner_.regions()[0];
    for (const auto [argument, value] : llvm::zip(region.arguments(), arguments))
      values_[argument] = value;
    for (const Op& op : region.ops()) {
      if (!op.Is(kYield)) Note(op, rewriter_.Insert(owner_, Copied(op)));
    }
    std::vector<Value*> yielded;
    for (const Use& use : region.yield().Inputs(kCarriedSlot))
      yielded.push_back(values_[use.get()]);
    return yielded;
  }

 private:
  Variable* Home(Variable* variable) {
    Block* block = variable ? blocks_.lookup(&variable->block()) : nullptr;
    if (!block || variable->persistable()) return variable;
    Variable*& copy = variables_[variable];
    if (!copy)
      copy = &rewriter_.Edit().AddFreshVariable(*block, variable->name(), variable->declaration());
    return copy;
  }

  OpSpec Copied(const Op& op) {
    OpSpec spec(op);
    const auto rename = [&](std::vector<Symbol>& names) {
      for (Symbol& name : names) {
        if (const Variable* home = Home(op.block().Find(name.str()))) name = home->name();
      }
    };
    for (OpSpec::Input& slot : spec.inputs) {
      for (Value*& value : slot.values) value = values_.lookup(value);
      rename(slot.names);
    }
    for (OpSpec::Output& slot : spec.outputs) {
      // A length that depends on data need not be the same in each copy.
      for (OpSpec::Result& result : slot.results)
        result = {Home(result.home), WithoutSymbols(result.type)};
      rename(slot.names);
    }
    for (Block*& region : spec.regions) region = &Copied(*region, *blocks_[&op.block()]);
    return spec;
  }

  Block& Copied(const Block& region, Block& outer) {
    Builder& builder = rewriter_.Edit();
    Block& copy = *(blocks_[&region] = &builder.AddBlock());
    builder.Link(copy, &outer, blocks_.lookup(region.forward()));
    for (const Value* argument : region.arguments()) {
      values_[argument] = &builder.AddArgument(copy, argument->kind(), *Home(argument->home()),
                                               WithoutSymbols(argument->type()));
    }
    for (const Op& op : region.ops()) Note(op, builder.Insert(copy, nullptr, Copied(op)));
    return copy;
  }

  void Note(const Op& op, const Op& copy) {
    for (const Value& result : op.results()) values_[&result] = &copy.results()[result.index()];
  }

  Rewriter& rewriter_;
  Op& owner_;
  llvm::DenseMap<const Block*, Block*> blocks_;
  llvm::DenseMap<const Variable*, Variable*> variables_;
  llvm::DenseMap<const Value*, Value*> values_;
};

}  // namespace

void InlineRegion(Rewriter& rewriter, Op& op, int64_t times) {
  constexpr int64_t kMostOps = 1 << 22;
  Require(HasEditableArguments(op), Describe(op),
          " is no loop or branch, or its gradient finds its values by name");
  int64_t size = 0;
  Walk(*op.regions()[0], [&](const Op& inner) {
    ++size;
    Require(inner.schema() || inner.regions().empty(), Describe(inner),
            " may find values by name, and cannot be copied");
  });
  Require(times >= 0 && times <= kMostOps / size, "a region can be copied 0 to ", kMostOps / size,
          " times, not ", times);
  rewriter.Edit();
  std::vector<Value*> arguments;
  for (const Use& use : op.RegionOperands()) arguments.push_back(use.get());
  for (int64_t i = 0; i < times; ++i) {
    OrRaise(CheckInterrupt());
    llvm::copy(RegionCopier(rewriter, op).Run(arguments), arguments.begin());
  }
  for (auto [result, value] : llvm::zip(op.RegionResults(), arguments)) {
    while (result.HasUses()) rewriter.SetOperand(*result.uses().begin(), value);
  }
  rewriter.Erase(op);
}

}  // namespace oarlock
