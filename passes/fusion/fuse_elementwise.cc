// Runs element-wise ops in one loop, so that their intermediates never leave the cache:
//
//   relu(x * y + z)          -> fused_elementwise(x, y, z) {steps}
//   adam(param, gradient * s) -> scaled_adam(param, gradient, s)
//
// A group grows from its last op towards its operands. An op joins if only the group reads its
// result, so nothing is computed twice. The results have the same bits as before.
#include <algorithm>

#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/fused/fused_elementwise.h"
#include "ops/paddle/elementwise.h"
#include "ops/paddle/formula.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

using elementwise::FusedArgument;
using elementwise::FusedStep;
using elementwise::kFusedSlots;

constexpr size_t kMaxOps = 32;

struct Argument {
  Value* value;  // Null for a constant.
  int64_t axis = -1;
  float constant = 0;
};

struct Member {
  Op* op;
  Value* result;
  std::string formula;
  std::vector<Argument> arguments;
};

bool Holds(const Value* value, DType dtype) {
  return value && value->type().dense() && value->type().ranked() && value->type().dtype() == dtype;
}

// The `axis` that lays an operand's dimensions out as `aligned`.
std::optional<int64_t> AxisOf(const Dims& dims, const Dims& aligned) {
  const auto rank = static_cast<int>(aligned.size());
  for (int64_t axis = -1; axis < rank; ++axis) {
    const absl::StatusOr<Dims> tried = elementwise::AlignDims(dims, axis, rank);
    if (tried.ok() && *tried == aligned) return axis;
  }
  return std::nullopt;
}

// With control flow, an operand of `sum` may never have been written.
std::optional<Member> AsAddition(Op& sum) {
  Value* result = sum.Output("Out");
  if (sum.Inputs("X").size() != 2 || !Holds(result, DType::kF32) ||
      sum.block().graph().blocks().size() > 1) {
    return std::nullopt;
  }
  Member member{&sum, result, "add"};
  for (const Use& use : sum.Inputs("X")) {
    if (!Holds(use.get(), DType::kF32) ||
        !MustEqual(use.get()->type().dims(), result->type().dims())) {
      return std::nullopt;
    }
    member.arguments.push_back({use.get()});
  }
  return member;
}

// Nothing unless the op computes in f32. Truth values may come and go, as 0 and 1.
std::optional<Member> AsMember(Op& op) {
  if (op.Is("sum")) return AsAddition(op);
  const elementwise::FormulaOp* kind = elementwise::FindFormulaOp(op.type().str());
  if (!kind) return std::nullopt;
  Value* result = op.Output(kind->result);
  const bool tests = Holds(result, DType::kBool) && Holds(op.Input("X"), DType::kF32);
  if (!tests && !Holds(result, DType::kF32)) return std::nullopt;
  const auto fits = [](const Use& use) {
    return !use.get() || Holds(use.get(), DType::kF32) || Holds(use.get(), DType::kBool);
  };
  if (!std::ranges::all_of(op.operands(), fits)) return std::nullopt;
  const absl::StatusOr<elementwise::FormulaCall> call = CallOf(*kind, OpView(op));
  if (!call.ok()) return std::nullopt;

  Member member{&op, result, call->formula};
  for (const elementwise::FormulaArgument& argument : call->arguments) {
    if (argument.slot.empty()) {
      member.arguments.push_back({nullptr, -1, static_cast<float>(argument.constant)});
      continue;
    }
    Value* value = op.Input(argument.slot);
    const std::optional<int64_t> axis = AxisOf(value->type().dims(), argument.dims);
    if (!axis) return std::nullopt;
    member.arguments.push_back({value, *axis});
  }
  return member;
}

class Group {
 public:
  explicit Group(Member root) {
    members_.push_back(std::move(root));
    // The latest candidate goes first, so that all of its readers have been decided.
    std::vector<Op*> candidates;
    for (size_t visited = 0; members_.size() < kMaxOps;) {
      for (; visited < members_.size(); ++visited) {
        for (const Argument& argument : members_[visited].arguments) {
          Op* producer = argument.value ? argument.value->op() : nullptr;
          if (producer && !llvm::is_contained(candidates, producer)) candidates.push_back(producer);
        }
      }
      if (candidates.empty()) break;
      std::ranges::sort(candidates, [](const Op* a, const Op* b) { return a->IsBefore(*b); });
      TryAdd(*candidates.back());
      candidates.pop_back();
    }
    std::ranges::reverse(members_);
  }

  size_t size() const { return members_.size(); }

  OpSpec Fused() const {
    const std::vector<Value*> operands = Operands();
    std::vector<std::string> steps;
    for (const Member& member : members_) {
      FusedStep step{member.formula};
      for (const Argument& argument : member.arguments) {
        FusedArgument& fused = step.arguments.emplace_back();
        if (!argument.value) {
          fused.constant = argument.constant;
        } else if (const int source = IndexOf(argument.value->op()); source >= 0) {
          fused.step = source;
        } else {
          fused.slot =
              kFusedSlots.substr(std::ranges::find(operands, argument.value) - operands.begin(), 1);
          fused.axis = argument.axis;
        }
      }
      steps.push_back(FormatStep(step));
    }
    OpSpec spec("fused_elementwise");
    for (size_t i = 0; i < operands.size(); ++i) spec.In(kFusedSlots.substr(i, 1), operands[i]);
    return spec.Out("Out").Attr("steps", steps);
  }

 private:
  int IndexOf(const Op* op) const {
    const auto found = std::ranges::find(members_, op, &Member::op);
    return found == members_.end() ? -1 : static_cast<int>(found - members_.begin());
  }

  std::vector<Value*> Operands() const {
    std::vector<Value*> operands;
    for (const Member& member : members_) {
      for (const Argument& argument : member.arguments) {
        if (argument.value && IndexOf(argument.value->op()) < 0 &&
            !llvm::is_contained(operands, argument.value)) {
          operands.push_back(argument.value);
        }
      }
    }
    return operands;
  }

  void TryAdd(Op& op) {
    std::optional<Member> member = AsMember(op);
    // A smaller result would be computed again for each time that it is broadcast.
    if (!member || !MayEqual(member->result->type().dims(), members_[0].result->type().dims()))
      return;
    const auto inside = [&](const Use& use) { return IndexOf(&use.user()) >= 0; };
    if (!std::ranges::all_of(member->result->uses(), inside)) return;
    members_.push_back(*std::move(member));
    if (Operands().size() > kFusedSlots.size()) members_.pop_back();
  }

  std::vector<Member> members_;
};

void FuseChain(Op& op, Rewriter& rewriter) {
  std::optional<Member> root = AsMember(op);
  if (!root || !Holds(root->result, DType::kF32) || !root->result->HasUses()) return;
  const Group group(*std::move(root));
  if (group.size() > 1)
    rewriter.Apply("chain", op, [&] { return rewriter.Replace(op, group.Fused()); });
}

// Clipping by the global norm multiplies each gradient by one number.
void FuseGradientScale(Op& update, Rewriter& rewriter) {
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
      .DefaultGoal(Goal::kRun)
      .Run([](PassContext& context) {
        const std::vector<Op*> ops = EditableOps(context.graph());
        for (Op* op : llvm::reverse(ops)) {
          if (!op->erased()) FuseGradientScale(*op, context.rewriter());
          if (!op->erased()) FuseChain(*op, context.rewriter());
        }
        return absl::OkStatus();
      });
}

}  // namespace oarlock::tuning
