#include "inspect/bisect/extract.h"

#include "converters/model_weights.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "ir/verifier.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace oarlock::bisect {
namespace {

class Copier {
 public:
  Copier(const Graph& source, llvm::function_ref<Tensor(const Value&)> value_of)
      : value_of_(value_of) {
    builder_.info().version = source.info().version;
  }

  absl::StatusOr<Extract> Run(std::span<const Op* const> ops) {
    for (const Op* op : ops) {
      if (!copied_.contains(op)) Copy(*op, graph_.top());
    }
    std::vector<std::string> outputs;
    for (const Op* op : ops) {
      for (const Value& result : op->results()) {
        const Value& copy = *values_[&result];
        const auto is_outside = [&](const Use& use) {
          return !copied_.contains(&use.user()) && use.ReadsData();
        };
        if (&copy.block() == &graph_.top() && op->Writes(result) && result.type().dense() &&
            !result.home()->persistable() && std::ranges::any_of(result.uses(), is_outside)) {
          outputs.emplace_back(copy.name());
        }
      }
    }
    OARLOCK_RETURN_IF_ERROR(SetOutputs(graph_, outputs));
    OARLOCK_RETURN_IF_ERROR(Verify(graph_));
    OARLOCK_ASSIGN_OR_RETURN(extract_.graph, ParseGraph(PrintGraph(graph_), "the extract"));
    OARLOCK_RETURN_IF_ERROR(SetWeights(*extract_.graph, weights_));
    return std::move(extract_);
  }

 private:
  Variable* Home(const Variable* variable) {
    if (!variable) return nullptr;
    if (Variable* known = variables_.lookup(variable)) return known;
    Block* block = blocks_.lookup(&variable->block());
    return variables_[variable] = &Declare(block ? *block : graph_.top(), *variable);
  }

  Variable& Declare(Block& block, const Variable& like) {
    return block.FindLocal(like.name())
               ? builder_.AddFreshVariable(block, like.name(), like.declaration())
               : builder_.AddVariable(block, like.name(), like.declaration());
  }

  Value* Operand(const Value* value) {
    if (!value) return nullptr;
    if (Value* known = values_.lookup(value)) return known;
    Value* copy = nullptr;
    if (const Value& source = Source(*value); &source != value) {
      copy = Operand(&source);
    } else if (value->type().dense() || !value->op()) {
      copy = &Import(*value);
    } else {
      // Scopes, arrays and undefined values cannot be fed.
      Copy(*value->op(), graph_.top());
      copy = values_[value];
    }
    return values_[value] = copy;
  }

  Value& Import(const Value& value) {
    Variable* home = Home(value.home());
    if (!imported_.insert(home).second) home = &Declare(graph_.top(), *value.home());
    const bool state = home->persistable();
    const Type type = WithoutSymbols(value.type());
    if (!state) builder_.declaration(*home).type = type;
    Tensor tensor = value_of_(value);
    if (!tensor && state) tensor = value.home()->weight();
    if (tensor) (state ? weights_ : extract_.inputs).push_back({std::string(home->name()), tensor});
    return builder_.AddArgument(graph_.top(), state ? ValueKind::kState : ValueKind::kInput, *home,
                                type);
  }

  void Copy(const Op& op, Block& block) {
    copied_.insert(&op);
    OpSpec spec(op);
    std::erase_if(spec.attrs, [](const Attr& attr) { return attr.name == "op_callstack"; });
    const auto declare = [&](const std::vector<Symbol>& names) {
      for (const Symbol name : names) Home(op.block().Find(name.str()));
    };
    for (OpSpec::Input& slot : spec.inputs) {
      for (Value*& value : slot.values) value = Operand(value);
      declare(slot.names);
    }
    for (OpSpec::Output& slot : spec.outputs) {
      for (OpSpec::Result& result : slot.results) result.home = Home(result.home);
      declare(slot.names);
    }
    for (Block*& region : spec.regions) region = &CopyRegion(*region, block);
    Op& copy = builder_.Insert(block, nullptr, spec);
    for (const Value& result : op.results()) values_[&result] = &copy.results()[result.index()];
  }

  Block& CopyRegion(const Block& region, Block& outer) {
    Block& block = builder_.AddBlock();
    Block* parent = blocks_.lookup(region.parent());
    builder_.Link(block, parent ? parent : &outer, blocks_.lookup(region.forward()));
    blocks_[&region] = &block;
    for (const Value* argument : region.arguments()) {
      values_[argument] =
          &builder_.AddArgument(block, argument->kind(), *Home(argument->home()), argument->type());
    }
    for (const Op& op : region.ops()) Copy(op, block);
    return block;
  }

  llvm::function_ref<Tensor(const Value&)> value_of_;
  Graph graph_;
  Builder builder_{graph_};
  Extract extract_;
  std::vector<NamedTensor> weights_;
  llvm::DenseMap<const Block*, Block*> blocks_;
  llvm::DenseMap<const Variable*, Variable*> variables_;
  llvm::DenseMap<const Value*, Value*> values_;
  llvm::DenseSet<const Op*> copied_;
  llvm::DenseSet<const Variable*> imported_;
};

}  // namespace

const Value& Source(const Value& value) {
  const bool passed = value.kind() == ValueKind::kCaptured || value.kind() == ValueKind::kCarried;
  const Use* operand = passed ? OperandOf(value) : nullptr;
  const bool defined = operand && operand->get() && operand->get()->type();
  return defined ? Source(*operand->get()) : value;
}

absl::StatusOr<Extract> ExtractOps(const Graph& graph, std::span<const Op* const> ops,
                                   llvm::function_ref<Tensor(const Value&)> value_of) {
  return Copier(graph, value_of).Run(ops);
}

}  // namespace oarlock::bisect
