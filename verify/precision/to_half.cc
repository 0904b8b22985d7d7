// Has ops compute in f16 or bf16, each between casts, and leaves out the casts where two meet. The
// inputs, the outputs and all written state stay f32. So do the parameters of a training program,
// which are cast in each step.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "ir/devices.h"
#include "ir/program.h"
#include "ir/rewrite/variable_uses.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"
#include "ops/retype.h"
#include "passes/training/rederive.h"
#include "passes/training/request.h"
#include "support/raise.h"
#include "verify/precision/loss_scaling.h"
#include "verify/precision/search.h"
#include "verify/precision/weights.h"

namespace oarlock::precision {
namespace {

using Values = llvm::DenseSet<const Value*>;

// Those that follow from a float input or weight. The others are made of constants and sizes.
Values DataValues(const Graph& graph) {
  Values data;
  const auto is_data = [&](const Use& use) {
    const Value* value = use.get();
    return value && use.ReadsData() && IsFloat(value->type().dtype()) &&
           (!value->op() || data.contains(value));
  };
  Walk(graph.top(), [&](const Op& op) {
    if (!op.Is("feed") && std::ranges::none_of(op.operands(), is_data)) return;
    for (const Value& result : op.results()) data.insert(&result);
  });
  return data;
}

// Short vectors from which a size is computed. Rounding one would be right for some sizes only.
Values SizeValues(std::span<Op* const> ops) {
  constexpr int64_t kMostAxes = 8;
  Values sizes;
  for (const Op* op : llvm::reverse(ops)) {
    const bool sizing = std::ranges::any_of(
        op->results(), [&](const Value& result) { return sizes.contains(&result); });
    for (const Use& use : op->operands()) {
      const Type type = use.get() ? use.get()->type() : Type();
      if ((sizing || IsSetupData(use)) && use.ReadsData() && type.IsStatic() &&
          type.size() <= kMostAxes)
        sizes.insert(use.get());
    }
  }
  return sizes;
}

double LargestFinite(const Tensor& tensor) {
  if (tensor.dtype() != DType::kF32) return 0;
  const Tensor aligned = tensor.Aligned();
  float largest = 0;
  for (const float x : std::span(reinterpret_cast<const float*>(aligned.data()), aligned.size()))
    largest = std::abs(x) > largest && std::abs(x) < INFINITY ? std::abs(x) : largest;
  return largest;
}

class ToHalf {
 public:
  ToHalf(PassContext& context, DType half)
      : context_(context),
        half_(half),
        limit_(half == DType::kF16 ? 65504 : 0x1.fep127),
        trains_(HasBackwardPart(context.graph())),
        ops_(EditableOps(context.graph())),
        search_(context) {}

  void Run() {
    const Values data = DataValues(context_.graph());
    const Values sizes = SizeValues(ops_);
    std::vector<int> positions;
    for (int i = 0; i < std::ssize(ops_); ++i) {
      const Op& op = *ops_[i];
      const Value* result = MainResult(op);
      if (RoleBits(op) == 0 && RoleOf(op) == Role::kForward && op.IsPure() && result &&
          result->HasUses() && data.contains(result) && !sizes.contains(result) &&
          CanRetype(op, DType::kF32, half_))
        positions.push_back(i);
    }
    ExcludeOverflows(positions);
    const Search::Convert convert = std::bind_front(&ToHalf::Convert, this);
    search_.Add(positions, convert);
    search_.Finish(convert, "op",
                   [&](int position) { return NameOp(context_, *ops_[position]) + " stays f32"; });
  }

 private:
  // An overflow may not show in the outputs for this data, and still does for other.
  void ExcludeOverflows(std::span<const int> positions) {
    llvm::DenseMap<const Value*, double> largest;
    search_.Observe([&](const Op& op, std::span<const Tensor> operands, std::span<Tensor> results) {
      const auto see = [&](const Value* value, const Tensor& tensor) {
        largest[value] = std::max(largest.lookup(value), LargestFinite(tensor));
      };
      for (const Use& use : op.operands()) {
        const Value* value = use.get();
        if (value && (value->kind() != ValueKind::kState || !largest.contains(value)))
          see(value, operands[use.index()]);
      }
      for (const Value& result : op.results()) see(&result, results[result.index()]);
    });
    for (const int position : positions) {
      const Op& op = *ops_[position];
      const Value* worst = MainResult(op);
      for (const Use& use : op.operands()) {
        if (IsRetyped(use, DType::kF32) && largest.lookup(use.get()) > largest.lookup(worst))
          worst = use.get();
      }
      if (largest.lookup(worst) <= limit_) continue;
      search_.Exclude(position, absl::StrFormat("%s reaches %.3g, which overflows in %s",
                                                worst->name(), largest[worst], NameOf(half_)));
    }
    double gradient = 1;
    for (const auto& [value, size] : largest) {
      if (value->op() && (RoleBits(*value->op()) & kBackwardRole))
        gradient = std::max(gradient, size);
    }
    constexpr double kHeadroom = 4;
    loss_scale_ = std::exp2(std::floor(std::log2(limit_ / kHeadroom / gradient)));
  }

