// Ops that read or write the elements that an integer tensor names.
#include "ops/paddle/tensor_bodies.h"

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
  OARLOCK_REQUIRE(index.rank() < 2 || (index.rank() == 2 && Equate(index.dim(1), 1)), slot, " is ",
                  index, ", but must be a vector or a column");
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

absl::StatusOr<Type> Scattered(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Dims count, IndexListDims(op, "Ids"));
  OARLOCK_REQUIRE(x.rank() > 0, "the operand is ", x, ", but must have rows");
  Dims dims = Spliced(x, 0, 1, count).dims();
  // Paddle ignores rows of Updates beyond the last index.
  const Type updates = op.Input("Updates");
  if (!count.empty() && updates.rank() == x.rank())
    dims[0] = Max(OfDim(updates.dim(0)), OfDim(count[0])).dim();
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Updates", x.dtype(), Product(dims)));
  return x;
}

absl::StatusOr<Type> ScatteredNd(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Type updates, GatheredNd(op, x));
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Updates", x.dtype(), CountOf(updates)));
  return x;
}

absl::StatusOr<Type> Coordinates(const OpView&, Type x) {
  return Type(DType::kI64, {kDynamic, x.rank()});
}

absl::StatusOr<Type> LookedUp(const OpView& op, Type table) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "W", 2));
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "Ids"));
  OARLOCK_REQUIRE(table.dim(0) != 0 || op.Int("padding_idx") == -1, "W has no row for padding_idx");
  Dims dims = op.Input("Ids").dims();
  if (!op.type().starts_with("lookup_table_v2")) {
    OARLOCK_REQUIRE(!dims.empty() && Equate(dims.back(), 1), "Ids is ", op.Input("Ids"),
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

// A column of indices counts as a vector.
Term IndexList(const OpTerms& op, std::string_view slot) {
  OrRaise(IndexListDims(op, slot));
  return op.In(slot).rank() == 2 ? Squeeze(op.In(slot), 1) : op.In(slot);
}

Term GatherRows(const OpTerms& op, Term x) {
  return Gather(x, {IndexList(op, "Index")}, KnownInt(op, "axis", "Axis"));
}

Term SelectRows(const OpTerms& op, Term x) {
  return Gather(x, {FromEnd(Flatten(op.In("Index")), Length(x, op.Int("dim")))}, op.Int("dim"));
}

// The coordinates in Index, one by one. If there are none, `x` gets an axis to pick along.
Terms SplitCoordinates(const OpTerms& op, Term& x) {
  const Term index = op.In("Index");
  Terms indices;
  for (int axis = 0; axis < Length(index, -1).number(); ++axis)
    indices.push_back(FromEnd(Pick(index, -1, axis), Length(x, axis)));
  if (!indices.empty()) return indices;
  x = Unsqueeze(x, 0);
  return {Full(op, 0, DType::kI64, ShapeOf(index, 0, index.rank() - 1))};
}

Term GatherAtCoordinates(const OpTerms& op, Term x) {
  const Terms indices = SplitCoordinates(op, x);
  return Gather(x, indices);
}

Term TakeAlongAxis(const OpTerms& op, Term x) {
  return TakeAlong(x, op.In("Index"), AlongAxis(op));
}

// Value may be larger than Index, and its first elements along each axis count.
Term PutAlongAxis(const OpTerms& op, Term x) {
  const Term index = op.In("Index");
  Require(index.rank() == x.rank(), "Index is ", index.type(), ", but must have rank ", x.rank());
  OrRaise(TakenAlongAxis(op, x.type()));
  Terms indices;
  for (int axis = 0; axis < x.rank(); ++axis)
    indices.push_back(axis == x.Axis(op.Int("Axis")) ? index : IotaLike(index, axis));
  return Reduced(x, indices, Slice(op.In("Value"), Shape(x.rank(), 0), ShapeOf(index)),
                 op.String("Reduce"), op.Bool("Include_self"));
}

// Takes `updates` in any shape that has as many elements as the indices pick.
Term Update(Term x, const Terms& indices, Term updates, Combine combine, int64_t axis = 0) {
  return Scatter(x, indices, Reshape(updates, ShapeOf(Gather(x, indices, axis))), combine, axis);
}

Term ScatterRows(const OpTerms& op, Term x, Term updates) {
  const Term ids = IndexList(op, "Ids");
  if (ids.rank() == 1 && updates.rank() == x.rank())
    updates = SliceAxis(updates, 0, 0, Min(Length(ids, 0), Length(updates, 0)));
  if (op.Bool("overwrite")) return Update(x, {ids}, updates, Combine::kSet);
  return Update(Scatter(x, {ids}, 0, Combine::kSet), {ids}, updates, Combine::kAdd);
}

Term AddAtCoordinates(const OpTerms& op, Term x, Term updates) {
  Term table = x;
  const Terms indices = SplitCoordinates(op, table);
  return Reshape(Update(table, indices, updates, Combine::kAdd), ShapeOf(x));
}

Term AddRows(const OpTerms& op, Term x, Term updates) {
  return Update(x, {IndexList(op, "Index")}, updates, Combine::kAdd, op.Int("axis"));
}

// x[i, j] = value, where each index is a tensor of integers, or a mask that covers some axes.
Term PutAtIndices(const OpTerms& op, Term x, Term value) {
  Term table = x;
  Terms indices = op.Ins("indices");
  if (indices.empty()) indices.push_back(Full(op, 1, DType::kBool));
  int rank = 0;
  for (int axis = 0; axis < std::ssize(indices); ++axis) {
    Term& index = indices[axis];
    if (index.dtype() == DType::kBool) {
      const Shape covered = ShapeOf(table, axis, axis + index.rank());
      Require(Equate(index.dims(), DimsOf(covered)), "the mask ", index.type(), " does not fit ",
              x.type());
      table = ReshapeAxes(table, axis, axis + index.rank(), {Count(covered)});
      index = Nonzero(Reshape(index, {Count(covered)}));
    } else {
      index = FromEnd(index, Length(table, axis));
    }
    rank = std::max(rank, index.rank());
  }
  value = AtMostRank(value, rank + table.rank() - static_cast<int>(indices.size()));
  const Combine combine = op.Bool("accumulate") ? Combine::kAdd : Combine::kSet;
  return Reshape(Scatter(table, indices, value, combine), ShapeOf(x));
}

// Defines an op that updates elements of its first input by its last, and its gradient op.
Schema& DefineUpdate(Schema& schema, Term (*rule)(const OpTerms&, Term x, Term updates),
                     std::string_view gradient_inputs) {
  const std::string x(schema.inputs.front().name.str());
  const std::string updates(schema.inputs.back().name.str());
  const std::string out(schema.outputs.front().name.str());
  Schema& gradient = DefineWithAttrsOf(absl::StrCat(schema.type, "_grad"), schema.type.str())
                         .In(absl::StrCat(gradient_inputs, " ", out, "@GRAD"))
                         .Out(absl::StrCat(x, "@GRAD ", updates, "@GRAD"))
                         .ShapeOnly(updates)
                         .InPlace(out + "@GRAD", x + "@GRAD")
                         .Body([=](BodyContext& op) {
                           const Term dy = op.In(out + "@GRAD");
                           const Terms gradients = LinearGradients(
                               dy, {ShapeOf(dy), ShapeOf(op.In(updates))},
                               [&](const Terms& in) { return rule(op, in[0], in[1]); });
                           op.Set(x + "@GRAD", gradients[0]);
                           op.Set(updates + "@GRAD", gradients[1]);
                         });
  if (gradient.FindInput(x)) gradient.ShapeOnly(x);
  return schema.InPlace(x, out).Differentiable().Body(
      [=](BodyContext& op) { op.Set(out, rule(op, op.In(x), op.In(updates))); });
}

Term SelectMasked(const OpTerms& op, Term x) {
  const Term mask = op.In("Mask");
  Require(Equate(mask.dims(), x.dims()), "the mask ", mask.type(), " does not fit ", x.type());
  return Gather(Flatten(x), {Nonzero(Reshape(mask, {Count(ShapeOf(x))}))});
}

Term FindNonzero(const OpTerms& op, Term x) {
  Term rest = Nonzero(Flatten(Convert(x, DType::kBool)));
  if (x.rank() == 0) return Full(op, 0, DType::kI64, {Length(rest, 0), 0});
  Terms coordinates(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    // ONNX Runtime refuses to divide even nothing by zero.
    const Size length = Max(Length(x, axis), 1);
    coordinates[axis] = rest % length;
    rest = rest / length;
  }
  coordinates[0] = rest;
  return Stack(coordinates, 1);
}

// Row i comes from the operand that Ids[i] names.
void Multiplex(BodyContext& op) {
  const Term all = Stack(op.Ins("X"), 0);
  const Term ids = Reshape(op.In("Ids"), {Length(all, 1)});
  op.Set("Out", Gather(all, {ids, IotaLike(ids, 0)}));
}

Term LookUp(const OpTerms& op, Term table) {
  if (op.HasOutput("W@GRAD") && op.Bool("is_sparse"))
    Raise(Unsupported("its result is SelectedRows"));
  const Term ids =
      op.type().starts_with("lookup_table_v2") ? op.In("Ids") : Squeeze(op.In("Ids"), -1);
  if (op.Int("padding_idx") == -1) return Gather(table, {ids});
  const Term padding = Convert(ids, DType::kI64) == op.Int("padding_idx");
  return Select(Unsqueeze(padding, -1), 0, Gather(table, {Select(padding, 0, ids)}));
}

// Defines an op that copies some elements of its input `input`, and returns its gradient op.
Schema& DefineLookup(Schema& schema, TypeRule rule, TermRule body, std::string_view input = "X",
                     std::string_view output = "Out") {
  // Widening would copy the whole table.
  schema.Out(output).Is(Trait::kLooksUp).Is(Trait::kRoundsAsStored).Differentiable();
  if (!schema.infer) schema.Infer(Forward(rule, input, output));
  schema.Body(Applying(body, input, output));
  return DefineGradient(schema.type.str(), rule, input, output)
      .Body(LinearGradient(body, input, output));
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  DefineLookup(
      Define("gather").In("X Index Axis?").Attr("axis", 0).SetupData("Axis").Infer(InferGather),
      Gathered, GatherRows)
      .In("Index Axis?")
      .SetupData("Axis");
  DefineLookup(Define("index_select").In("X Index").Attr("dim", 0), Selected, SelectRows)
      .In("Index");
  DefineLookup(Define("gather_nd").In("X Index"), GatheredNd, GatherAtCoordinates).In("Index");
  DefineLookup(Define("index_sample").In("X Index"), TakenAlongAxis, TakeAlongAxis).In("Index");
  DefineLookup(Define("take_along_axis").In("Input Index").RequiredAttr("Axis", kInt),
               TakenAlongAxis, TakeAlongAxis, "Input", "Result")
      .In("Index");
  for (std::string_view type : {"lookup_table", "lookup_table_v2"}) {
    DefineLookup(Define(type).In("Ids W").Attr("padding_idx", int64_t{-1}).Attr("is_sparse", false),
                 LookedUp, LookUp, "W")
        .In("Ids")
        .Infer(InferLookupGrad);
  }
  DefineDerivedGradient(Define("multiplex").In("X* Ids").Out("Out").Body(Multiplex));

  DefineDerivedGradient(Define("put_along_axis")
                            .In("Input Index Value")
                            .Out("Result")
                            .RequiredAttr("Axis", kInt)
                            .Attr("Reduce", "assign")
                            .Attr("Include_self", true)
                            .InPlace("Input", "Result")
                            .Body(Applying(PutAlongAxis, "Input", "Result")),
                        "Input Value", "Result")
      .InPlace("Result@GRAD", "Input@GRAD");
  DefineUpdate(Define("scatter").In("X Ids Updates").Out("Out").Attr("overwrite", true),
               ScatterRows, "Ids Updates")
      .Infer(Forward(Scattered));
  DefineUpdate(Define("scatter_nd_add").In("X Index Updates").Out("Out"), AddAtCoordinates,
               "Index Updates")
      .Infer(Forward(ScatteredNd));
  DefineUpdate(Define("index_add").In("X Index AddValue").Out("Out").Attr("axis", 0), AddRows,
               "Index AddValue");
  DefineUpdate(Define("index_put").In("x indices* value").Out("out").Attr("accumulate", false),
               PutAtIndices, "x indices* value");

  DefineLinear(Define("masked_select").In("X Mask").Takes("Mask", kBooleans).Out("Y"), SelectMasked,
               "X", "X", "Y")
      .In("Mask");
  Define("where_index")
      .In("Condition")
      .Out("Out")
      .Infer(Forward(Coordinates, "Condition"))
      .Body(Applying(FindNonzero, "Condition"));

  Define("merge_selected_rows")
      .In("X")
      .Out("Out")
      .AnyKind()
      .Infer(Forward(HeldRows))
      .Opaque("it works on SelectedRows");
  DefineLike("get_tensor_from_selected_rows", "merge_selected_rows");
}

}  // namespace oarlock::tensor_ops
