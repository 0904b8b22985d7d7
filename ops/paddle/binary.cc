// Ops on corresponding elements of two or more tensors.
#include <algorithm>
#include <numeric>

#include "ir/axis_rule.h"
#include "ir/regions.h"
#include "ops/paddle/elementwise.h"
#include "ops/paddle/formula.h"
#include "ops/paddle/tensor_rules.h"

namespace oarlock::elementwise {
namespace {

enum Flags : uint8_t {
  kAxis = 1,
  kCommutative = 2,
  kGradient = 4,
  kGivesBool = 8,
  kComparison = kAxis | kGivesBool,
};

struct Binary {
  std::string_view type;
  std::string_view formula;
  int flags;
};

// In Paddle 2.6, max and min of NaN depend on the order of their operands.
constexpr Binary kBinaries[] = {
    {"elementwise_add", "add", kAxis | kCommutative | kGradient},
    {"elementwise_sub", "sub", kAxis | kGradient},
    {"elementwise_mul", "mul", kAxis | kCommutative | kGradient},
    {"elementwise_div", "div", kAxis | kGradient},
    {"elementwise_max", "max", kAxis | kGradient},
    {"elementwise_min", "min", kAxis | kGradient},
    {"elementwise_pow", "pow", kAxis | kGradient},
    {"elementwise_mod", "mod", kAxis},
    {"elementwise_floordiv", "floordiv", kAxis},
    {"elementwise_fmax", "fmax", kGradient},
    {"elementwise_fmin", "fmin", kGradient},
    {"elementwise_heaviside", "heaviside", kGradient},
    {"grad_add", "add", kAxis | kCommutative},
    {"equal", "equal", kComparison | kCommutative},
    {"not_equal", "not_equal", kComparison | kCommutative},
    {"less_than", "less_than", kComparison},
    {"less_equal", "less_equal", kComparison},
    {"greater_than", "greater_than", kComparison},
    {"greater_equal", "greater_equal", kComparison},
    {"logical_and", "logical_and", kGivesBool | kCommutative},
    {"logical_or", "logical_or", kGivesBool | kCommutative},
    {"logical_xor", "logical_xor", kGivesBool | kCommutative},
    {"bitwise_and", "bitwise_and", kCommutative},
    {"bitwise_or", "bitwise_or", kCommutative},
    {"bitwise_xor", "bitwise_xor", kCommutative},
};

std::vector<FormulaOp> ListOps() {
  std::vector<FormulaOp> ops = {
      {"where", "where", {"Condition", "X", "Y"}},
      {"atan2", "atan2", {"X1", "X2"}},
  };
  for (const Binary& binary : kBinaries) {
    ops.push_back({std::string(binary.type), std::string(binary.formula), {"X", "Y"}});
  }
  return ops;
}

absl::StatusOr<Type> BroadcastType(const OpView& op) {
  const Type x = op.Input("X");
  OARLOCK_RETURN_IF_ERROR(RequireDense(op, "Y"));
  if (op.Input("Y").dtype() != x.dtype()) return RequireDType(op, "Y", x.dtype());
  if (x.kind() == TypeKind::kSelectedRows) {
    OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Y", 1));
    return x;
  }
  OARLOCK_RETURN_IF_ERROR(RequireDense(op, "X"));
  if (x == op.Input("Y")) return x;
  OARLOCK_ASSIGN_OR_RETURN(const Operands operands, AlignOperands(op));
  return x.WithDims(operands.result);
}

absl::Status InferArithmetic(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, BroadcastType(op));
  op.Set("Out", out);
  return absl::OkStatus();
}

absl::Status InferComparison(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, BroadcastType(op));
  op.Set("Out", out.WithDType(DType::kBool));
  return absl::OkStatus();
}

absl::Status InferGradient(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, BroadcastType(op));
  op.Set("X@GRAD", op.Input("X"));
  op.Set("Y@GRAD", op.Input("Y"));
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Out@GRAD", out.dtype()));
  return RequireElements(op, "Out@GRAD Out", tensor_ops::CountOf(out));
}

absl::Status InferWhere(ShapeContext& op) {
  const Type x = op.Input("X");
  for (const char* slot : {"Out", "X@GRAD", "Y@GRAD"}) op.Set(slot, x);
  for (const char* slot : {"Condition", "Y"}) {
    OARLOCK_REQUIRE(MayEqual(op.Input(slot).dims(), x.dims()), slot, " is ", op.Input(slot),
                    ", but X is ", x);
  }
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Condition", DType::kBool));
  return RequireAlike(op, "X Y Out@GRAD");
}

