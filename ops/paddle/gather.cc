// Ops that read or write the elements that an integer tensor names.
#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

// The dimensions of `x`, with those from `begin` up to `end` replaced.
Type Spliced(Type x, int64_t begin, int64_t end, const Dims& middle) {
  Dims dims(x.dims().begin(), x.dims().begin() + begin);
  dims.insert(dims.end(), middle.begin(), middle.end());
  dims.insert(dims.end(), x.dims().begin() + end, x.dims().end());
  return x.WithDims(dims);
}

// A list of indices is a scalar, a vector or a column; gives no dimension for the first.
absl::StatusOr<Dims> IndexListDims(const OpView& op, std::string_view slot) {
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, slot));
  const Type index = op.Input(slot);
  OARLOCK_REQUIRE(index.rank() < 2 || (index.rank() == 2 && MayEqual(index.dim(1), 1)), slot,
                  " is ", index, ", but must be a vector or a column");
  return index.rank() == 0 ? Dims() : Dims{index.dim(0)};
}

absl::StatusOr<Type> Gathered(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Dims count, IndexListDims(op, "Index"));
  const std::optional<int64_t> given = op.IntFrom("axis", "Axis");
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given.value_or(0), x.rank()));
  const Type out = Spliced(x, axis, axis + 1, count);
  return given ? out : out.WithDims(Dims(out.rank(), kDynamic));
}

absl::Status InferGather(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, Gathered(op, op.Input("X")));
  op.Set("Out", out);
  const std::optional<Dims> contents = ShapeContents(op, "X");
  std::optional<Dims> picked = ShapeContents(op, "Index");
  if (!contents || !picked || op.Input("X").rank() != 1) return absl::OkStatus();
  for (int64_t& index : *picked) {
    if (index < 0 || index >= std::ssize(*contents)) return absl::OkStatus();
    index = (*contents)[index];
  }
  op.SetContents(*picked);
  return absl::OkStatus();
}

absl::StatusOr<Type> Selected(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Dims count, IndexListDims(op, "Index"));
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(op.Int("dim"), x.rank()));
  return Spliced(x, axis, axis + 1, {Product(count)});
}

absl::StatusOr<Type> GatheredNd(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "Index"));
  Dims dims = op.Input("Index").dims();
  OARLOCK_REQUIRE(!dims.empty() && dims.back() <= x.rank(), "Index is ", op.Input("Index"),
                  ", which does not hold coordinates in ", x);
  const Dim depth = dims.back();
  if (!IsKnown(depth)) return UnknownRank(x.dtype());
  dims.pop_back();
  return Spliced(x, 0, depth, dims);
}

int64_t AlongAxis(const OpView& op) {
  return op.type().starts_with("index_sample") ? 1 : op.Int("Axis");
}

absl::StatusOr<Type> TakenAlongAxis(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "Index"));
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Index", x.rank()));
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(AlongAxis(op), x.rank()));
  const Type index = op.Input("Index");
  for (int i = 0; i < x.rank(); ++i) {
    OARLOCK_REQUIRE(i == axis || !IsKnown(x.dim(i)) || index.dim(i) <= x.dim(i), "Index is ", index,
                    ", which is longer than ", x, " along axis ", i);
  }
  return x.WithDims(index.dims());
}

absl::StatusOr<Type> PutAlongAxis(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Type values, TakenAlongAxis(op, x));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Value", x.dtype(), values.dims()));
  return x;
}

absl::StatusOr<Type> Scattered(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Dims count, IndexListDims(op, "Ids"));
  OARLOCK_REQUIRE(x.rank() > 0, "the operand is ", x, ", but must have rows");
  Dims dims = Spliced(x, 0, 1, count).dims();
  // Paddle ignores rows of Updates beyond the last index.
  const Type updates = op.Input("Updates");
  if (!count.empty() && updates.rank() == x.rank() && updates.dim(0) > count[0])
    dims[0] = updates.dim(0);
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Updates", x.dtype(), Product(dims)));
  return x;
}

absl::StatusOr<Type> ScatteredNd(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Type updates, GatheredNd(op, x));
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Updates", x.dtype(), CountOf(updates)));
  return x;
}

