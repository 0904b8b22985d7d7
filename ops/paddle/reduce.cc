// Reductions, norms and scans.
#include "ops/paddle/reduce.h"

#include <algorithm>

#include "ir/axis_rule.h"
#include "ops/paddle/elementwise.h"

namespace oarlock::elementwise {
namespace {

using enum AttrKind;

// `var` is from Paddle 3, which spells its slots in lower case.
Type OperandOf(const OpView& op) { return op.Has("X") ? op.Input("X") : op.Input("x"); }

Type ResultType(const Reduction& reduction, DType dtype) {
  return reduction.ranked ? Type(dtype, reduction.result) : Type::Unranked(TypeKind::kDense, dtype);
}

absl::StatusOr<DType> ResultDType(const OpView& op) {
  const DType x = OperandOf(op).dtype();
  if (op.type() == "reduce_all" || op.type() == "reduce_any") return DType::kBool;
  if (op.type() == "reduce_sum") {
    return DTypeFrom(op, "out_dtype", x == DType::kBool || x == DType::kI32 ? DType::kI64 : x);
  }
  if (!op.type().starts_with("arg_")) return x;
  OARLOCK_ASSIGN_OR_RETURN(const DType index, DTypeFrom(op, "dtype", DType::kI64));
  OARLOCK_REQUIRE(index == DType::kI32 || index == DType::kI64, "dtype is ", index,
                  ", not i32 or i64");
  return index;
}

absl::Status InferReduce(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Reduction reduction, ReductionOf(op));
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, ResultDType(op));
  op.Set(op.Has("X") ? "Out" : "out", ResultType(reduction, dtype));
  return absl::OkStatus();
}

absl::Status InferArg(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Reduction reduction, ReductionOf(op));
  OARLOCK_REQUIRE(reduction.count != 0, "X is ", op.Input("X"),
                  ", which has nothing to choose from");
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "axis", 1));
  return InferReduce(op);
}

absl::Status InferReduceGradient(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Reduction reduction, ReductionOf(op));
  op.Set("X@GRAD", op.Input("X"));
  return RequireElements(op, "Out Out@GRAD", Product(reduction.kept));
}

ShapeRule GivesOne(const Dims& dims, std::optional<DType> dtype = std::nullopt) {
  return [=](ShapeContext& op) {
    op.Set("Out", Type(dtype.value_or(op.Input("X").dtype()), dims));
    return absl::OkStatus();
  };
}

absl::Status InferGradientOfOne(ShapeContext& op) {
  op.Set("X@GRAD", op.Input("X"));
  return RequireElements(op, "Out@GRAD", 1);
}

absl::Status InferNorm(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const Reduction reduction, ReductionOf(op));
  op.Set("Out", x);
  op.Set("X@GRAD", x);
  op.Set("Norm", x.WithDims(reduction.kept));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Norm", Product(reduction.kept)));
  return RequireAlike(op, "X Out@GRAD");
}

absl::Status InferScan(ShapeContext& op) {
  const Type x = op.Input("X");
  const Type out = op.Bool("flatten") ? x.WithDims({Product(x.dims())}) : x;
  op.Set("Out", out);
  op.Set("X@GRAD", x);
  OARLOCK_RETURN_IF_ERROR(RequireAlike(op, "X Out Out@GRAD"));
  const std::optional<int64_t> axis = op.IntFrom(op.type().starts_with("cumsum") ? "axis" : "dim");
  return axis ? SplitAround(out.dims(), *axis).status() : absl::OkStatus();
}

// Without keep_dim the result has another rank, so the rule does not cover it.
constexpr AxisRule kReduceAxes = {.carried = "X Out", .axes_attr = "dim"};

Schema& DefineReduce(std::string_view type, bool axis_tensors = false) {
  Schema& schema = Define(type).In("X").Out("Out").Infer(InferReduce);
  if (axis_tensors) schema.In("AxisTensor? AxisTensorList*").SetupData("AxisTensor AxisTensorList");
  return schema.Attr("dim", AttrValue(0).As(axis_tensors ? kLongs : kInts))
      .Attr("keep_dim", false)
      .Attr("reduce_all", false)
      .Attr("in_dtype", -1)
      .Attr("out_dtype", -1);
}

// Marks `forward` as having a gradient, which by default reads X and Out.
Schema& DefineGradient(Schema& forward, ShapeRule rule = InferReduceGradient) {
  const std::string_view type = forward.Differentiable().type.str();
  return DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
      .In("X Out? Out@GRAD")
      .Out("X@GRAD")
      .Infer(std::move(rule));
}

}  // namespace

