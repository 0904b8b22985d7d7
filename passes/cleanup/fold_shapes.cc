// Shape arithmetic. Integer tensors whose elements follow from the types become constants, and
// operands that only restate an attribute move into it, even where some elements stay unknown:
//
//   reshape2(x, ShapeTensor: [slice(shape(x)), 8])  ->  reshape2(x) {shape = [0, 8]}
#include <algorithm>
#include <map>

#include "ir/dims.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

struct InferredTypes {
  explicit InferredTypes(PassContext& context)
      : known(InferTypes(context.graph(), {.evaluate = context.rewriter().evaluator()})) {}
  absl::StatusOr<KnownValues> known;
};

// An attribute, and the slots that override it (OpView::IntsFrom).
struct Override {
  std::string_view type;
  std::string_view attr;
  std::string_view tensor;
  std::string_view list;
};

constexpr Override kOverrides[] = {
    {"reshape2", "shape", "Shape", "ShapeTensor"},
    {"fill_constant", "shape", "ShapeTensor", "ShapeTensorList"},
    {"expand_v2", "shape", "Shape", "expand_shapes_tensor"},
    {"tile", "repeat_times", "RepeatTimes", "repeat_times_tensor"},
    {"slice", "starts", "StartsTensor", "StartsTensorList"},
    {"slice", "ends", "EndsTensor", "EndsTensorList"},
    {"unsqueeze2", "axes", "AxesTensor", "AxesTensorList"},
};

// In `reshape2`, 0 copies the operand's dimension and one -1 takes up the rest.
void ExpressUnknowns(Type x, Dims& shape) {
  for (int i = 0; i < std::min<int>(x.rank(), shape.size()); ++i) {
    if (IsSymbol(shape[i]) && MustEqual(shape[i], x.dim(i))) shape[i] = 0;
  }
  // Beside a copied dimension that turns out to be 0, any size would do for the -1.
  bool may_be_empty = false;
  for (int i = 0; i < std::ssize(shape); ++i)
    may_be_empty |= shape[i] == 0 && (i >= x.rank() || x.dim(i) <= 0);
  if (!may_be_empty && std::ranges::count_if(shape, [](Dim dim) { return dim < 0; }) == 1)
    std::ranges::replace_if(shape, IsSymbol, kDynamic);
}

bool MoveIntoAttribute(Op*& op, const Override& source, const KnownValues& known,
                       Rewriter& rewriter) {
  const OpView view(*op, known);
  // Ops differ on which of the two counts.
  if (view.Has(source.tensor) == (view.InputCount(source.list) > 0)) return false;
  std::optional<Dims> values = view.IntsFrom(source.attr, source.tensor, source.list);
  if (!values || values->empty()) return false;
  if (op->Is("reshape2")) ExpressUnknowns(view.Input("X"), *values);
  if (!std::ranges::all_of(*values, [](Dim value) { return std::in_range<int32_t>(value); }))
    return false;

  OpSpec spec(*op);
  llvm::erase_if(spec.inputs, [&](const OpSpec::Input& slot) {
    return slot.name == source.tensor || slot.name == source.list || slot.name == source.attr;
  });
  spec.Attr(source.attr, *values);
  // Paddle's shape rule trusts the bounds of a slice only where these flags are 1.
  if (op->Is("slice") && std::ranges::count_if(spec.inputs, [](const auto& slot) {
                           return !slot.values.empty();
                         }) == 1)
    spec.Attr("infer_flags", Dims(values->size(), 1));
  op = &rewriter.Rebuild(*op, std::move(spec));
  return true;
}

// Each layer of an exported model asks its own operand for the same sizes.
void ShareEqualSizes(std::span<Op* const> ops, const KnownValues& known, Rewriter& rewriter) {
  std::map<std::tuple<const Block*, const void*, Dims>, Value*> earlier;
  for (Op* op : ops) {
    Value* result = op->erased() || !op->IsPure() ? nullptr : MainResult(*op);
    const Dims* contents = result && !known.Data(*result) ? known.Contents(*result) : nullptr;
    if (!contents || !op->regions().empty() || llvm::is_contained(*contents, SymbolDim(0)))
      continue;
    Value*& first = earlier[{&op->block(), result->type().key(), *contents}];
    if (!first || first->op()->erased()) {
      first = result;
    } else if (result->HasUses() && std::ranges::none_of(result->uses(), &Use::BindsName)) {
      rewriter.Apply("equal-sizes", *op, [&] { return rewriter.Replace(*op, *first); });
    }
  }
}

absl::Status FoldShapes(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  // What inference knows may come from weights.
  if (rewriter.goal() == Goal::kTraining) return absl::OkStatus();
  const std::shared_ptr<const InferredTypes> types = context.Analysis<InferredTypes>();
  OARLOCK_RETURN_IF_ERROR(types->known.status());
  const KnownValues& known = *types->known;
  const std::vector<Op*> ops = EditableOps(context.graph());
  ShareEqualSizes(ops, known, rewriter);
  // Backwards, so that a reader still sees the values that the analysis knows.
  for (Op* op : llvm::reverse(ops)) {
    if (op->erased() || op->operands().empty() || !op->regions().empty() || !op->IsPure()) continue;
    const Value* result = MainResult(*op);
    const Tensor* data =
        result && IsInteger(result->type().dtype()) ? known.Data(*result) : nullptr;
    if (data && !result->home()->persistable() && rewriter.Apply("known-integers", *op, [&] {
          Value* constant = rewriter.CreateConstant(*data);
          return constant && rewriter.Replace(*op, *constant);
        })) {
      continue;
    }
    for (const Override& source : kOverrides) {
      if (!op->erased() && op->Is(source.type))
        rewriter.Apply("operand-to-attribute", *op,
                       [&] { return MoveIntoAttribute(op, source, known, rewriter); });
    }
  }
  return absl::OkStatus();
}

absl::Status DeclareInferredTypes(PassContext& context) {
  OARLOCK_RETURN_IF_ERROR(context.Analysis<InferredTypes>()->known.status());
  const Graph& graph = context.graph();
  // A variable's type has to hold all its values.
  std::vector<Type> types(graph.variable_id_bound());
  for (const Block* block : graph.blocks()) {
    for (const Value* argument : block->arguments())
      types[argument->home()->id()] = Join(types[argument->home()->id()], argument->type());
    for (const Op& op : block->ops()) {
      for (const Value& result : op.results()) {
        if (op.Writes(result))
          types[result.home()->id()] = Join(types[result.home()->id()], result.type());
      }
    }
  }
  for (const Block* block : graph.blocks()) {
    for (Variable* variable : block->variables()) {
      const Type type = WithoutSymbols(types[variable->id()]);
      if (type.dense() && type.ranked() && variable->type().dense() && type != variable->type() &&
          !variable->persistable())
        context.rewriter().Edit().declaration(*variable).type = type;
    }
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fold-shapes", "Folds shape arithmetic, trusting the declared shapes of the inputs")
      .KeepsGradients()
      .Run(FoldShapes);
  DefinePass("infer-shapes", "Writes the inferred types into the declarations of variables")
      .KeepsGradients()
      .Run(DeclareInferredTypes);
}

}  // namespace oarlock