absl::StatusOr<Type> AddedAtIndices(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Type terms, Gathered(op, x));
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "AddValue", x.dtype(), CountOf(terms)));
  return x;
}

absl::StatusOr<Type> PutAtIndices(const OpView& op, Type x) {
  int axis = 0;
  for (const Type index : op.Inputs("indices")) {
    const bool mask = index.dtype() == DType::kBool;
    const int end = axis + (mask ? index.rank() : 1);
    OARLOCK_REQUIRE(end <= x.rank() && (mask ? MayEqual(index.dims(), Dims(x.dims().begin() + axis,
                                                                           x.dims().begin() + end))
                                             : IsIndex(index.dtype())),
                    "an index is ", index, ", which does not fit axis ", axis, " of ", x);
    axis = end;
  }
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "value", x.dtype(), op.Input("value").dims()));
  return x;
}

ShapeRule ScatterGradient(TypeRule rule, std::string_view updates = "Updates",
                          std::string_view out_grad = "Out@GRAD",
                          std::string_view x_grad = "X@GRAD") {
  return [updates, forward = Forward(rule, out_grad, x_grad)](ShapeContext& op) {
    op.Set(absl::StrCat(updates, "@GRAD"), op.Input(updates));
    return forward(op);
  };
}

absl::StatusOr<Type> Masked(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Mask", DType::kBool, x.dims()));
  return x.WithDims({kDynamic});
}

absl::StatusOr<Type> Coordinates(const OpView&, Type x) {
  return Type(DType::kI64, {kDynamic, x.rank()});
}

absl::StatusOr<Type> LookedUp(const OpView& op, Type table) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "W", 2));
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "Ids"));
  Dims dims = op.Input("Ids").dims();
  if (!op.type().starts_with("lookup_table_v2")) {
    OARLOCK_REQUIRE(!dims.empty() && MayEqual(dims.back(), 1), "Ids is ", op.Input("Ids"),
                    ", but its last dimension must be 1");
    dims.pop_back();
  }
  return Spliced(table, 0, 1, dims);
}

absl::Status InferLookupGrad(ShapeContext& op) {
  OARLOCK_RETURN_IF_ERROR(Backward(LookedUp, "W")(op));
  if (op.Bool("is_sparse")) {
    const Dims dims = {Product(op.Input("Ids").dims()), op.Input("W").dim(1)};
    op.Set("W@GRAD", Type(TypeKind::kSelectedRows, op.Input("Out@GRAD").dtype(), dims));
  }
  return absl::OkStatus();
}

