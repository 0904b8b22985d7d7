#include "ir/names.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallPtrSet.h"

namespace oarlock {
namespace {

// Paddle itself copies what a loop saves of its arguments, and an undefined value is nowhere.
bool ReadsHome(const Use& use) {
  const Value* value = use.get();
  if (!value) return false;
  if (value->op()) return !value->op()->Is(kUndef);
  return !use.user().Is(kYield) || use.user().SlotOf(use).name != kSavedSlot;
}

bool WritesHome(const Op& op, const Value& result) { return !op.Is(kUndef) && op.Writes(result); }

class BlockNames {
 public:
  BlockNames(Block& block, std::vector<int>& last_use)
      : block_(block), builder_(block.graph()), last_use_(last_use) {}

  void Run(llvm::function_ref<bool(const Op&)> may_overwrite) {
    std::vector<Op*> ops;
    for (Op& op : block_.ops()) {
      for (const Use& use : op.operands()) {
        if (ReadsHome(use)) last_use_[use.get()->id()] = static_cast<int>(ops.size());
      }
      ops.push_back(&op);
    }
    for (Value* argument : block_.arguments()) holder_[argument->home()] = argument;
    for (int position = 0; position < std::ssize(ops); ++position) {
      Op& op = *ops[position];
      for (Use& use : op.operands()) {
        if (ReadsHome(use) && use.BindsName() && holder_[use.get()->home()] != use.get())
          Restore(*use.get(), op, position);
      }
      const bool apart = OverwritesOperand(op) && !may_overwrite(op);
      for (Value& result : op.results()) {
        if (WritesHome(op, result)) MakeRoom(result, position, apart);
      }
      for (Use& use : op.operands()) {
        Value* copy = copies_.lookup(use.get());
        if (copy && !use.BindsName()) builder_.SetOperand(use, copy);
      }
      for (Use& use : op.operands()) {
        if (Value* restored = restored_.lookup(use.get()); restored && ReadsHome(use))
          builder_.SetOperand(use, restored);
      }
      for (Value& result : op.results()) {
        if (WritesHome(op, result)) holder_[result.home()] = &result;
      }
    }
  }

 private:
  Variable& FreshHome(const Value& value) {
    Declaration declaration = value.home()->declaration();
    if (value.type().ranked()) declaration.type = WithoutSymbols(value.type());
    declaration.source = Declaration::kFile;
    for (Flag* flag : {&declaration.flags.persistable, &declaration.flags.is_parameter,
                       &declaration.flags.need_check_feed}) {
      if (*flag == Flag::kTrue) *flag = Flag::kFalse;
    }
    return builder_.AddFreshVariable(block_, value.name(), declaration);
  }

  Value& Assign(Value& source, Variable& home, Op& before) {
    OpSpec spec("assign");
    spec.In("X", &source).Out("Out", &home, source.type());
    if (before.attrs().HasAttr("op_role"))
      spec.Attr("op_role", static_cast<int>(RoleBits(before) & (kLossRole - 1)));
    return builder_.Insert(block_, &before, spec).results()[0];
  }

  // Keeps `value` readable after its home is overwritten at `before`.
  void Evict(Value& value, Op& before) {
    if (copies_.contains(&value)) return;
    if (!IsPinned(value)) return builder_.SetHome(value, &FreshHome(value));
    Value& copy = Assign(value, FreshHome(value), before);
    copies_[&value] = &copy;
  }

  void MakeRoom(Value& result, int position, bool apart) {
    Value* old = holder_.lookup(result.home());
    if (!old || last_use_[old->id()] < position + (apart ? 0 : 1)) return;
    if (IsPinned(*old) && !IsPinned(result)) return builder_.SetHome(result, &FreshHome(result));
    Evict(*old, *result.op());
  }

  void Restore(Value& value, Op& before, int position) {
    Value* copy = copies_.lookup(&value);
    if (!copy) return;  // Its op names the variable without writing it.
    Variable& home = *value.home();
    Value* old = holder_.lookup(&home);
    if (old && last_use_[old->id()] >= position) Evict(*old, before);
    Value& restored = Assign(*copy, home, before);
    restored_[&value] = &restored;
    holder_[&home] = &value;
  }

  Block& block_;
  Builder builder_;
  std::vector<int>& last_use_;
  llvm::DenseMap<const Variable*, Value*> holder_;
  llvm::DenseMap<const Value*, Value*> copies_;
  llvm::DenseMap<const Value*, Value*> restored_;  // The latest copy back at home.
};

}  // namespace

bool IsPinned(const Value& value) {
  const Op* op = value.op();
  if (!op || !op->schema() || !ControlRegions(*op).empty() || op->Is("feed")) return true;
  const auto binds = [&](const Use& use) {
    return use.get() && use.BindsName() && use.get()->home() == value.home();
  };
  return std::ranges::any_of(value.uses(), binds) || std::ranges::any_of(op->operands(), binds);
}

bool OverwritesOperand(const Op& op) {
  if (!ControlRegions(op).empty()) return false;
  llvm::SmallPtrSet<const Variable*, 8> read;
  for (const Use& use : op.operands()) {
    if (ReadsHome(use) && !use.BindsName()) read.insert(use.get()->home());
  }
  return std::ranges::any_of(op.results(), [&](const Value& result) {
    return result.home() && read.contains(result.home()) && op.Writes(result);
  });
}

bool NamesAreInOrder(const Graph& graph) {
  std::vector<const Value*> holder(graph.variable_id_bound());
  for (const Block* block : graph.blocks()) {
    for (const Value* argument : block->arguments()) holder[argument->home()->id()] = argument;
    for (const Op& op : block->ops()) {
      for (const Use& use : op.operands()) {
        if (ReadsHome(use) && holder[use.get()->home()->id()] != use.get()) return false;
      }
      for (const Value& result : op.results()) {
        if (WritesHome(op, result)) holder[result.home()->id()] = &result;
      }
    }
  }
  return true;
}

void PutNamesInOrder(Graph& graph, llvm::function_ref<bool(const Op&)> may_overwrite) {
  const auto collides = [&](const Op& op) { return OverwritesOperand(op) && !may_overwrite(op); };
  const auto has_collision = [&](const Block* block) {
    return std::ranges::any_of(block->ops(), collides);
  };
  if (NamesAreInOrder(graph) && std::ranges::none_of(graph.blocks(), has_collision)) return;
  std::vector<int> last_use(graph.value_id_bound(), -1);
  for (Block* block : graph.blocks()) BlockNames(*block, last_use).Run(may_overwrite);
}

}  // namespace oarlock
