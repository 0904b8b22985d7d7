// Ops that order elements.
#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

absl::StatusOr<Type> Ranked(const OpView& op, Type x) {
  const int64_t listed = op.Find("axis") ? op.Int("axis") : -1;
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(listed, std::max(x.rank(), 1)));
  if (x.rank() == 0 || op.type().starts_with("argsort")) return x;
  Dims dims = x.dims();
  const Dims k = op.IntsFrom("k", "K").value_or(Dims{SymbolDim(0)});
  OARLOCK_REQUIRE(k.size() == 1, "K must have one element");
  dims[axis] = op.Has("Indices") ? op.Input("Indices").dim(axis) : AsDim(k[0]);
  OARLOCK_REQUIRE(
      (k[0] >= 0 || IsSymbol(k[0])) && (!IsKnown(x.dim(axis)) || dims[axis] <= x.dim(axis)),
      "k is ", dims[axis], ", but axis ", axis, " has length ", x.dim(axis));
  return x.WithDims(dims);
}

absl::Status InferRanking(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, Ranked(op, op.Input("X")));
  op.Set("Out", out);
  op.Set("Indices", out.WithDType(DType::kI64));
  return absl::OkStatus();
}

absl::Status InferRankingGrad(ShapeContext& op) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Indices", op.Input("X").rank()));
  OARLOCK_ASSIGN_OR_RETURN(const Type out, Ranked(op, op.Input("X")));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Indices", DType::kI64, out.dims()));
  return Backward(Ranked)(op);
}

absl::Status InferUnique(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op));
  OARLOCK_REQUIRE(IsIndex(dtype), "dtype is ", dtype, ", but must be i32 or i64");
  const Dims axes = op.Ints("axis");
  Dims dims = axes.empty() ? Dims{Product(x.dims())} : x.dims();
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axes.empty() ? 0 : axes[0], dims.size()));
  const bool scalar = x.rank() == 0 && !op.Bool("is_sorted");
  op.Set("Index", Type(dtype, scalar ? Dims() : Dims{dims[axis]}));
  dims[axis] = kDynamic;
  op.Set("Out", x.WithDims(dims));
  op.Set("Indices", Type(dtype, {kDynamic}));
  op.Set("Counts", Type(dtype, {kDynamic}));
  return absl::OkStatus();
}

absl::StatusOr<Type> Positions(const OpView& op, Type values) {
  Dims dims = op.Input("SortedSequence").dims();
  OARLOCK_REQUIRE(!dims.empty(), "SortedSequence has no dimensions");
  dims.back() = kDynamic;
  if (dims.size() == 1) dims = values.dims();
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Values", op.Input("SortedSequence").dtype(), dims));
  return values.WithDType(op.Bool("out_int32") ? DType::kI32 : DType::kI64);
}

}  // namespace

OARLOCK_SCHEMAS {
  Define("top_k")
      .In("X K?")
      .Out("Out Indices")
      .Attr("k", 1)
      .SetupData("K")
      .Infer(InferRanking)
      .Differentiable();
  DefineLike("top_k_v2", "top_k").Attr("axis", -1).Attr("largest", true).Attr("sorted", true);
  Define("argsort")
      .In("X")
      .Out("Out Indices")
      .Attr("axis", -1)
      .Attr("descending", false)
      .Infer(InferRanking)
      .Differentiable();
  DefineGradient("top_k", Ranked).In("Indices").Infer(InferRankingGrad);
  DefineGradient("top_k_v2", Ranked).In("Indices K?").ShapeOnly("K").Infer(InferRankingGrad);
  DefineGradient("argsort", Ranked).In("Indices").Infer(InferRankingGrad);

  Define("unique")
      .In("X")
      .Out("Out Indices Index Counts")
      .Attr("return_index", false)
      .Attr("return_inverse", false)
      .Attr("return_counts", false)
      .Attr("axis", AttrKind::kInts)
      .Attr("dtype", 3)
      .Attr("is_sorted", false)
      .Infer(InferUnique);
  Define("searchsorted")
      .In("SortedSequence Values")
      .Out("Out")
      .Attr("out_int32", false)
      .Attr("right", false)
      .Infer(Forward(Positions, "Values"));
}

}  // namespace oarlock::tensor_ops