absl::StatusOr<Type> HeldRows(const OpView& op, Type x) {
  OARLOCK_REQUIRE(x.kind() == TypeKind::kSelectedRows && x.rank() > 0, "X is ", x,
                  ", but must be SelectedRows");
  return op.type() == "merge_selected_rows" ? Spliced(x, 0, 1, {kDynamic})
                                            : x.WithKind(TypeKind::kDense);
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  Define("gather")
      .Is(Trait::kLooksUp)
      .In("X Index Axis?")
      .Out("Out")
      .Attr("axis", 0)
      .SetupData("Axis")
      .Infer(InferGather)
      .Differentiable();
  DefineGradient("gather", Gathered).In("Index Axis?").SetupData("Axis");
  Define("index_select")
      .Is(Trait::kLooksUp)
      .In("X Index")
      .Out("Out")
      .Attr("dim", 0)
      .Infer(Forward(Selected))
      .Differentiable();
  DefineGradient("index_select", Selected).In("Index");
  Define("gather_nd")
      .Is(Trait::kLooksUp)
      .In("X Index")
      .Out("Out")
      .Infer(Forward(GatheredNd))
      .Differentiable();
  DefineGradient("gather_nd", GatheredNd).In("Index");
  Define("index_sample")
      .Is(Trait::kLooksUp)
      .In("X Index")
      .Out("Out")
      .Infer(Forward(TakenAlongAxis))
      .Differentiable();
  DefineGradient("index_sample", TakenAlongAxis).In("Index");
  Define("take_along_axis")
      .Is(Trait::kLooksUp)
      .In("Input Index")
      .Out("Result")
      .RequiredAttr("Axis", kInt)
      .Infer(Forward(TakenAlongAxis, "Input", "Result"))
      .Differentiable();
  DefineGradient("take_along_axis", TakenAlongAxis, "Input", "Result").In("Index");

  Define("put_along_axis")
      .In("Input Index Value")
      .Out("Result")
      .RequiredAttr("Axis", kInt)
      .Attr("Reduce", "assign")
      .Attr("Include_self", true)
      .Infer(Forward(PutAlongAxis, "Input", "Result"))
      .InPlace("Input", "Result")
      .Differentiable();
  DefineWithAttrsOf("put_along_axis_grad", "put_along_axis")
      .In("Input Index Value Result? Result@GRAD")
      .Out("Input@GRAD Value@GRAD")
      .ShapeOnly("Input Value Result")
      .Infer(ScatterGradient(PutAlongAxis, "Value", "Result@GRAD", "Input@GRAD"))
      .InPlace("Result@GRAD", "Input@GRAD");
  Define("scatter")
      .In("X Ids Updates")
      .Out("Out")
      .Attr("overwrite", true)
      .Infer(Forward(Scattered))
      .InPlace("X", "Out")
      .Differentiable();
  DefineWithAttrsOf("scatter_grad", "scatter")
      .In("Ids Updates Out@GRAD")
      .Out("X@GRAD Updates@GRAD")
      .ShapeOnly("Updates")
      .Infer(ScatterGradient(Scattered))
      .InPlace("Out@GRAD", "X@GRAD");
  Define("scatter_nd_add")
      .In("X Index Updates")
      .Out("Out")
      .Infer(Forward(ScatteredNd))
      .InPlace("X", "Out")
      .Differentiable();
  Define("scatter_nd_add_grad")
      .In("Index Updates Out@GRAD")
      .Out("X@GRAD Updates@GRAD")
      .ShapeOnly("Updates")
      .Infer(ScatterGradient(ScatteredNd))
      .InPlace("Out@GRAD", "X@GRAD");

  Define("index_add")
      .In("X Index AddValue")
      .Out("Out")
      .Attr("axis", 0)
      .Infer(Forward(AddedAtIndices))
      .InPlace("X", "Out")
      .Differentiable();
  DefineWithAttrsOf("index_add_grad", "index_add")
      .In("Index AddValue Out@GRAD")
      .Out("X@GRAD AddValue@GRAD")
      .ShapeOnly("AddValue")
      .Infer(ScatterGradient(AddedAtIndices, "AddValue"))
      .InPlace("Out@GRAD", "X@GRAD");
  Define("index_put")
      .In("x indices* value")
      .Out("out")
      .Attr("accumulate", false)
      .Infer(Forward(PutAtIndices, "x", "out"))
      .InPlace("x", "out")
      .Differentiable();
  DefineWithAttrsOf("index_put_grad", "index_put")
      .In("x indices* value out@GRAD")
      .Out("x@GRAD value@GRAD")
      .ShapeOnly("x value")
      .Infer(ScatterGradient(PutAtIndices, "value", "out@GRAD", "x@GRAD"))
      .InPlace("out@GRAD", "x@GRAD");

  Define("masked_select").In("X Mask").Out("Y").Infer(Forward(Masked, "X", "Y")).Differentiable();
  DefineGradient("masked_select", Masked, "X", "Y").In("Mask");
  Define("where_index").In("Condition").Out("Out").Infer(Forward(Coordinates, "Condition"));

  Define("lookup_table_v2")
      .Is(Trait::kLooksUp)
      .In("Ids W")
      .Out("Out")
      .Attr("padding_idx", int64_t{-1})
      .Attr("is_sparse", false)
      .Infer(Forward(LookedUp, "W"))
      .Differentiable();
  DefineLike("lookup_table", "lookup_table_v2");
  for (std::string_view type : {"lookup_table", "lookup_table_v2"}) {
    DefineGradient(type, LookedUp, "W").In("Ids").Infer(InferLookupGrad);
  }
  Define("merge_selected_rows").In("X").Out("Out").AnyKind().Infer(Forward(HeldRows));
  DefineLike("get_tensor_from_selected_rows", "merge_selected_rows");
}

}  // namespace oarlock::tensor_ops
