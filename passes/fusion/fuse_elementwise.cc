// Runs element-wise ops in one loop, so that their intermediates never leave the cache:
//
//   relu(x * y + z)           -> fusion(x, y, z), with those ops in its region
//   adam(param, gradient * s) -> scaled_adam(param, gradient, s)
//
// A group grows from its last op towards its operands. An op joins if only the group reads its
// result, so nothing is computed twice. Broadcasts and constants cost nothing in a loop, and so
// join every group that reads them. So does a bias that an activation and its gradient read. The
// results have the same bits as before.
#include <algorithm>

#include "ir/body.h"
#include "ir/devices.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/fused/fusion.h"
#include "ops/paddle/formula.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

constexpr size_t kMaxOps = 32;
constexpr size_t kMaxOperands = 8;

bool Holds(const Value* value, DType dtype) {
  return value && value->type().dense() && value->type().ranked() && value->type().dtype() == dtype;
}

bool IsFree(const Op& op) {
  return op.Is("prim.broadcast") || op.Is("prim.iota") ||
         (op.Is("prim.constant") && op.attrs().Floats("elements").size() == 1);
}

bool IsElementwisePrimitive(const Op& op) {
  return HasTrait(op, Trait::kPrimitive) && op.schema()->axes && !op.schema()->in_place.empty();
}

// Tells which ops may be in a fusion.
class Candidates {
 public:
  explicit Candidates(const Graph& graph)
      : has_control_flow_(!std::ranges::all_of(
            graph.blocks().subspan(1), [](const Block* block) { return IsFused(*block); })) {}

  bool Contains(const Op& op) {
    const Schema* schema = op.schema();
    if (!schema || schema->outputs.size() != 1 || op.results().size() != 1 ||
        !op.regions().empty() || !MainResult(op) || !op.IsPure())
      return false;
    const Value& result = op.results()[0];
    if (schema->HasTrait(Trait::kPrimitive)) return ContainsPrimitive(op, result.type());
    // Paddle's ops must compute in f32. Truth values may come and go, as 0 and 1.
    const bool tests = Holds(&result, DType::kBool) && Holds(op.Input("X"), DType::kF32);
    if ((!tests && !Holds(&result, DType::kF32)) || schema->in_place.empty() || schema->view)
      return false;
    for (const Value* operand : FusedOperands(op)) {
      if (!Holds(operand, DType::kF32) && !Holds(operand, DType::kBool)) return false;
    }
    if (const elementwise::FormulaOp* kind = elementwise::FindFormulaOp(op.type().str()))
      return CallOf(*kind, OpView(op)).ok();
    for (const Use& use : op.operands()) {
      const SlotSchema* slot = op.SlotOf(use).schema;
      if (!slot || slot->setup_data || (slot->shape_only && !slot->optional) || use.BindsName())
        return false;
      // An operand of `sum` may be empty, and with control flow it may never have been written.
      if (slot->list && (op.operands().size() != 2 || has_control_flow_ || !use.get() ||
                         !MustEqual(use.get()->type().dims(), result.type().dims())))
        return false;
    }
    return schema->role != Role::kOptimizer && HasElementwiseBody(op);
  }

 private:
  // Arithmetic on sizes stays where inference can follow it.
  static bool ContainsPrimitive(const Op& op, Type result) {
    const bool may_be_sizes =
        IsInteger(result.dtype()) && result.IsStatic() && result.size() <= kMaxKnownElements;
    return result.ranked() && std::ranges::none_of(op.operands(), IsSetupData) &&
           (IsFree(op) || (!may_be_sizes && (IsElementwisePrimitive(op) || op.Is("prim.reduce"))));
  }

  bool HasElementwiseBody(const Op& op) {
    const auto [entry, added] = bodies_.try_emplace({&op.signature(), &op.stored_attrs()});
    if (added) entry->second = IsElementwise(op, OpFacts::FromGraph());
    return entry->second;
  }

  static bool IsElementwise(const Op& op, const OpFacts& facts) {
    if (op.Is(kYield) || op.Is("prim.dim") || op.Is("prim.reshape") || IsFree(op) ||
        IsElementwisePrimitive(op))
      return true;
    const absl::StatusOr<Expansion> body = Expand(op, facts);
    return body.ok() && std::ranges::all_of(body->graph->top().ops(), [&](const Op& inner) {
             return IsElementwise(inner, body->known);
           });
  }

  const bool has_control_flow_;
  llvm::DenseMap<std::pair<const Signature*, const AttrList*>, bool> bodies_;
};