absl::Status InferAtan2(ShapeContext& op) {
  const Type x = op.Input("X1");
  op.Set("Out", IsInteger(x.dtype()) ? x.WithDType(DType::kF64) : x);
  return RequireAlike(op, "X1 X2");
}

absl::Status InferLerp(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(Dims dims, Broadcast(x.dims(), op.Input("Y").dims()));
  OARLOCK_ASSIGN_OR_RETURN(dims, Broadcast(dims, op.Input("Weight").dims()));
  op.Set("Out", x.WithDims(dims));
  op.Set("X@GRAD", x);
  op.Set("Y@GRAD", op.Input("Y"));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Out@GRAD", Product(dims)));
  return RequireDType(op, "Y Weight Out@GRAD", x.dtype());
}

absl::Status InferClose(ShapeContext& op) {
  op.Set("Out", Type(DType::kBool, op.type() == "isclose" ? op.Input("Input").dims() : Dims()));
  OARLOCK_RETURN_IF_ERROR(RequireFloat(op, "Input"));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Rtol Atol", 1));
  return RequireAlike(op, "Input Other");
}

absl::Status InferEqualAll(ShapeContext& op) {
  op.Set("Out", Type(DType::kBool, {}));
  return RequireDType(op, "Y", op.Input("X").dtype());
}

// Empty operands count for nothing. SelectedRows give a dense sum unless all are such.
absl::Status InferSum(ShapeContext& op) {
  std::vector<Type> terms = op.Inputs("X");
  std::erase(terms, Type());
  if (terms.empty()) return absl::OkStatus();
  const auto is_empty = [](Type term) { return term.size() == 0; };
  const auto may_be_empty = [](Type term) { return term.dense() && term.size() <= 0; };
  const auto is_filled = [](Type term) { return term.dense() && term.size() > 0; };
  const bool all_empty = std::ranges::all_of(terms, is_empty);
  // With open dimensions the result may be like any one of the terms, and like no other.
  if (terms[0].kind() == TypeKind::kArray ||
      (!all_empty && std::ranges::all_of(terms, may_be_empty))) {
    op.Set("Out", std::accumulate(terms.begin(), terms.end(), Type(), Join));
    return absl::OkStatus();
  }
  if (std::ranges::any_of(terms, is_filled)) std::erase_if(terms, may_be_empty);
  if (!all_empty) std::erase_if(terms, is_empty);
  const auto dense = std::ranges::find_if(terms, &Type::dense);
  const Type first = dense == terms.end() ? terms[0] : *dense;
  Dims dims = first.dims();
  for (Type term : terms) {
    const bool sparse = term.kind() == TypeKind::kSelectedRows && term.rank() > 0;
    Dims own = term.dims();
    if (sparse) own[0] = kDynamic;
    OARLOCK_REQUIRE(
        (sparse || term.dense()) && term.dtype() == first.dtype() && MayEqual(own, dims),
        "cannot add ", term, " to ", first);
    for (size_t i = 0; i < dims.size(); ++i) {
      if (IsKnown(own[i]) || !first.dense()) dims[i] = own[i];
    }
  }
  op.Set("Out", first.WithDims(dims));
  return absl::OkStatus();
}

absl::Status InferFused(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Functors functors, FunctorsOf(op));
  OARLOCK_ASSIGN_OR_RETURN(const Type out, BroadcastType(op));
  op.Set("Out", out);
  op.Set("IntermediateOut", functors.unary_last ? out : op.Input("Y"));
  op.Set("IntermediateOut@GRAD", functors.unary_last ? out : op.Input("Y"));
  return op.Has("Out@GRAD") ? InferGradient(op) : absl::OkStatus();
}

std::vector<int64_t> ViewIfNotSummed(const OpView& op) {
  if (op.Input("X").size() != op.Input("Out@GRAD").size()) return {};
  return {0};
}

constexpr AxisRule kBinaryAxes = {.carried = "Out", .broadcast = "X Y"};
constexpr AxisRule kAlikeAxes = {.carried = "Condition X Y X1 X2 Out"};