absl::StatusOr<Reduction> ReductionOf(const OpView& op) {
  const Type x = OperandOf(op);
  const bool keep = op.Bool("keep_dim") || op.Bool("keepdim") || op.Bool("keepdims");
  const bool all = op.Bool("reduce_all") || op.Bool("asvector") || op.Bool("flatten");
  const std::optional<Dims> axes =
      all ? Dims() : op.IntsFrom(op.Find("dim") ? "dim" : "axis", "AxisTensor", "AxisTensorList");
  Reduction reduction;
  if (!axes || std::ranges::any_of(*axes, IsSymbol)) {
    reduction.kept.assign(x.rank(), kDynamic);
    reduction.count = kDynamic;
    // Two unknown axes may be the same one.
    reduction.ranked = keep || (axes && axes->size() == 1);
    reduction.result.assign(keep ? x.rank() : std::max(x.rank() - 1, 0), kDynamic);
    return reduction;
  }
  std::vector<bool> reduced(std::max(x.rank(), 1), axes->empty());
  for (int64_t axis : *axes) {
    OARLOCK_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, std::max(x.rank(), 1)));
    reduced[index] = true;
  }
  Dims lengths;
  for (int axis = 0; axis < x.rank(); ++axis) {
    reduction.kept.push_back(reduced[axis] ? 1 : x.dim(axis));
    if (reduced[axis]) lengths.push_back(x.dim(axis));
    if (!reduced[axis] || keep) reduction.result.push_back(reduction.kept.back());
  }
  // The axis that arg_max pretends a 0-D operand has is kept too.
  if (x.rank() == 0 && keep && !all && op.type().starts_with("arg_")) reduction.result = {1};
  reduction.count = Product(lengths);
  return reduction;
}

absl::StatusOr<Around> SplitAround(const Dims& dims, int64_t axis) {
  if (dims.empty()) return SplitAround({1}, axis);
  OARLOCK_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, static_cast<int>(dims.size())));
  return Around{Product(dims, 0, index), dims[index], Product(dims, index + 1, std::ssize(dims))};
}

OARLOCK_SCHEMAS {
  for (const char* type : {"reduce_sum", "reduce_mean"}) {
    DefineGradient(DefineReduce(type).Axes(kReduceAxes)).ShapeOnly("X Out").Axes(kReduceAxes);
  }
  for (const char* type : {"reduce_max", "reduce_min"}) {
    DefineGradient(DefineReduce(type).Axes(kReduceAxes)).InPlace("X", "X@GRAD").Axes(kReduceAxes);
  }
  // In another order of the elements, a product may overflow on the way.
  for (const char* type : {"reduce_prod", "frobenius_norm"}) {
    DefineGradient(DefineReduce(type)).InPlace("X", "X@GRAD");
  }
  for (const char* type : {"reduce_amax", "reduce_amin"}) {
    DefineGradient(DefineReduce(type, true))
        .In("AxisTensor? AxisTensorList*")
        .SetupData("AxisTensor AxisTensorList");
  }
  DefineReduce("reduce_all", true);
  DefineReduce("reduce_any", true);

  DefineGradient(Define("mean").In("X").Out("Out").Infer(GivesOne({})), InferGradientOfOne)
      .ShapeOnly("X Out");
  DefineGradient(Define("l1_norm").In("X").Out("Out").Infer(GivesOne({})), InferGradientOfOne);
  DefineGradient(Define("squared_l2_norm").In("X").Out("Out").Infer(GivesOne({1})),
                 InferGradientOfOne);
  for (const char* type : {"isnan", "isinf", "isfinite"}) {
    Define(type).In("X").Out("Out").Infer(GivesOne({1}, DType::kBool));
  }

  DefineGradient(Define("p_norm")
                     .In("X")
                     .Out("Out")
                     .Attr("porder", 2.0)
                     .Attr("axis", -1)
                     .Attr("epsilon", 1e-12)
                     .Attr("keepdim", false)
                     .Attr("asvector", false)
                     .Infer(InferReduce));
  DefineGradient(Define("logsumexp")
                     .In("X")
                     .Out("Out")
                     .Attr("axis", AttrValue(0).As(kInts))
                     .Attr("keepdim", false)
                     .Attr("reduce_all", false)
                     .Infer(InferReduce));
  DefineGradient(Define("norm")
                     .In("X")
                     .Out("Out Norm")
                     .RequiredAttr("axis", kInt)
                     .Attr("epsilon", 1e-10)
                     .Attr("is_test", false)
                     .Auxiliary("Norm")
                     .Unwritten("Norm", IsTest)
                     .Infer(InferNorm)
                     .InPlace("X", "Out"),
                 InferNorm)
      .In("Norm");
  Define("var")
      .In("x")
      .Out("out")
      .Attr("axis", kLongs)
      .Attr("keepdim", false)
      .Attr("unbiased", true)
      .Attr("correction", AttrValue(1.0).As(kDouble))
      .Infer(InferReduce);

  Define("arg_max")
      .In("X")
      .Out("Out")
      .RequiredAttr("axis", kLong)
      .Attr("keepdims", false)
      .Attr("flatten", false)
      .Attr("dtype", 3)
      .Infer(InferArg);
  DefineLike("arg_min", "arg_max");

  DefineGradient(Define("cumsum")
                     .In("X")
                     .Out("Out")
                     .Attr("axis", -1)
                     .Attr("flatten", false)
                     .Attr("exclusive", false)
                     .Attr("reverse", false)
                     .Infer(InferScan)
                     .InPlace("X", "Out"),
                 InferScan)
      .ShapeOnly("X Out")
      .InPlace("Out@GRAD", "X@GRAD");
  Define("cumprod")
      .In("X")
      .Out("Out")
      .RequiredAttr("dim", kInt)
      .Infer(InferScan)
      .InPlace("X", "Out");
}

}  // namespace oarlock::elementwise