// Whether it adds a vector, only for an activation and its gradient op. The sum is then not stored,
// and the gradient keeps the operand in its place.
bool IsBiasOfActivation(const Op& op, Candidates& candidates) {
  if (!op.Is("elementwise_add") || op.Input("Y")->type().rank() != 1 ||
      op.Input("X")->type().rank() < 2)
    return false;
  llvm::SmallVector<const Op*, 2> readers;
  for (const Use& use : op.results()[0].uses()) {
    if (!candidates.Contains(use.user())) return false;
    readers.push_back(&use.user());
  }
  return std::ranges::any_of(readers, [&](const Op* reader) {
    return readers.size() == 2 && RoleOf(*reader) == Role::kGradient;
  });
}

class Group {
 public:
  Group(Op& root, Candidates& candidates)
      : ops_({&root}),
        loop_(root.Is("prim.reduce") ? root.Input("X")->type() : root.results()[0].type()) {
    // The latest producer goes first, so that all of its readers have been decided.
    llvm::SmallVector<Op*, 8> producers;
    for (size_t visited = 0; ops_.size() < kMaxOps;) {
      for (; visited < ops_.size(); ++visited) {
        for (const Value* operand : FusedOperands(*ops_[visited])) {
          if (operand->op() && !llvm::is_contained(producers, operand->op()))
            producers.push_back(operand->op());
        }
      }
      if (producers.empty()) break;
      std::ranges::sort(producers, [](const Op* a, const Op* b) { return a->IsBefore(*b); });
      Op& producer = *producers.pop_back_val();
      if (!producer.Is("prim.reduce") && candidates.Contains(producer))
        TryAdd(producer, IsBiasOfActivation(producer, candidates));
    }
    std::ranges::reverse(ops_);
  }

  std::span<Op* const> ops() const { return ops_; }

 private:
  size_t CountOperands() const {
    llvm::SmallVector<const Value*, 2 * kMaxOperands> operands;
    for (const Op* op : ops_) {
      for (const Value* operand : FusedOperands(*op)) {
        if (!llvm::is_contained(ops_, operand->op()) && !llvm::is_contained(operands, operand))
          operands.push_back(operand);
      }
    }
    return operands.size();
  }

  void TryAdd(Op& op, bool shared) {
    const Value& result = op.results()[0];
    const auto inside = [&](const Use& use) { return llvm::is_contained(ops_, &use.user()); };
    // A smaller result would need a loop of its own.
    if (!IsFree(op) && (!MayEqual(result.type().dims(), loop_.dims()) ||
                        !(shared || std::ranges::all_of(result.uses(), inside))))
      return;
    ops_.push_back(&op);
    if (CountOperands() > kMaxOperands) ops_.pop_back();
  }

  std::vector<Op*> ops_;
  const Type loop_;
};

void FuseChain(Op& op, Rewriter& rewriter, Candidates& candidates) {
  if (!op.HasUsedResults() || !candidates.Contains(op) || IsFree(op)) return;
  if (!HasTrait(op, Trait::kPrimitive) && !Holds(MainResult(op), DType::kF32)) return;
  const Group group(op, candidates);
  if (group.ops().size() > 1)
    rewriter.Apply("chain", op, [&] { return rewriter.Replace(op, FusionOf(group.ops())); });
}

// Clipping by the global norm multiplies each gradient by one number.
void FuseGradientScale(Op& update, Rewriter& rewriter) {
  if (!update.schema() || update.schema()->role != Role::kOptimizer) return;
  const Value* gradient = update.Input("Grad");
  const Op* product = Holds(gradient, DType::kF32) ? gradient->op() : nullptr;
  if (!product || !product->Is("elementwise_mul") || !gradient->HasOneUse()) return;
  Value* unscaled = product->Input("X");
  Value* scale = product->Input("Y");
  if (!Holds(unscaled, DType::kF32) || !Holds(scale, DType::kF32) || scale->type().size() != 1)
    return;
  OpSpec spec(update);
  spec.type = absl::StrCat("scaled_", update.type());
  if (!FindSchema(spec.type.str()) || !Holds(update.Input("Param"), DType::kF32)) return;
  rewriter.Apply("gradient-scale", update, [&] {
    rewriter.Rebuild(update, spec.In("Grad", unscaled).In("GradScale", scale));
    return true;
  });
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-elementwise", "Runs chains of element-wise ops in one loop")
      .KeepsGradients()
      .DefaultGoal(Goal::kRun)
      .Run([](PassContext& context) {
        const std::vector<Op*> ops = EditableOps(context.graph());
        Candidates candidates(context.graph());
        for (Op* op : llvm::reverse(ops)) {
          if (!op->erased()) FuseGradientScale(*op, context.rewriter());
          if (!op->erased()) FuseChain(*op, context.rewriter(), candidates);
        }
        return absl::OkStatus();
      });
}

}  // namespace oarlock::tuning