void DefineBinary(const Binary& binary) {
  Schema& forward =
      Define(binary.type).In("X Y").Out("Out").InPlace("X", "Out").InPlace("Y", "Out");
  forward.Infer(binary.flags & kGivesBool ? InferComparison : InferArithmetic).Axes(kBinaryAxes);
  if (binary.flags & kAxis) forward.Attr("axis", -1);
  if ((binary.flags & kComparison) == kComparison) forward.Attr("force_cpu", false);
  if (binary.flags & kCommutative) forward.Is(Trait::kCommutative);
  if (binary.formula == "mul") forward.AnyKind();  // Gradient clipping scales SelectedRows.
  if (!(binary.flags & kGradient)) return;
  forward.Differentiable();

  Schema& backward = DefineWithAttrsOf(absl::StrCat(binary.type, "_grad"), binary.type);
  backward.In("X Y Out? Out@GRAD").Out("X@GRAD Y@GRAD").Infer(InferGradient).Axes(kBinaryAxes);
  if (binary.formula == "add" || binary.formula == "sub") {
    backward.ShapeOnly("X Y Out").View("Out@GRAD", "X@GRAD", ViewIfNotSummed);
    backward.InPlace("Out@GRAD", "Y@GRAD",
                     [](const OpView& op) { return !op.HasOutput("X@GRAD"); });
    return;
  }
  backward.ShapeOnly(binary.formula == "div" ? "X" : "Out");
  backward.InPlace("Out@GRAD", "X@GRAD").InPlace("Out@GRAD", "Y@GRAD").InPlace("Y", "Y@GRAD");
}

}  // namespace

std::span<const FormulaOp> BinaryOps() {
  static const auto& ops = *new std::vector(ListOps());
  return ops;
}

OARLOCK_SCHEMAS {
  for (const Binary& binary : kBinaries) DefineBinary(binary);

  Define("where")
      .In("Condition X Y")
      .Out("Out")
      .Infer(InferWhere)
      .Axes(kAlikeAxes)
      .InPlace("X", "Out")
      .InPlace("Y", "Out")
      .Differentiable();
  Define("where_grad")
      .In("Condition X Y Out@GRAD")
      .Out("X@GRAD Y@GRAD")
      .ShapeOnly("X Y")
      .Infer(InferWhere)
      .Axes(kAlikeAxes)
      .InPlace("Out@GRAD", "X@GRAD")
      .InPlace("Out@GRAD", "Y@GRAD");

  Define("atan2")
      .In("X1 X2")
      .Out("Out")
      .Infer(InferAtan2)
      .Axes(kAlikeAxes)
      .InPlace("X1", "Out")
      .Differentiable();
  Define("atan2_grad")
      .In("X1 X2 Out@GRAD")
      .Out("X1@GRAD X2@GRAD")
      .Infer(Alike("X1 X2 Out@GRAD", "X1@GRAD X2@GRAD"));
  Define("lerp").In("X Y Weight").Out("Out").Infer(InferLerp).InPlace("X", "Out").Differentiable();
  Define("lerp_grad")
      .In("X Y Weight Out Out@GRAD")
      .Out("X@GRAD Y@GRAD")
      .ShapeOnly("X Y Out")
      .Infer(InferLerp);

  Define("isclose")
      .In("Input Other Rtol? Atol?")
      .Out("Out")
      .Attr("rtol", "1e-5")
      .Attr("atol", "1e-8")
      .Attr("equal_nan", false)
      .Infer(InferClose);
  DefineLike("allclose", "isclose");
  Define("equal_all").In("X Y").Out("Out").Infer(InferEqualAll);

  Define("sum")
      .In("X*")
      .Out("Out")
      .MayBeUndefined("X")
      .AnyKind()
      .Infer(InferSum)
      .Axes(kAlikeAxes)
      .InPlace("X", "Out")
      .Differentiable();

  Define("fused_elemwise_activation")
      .In("X Y")
      .Out("Out IntermediateOut")
      .Attr("axis", -1)
      .Attr("scale", 0.0)
      .Attr("save_intermediate_out", false)
      .RequiredAttr("functor_list", AttrKind::kStrings)
      .Auxiliary("IntermediateOut")
      .Unwritten("IntermediateOut",
                 [](const OpView& op) { return !op.Bool("save_intermediate_out"); })
      .Infer(InferFused)
      .InPlace("X", "Out")
      .InPlace("Y", "Out");
  DefineLike("fused_elemwise_add_activation", "fused_elemwise_activation");
  DefineWithAttrsOf("fused_elemwise_add_activation_grad", "fused_elemwise_activation")
      .In("X Y Out IntermediateOut? Out@GRAD")
      .Out("X@GRAD Y@GRAD IntermediateOut@GRAD")
      .ShapeOnly("X IntermediateOut")
      .MayBeUndefined("IntermediateOut")
      .Infer(InferFused)
      .InPlace("Out@GRAD", "X@GRAD");
}

}  // namespace oarlock::elementwise