  void Convert(PassContext& context, std::span<const int> chosen) {
    Rewriter& rewriter = context.rewriter();
    Graph& graph = context.graph();
    const std::vector<Op*> ops = EditableOps(graph);
    const size_t first = rewriter.record().rewrites().size();
    GradientKeeper keeper(graph, rewriter.evaluator(), /*hide=*/true);
    Require(keeper.idle() || std::ranges::any_of(graph.top().ops(), IsRequest),
            "the backward part does not follow from the forward part; put `rederive` first");
    std::vector<std::pair<Value*, Variable*>> renamed;
    for (const int position : chosen) {
      Op& op = *ops[position];
      if (op.erased()) continue;
      const size_t known = renamed.size();
      const bool applied = rewriter.Apply("op", op, [&] {
        const std::vector<Value*> results = Retyped(rewriter, op, DType::kF32, half_);
        for (const auto [old, next] : llvm::zip(op.results(), results)) {
          if (next && next->op()->Is("cast"))
            renamed.emplace_back(next->op()->Input("X"), old.home());
        }
        return rewriter.Replace(op, results);
      });
      if (!applied) renamed.resize(known);
    }
    if (!trains_ && rewriter.goal() != Goal::kTraining) NarrowWeights(rewriter);
    rewriter.Apply("names", *ops.back(), [&] { return HandNamesOn(rewriter, renamed); });
    if (trains_ && half_ == DType::kF16 && !rewriter.record().AtLimit())
      ScaleLoss(rewriter, loss_scale_);
    rewriter.Finish();
    std::vector<std::string> notes;
    OrRaise(keeper.Finish(std::span(rewriter.record().rewrites()).subspan(first), notes));
  }

  // Those that are only ever cast.
  void NarrowWeights(Rewriter& rewriter) {
    const auto is_cast = [&](const Use* use) {
      const Value* result = use->user().Is("cast") ? use->user().Output("Out") : nullptr;
      return result && result->type().dtype() == half_ &&
             std::ranges::none_of(result->uses(), &Use::BindsName);
    };
    for (Value* weight : llvm::to_vector(rewriter.graph().top().arguments())) {
      const std::vector<Use*> casts = ReadersOf(*weight);
      if (casts.empty() || !std::ranges::all_of(casts, is_cast)) continue;
      rewriter.Apply("weight", casts[0]->user(), [&] {
        Tensor& narrow = weights_[weight->name()];
        if (!narrow) narrow = weight->home()->weight().Cast(half_);
        StoreAs(rewriter, *weight, narrow);
        for (const Use* cast : casts) {
          const Value& result = *cast->user().Output("Out");
          for (Use* use : llvm::to_vector(llvm::make_pointer_range(result.uses())))
            rewriter.SetOperand(*use, cast->get());
        }
        return true;
      });
    }
  }

  // A result whose f32 form nobody reads gets the name of that, by which `compare` finds it.
  bool HandNamesOn(Rewriter& rewriter, std::span<const std::pair<Value*, Variable*>> renamed) {
    const Graph& graph = rewriter.graph();
    const std::vector<bool> used = VariablesWithValues(graph);
    llvm::DenseSet<const Variable*> spare;
    for (const auto [value, home] : renamed) {
      if (value->op()->erased() || used[home->id()] || home->persistable()) continue;
      Builder& builder = rewriter.Edit();
      spare.insert(value->home());
      builder.declaration(*home).type = home->type().WithDType(half_);
      builder.SetHome(*value, home);
    }
    for (Block* block : graph.blocks()) {
      Builder(rewriter.graph()).RemoveVariablesIf(*block, [&](const Variable& each) {
        return spare.contains(&each);
      });
    }
    return !spare.empty();
  }

  PassContext& context_;
  const DType half_;
  const double limit_;
  const bool trains_;
  const std::vector<Op*> ops_;
  Search search_;
  double loss_scale_ = 1;
  llvm::StringMap<Tensor> weights_;  // Rounded once for all trials.
};

}  // namespace

OARLOCK_PASSES {
  DefineLossyPass("to-half", "Computes and stores in f16 or bf16 all that stays within an error")
      .Option("dtype", "bf16", "f16 or bf16")
      .Run([](PassContext& context) {
        const std::string_view name = context.options().String("dtype");
        const DType half = ParseDType(name).value_or(DType::kUnknown);
        OARLOCK_REQUIRE(IsHalf(half), "dtype takes f16 or bf16, not \"", name, "\"");
        ToHalf(context, half).Run();
        return absl::OkStatus();
      });
}

}  // namespace oarlock::precision
