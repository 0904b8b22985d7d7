// Ops on the diagonals and triangles of matrices.
#include <algorithm>
#include <cmath>

#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

int64_t Offset(const OpView& op, std::string_view attr = "offset") {
  return std::clamp(op.Int(attr), -kMaxTensorBytes, kMaxTensorBytes);
}

// For each cell of a matrix, how far it lies above the main diagonal.
Term Heights(Emitter& emitter, const Shape& shape) {
  return Iota(emitter, shape, 1) - Iota(emitter, shape, 0);
}

// The rows and columns of a diagonal in the last two axes.
Terms Cells(Term x, int64_t offset) {
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  const Term steps = Iota(x.emitter(), {Max(Min(Length(x, -2) - row, Length(x, -1) - column), 0)});
  return {row ? steps + row : steps, column ? steps + column : steps};
}

// The order that makes two axes the last ones, or the order that puts them back.
Dims MatrixLast(Term x, int64_t rows, int64_t columns, bool back = false) {
  const Dims last = {x.Axis(rows), x.Axis(columns)};
  Require(last[0] != last[1], "a diagonal needs two axes, but both are ", last[0]);
  Dims order = AllAxes(x);
  for (int64_t axis : last) {
    std::erase(order, axis);
    order.push_back(axis);
  }
  Dims inverse(order.size());
  for (int i = 0; i < x.rank(); ++i) inverse[order[i]] = i;
  return back ? inverse : order;
}

Term Diagonal(const OpTerms& op, Term x) {
  const Term matrices = Transpose(x, MatrixLast(x, op.Int("axis1"), op.Int("axis2")));
  return Gather(matrices, Cells(matrices, Offset(op)), -2);
}

// Square matrices with the last axis of `x` on a diagonal.
Term Embedded(Term x, int64_t offset, double padding) {
  const Size side = Length(x, -1) + std::abs(offset);
  const Term blank = Full(x.emitter(), IsInteger(x.dtype()) ? std::trunc(padding) : padding,
                          x.dtype(), Joined({ShapeOf(x, 0, x.rank() - 1), {side, side}}));
  return Scatter(blank, Cells(blank, offset), x, Combine::kSet, -2);
}

Term DiagEmbed(const OpTerms& op, Term x) {
  const Term matrices = Embedded(x, Offset(op), 0);
  return Transpose(matrices, MatrixLast(matrices, op.Int("dim1"), op.Int("dim2"), true));
}

Term Diag(const OpTerms& op, Term x) {
  Require(x.rank() <= 2, "X is ", x.type(), ", but must be a vector or a matrix");
  if (x.rank() == 2) return Gather(x, Cells(x, Offset(op)));
  return Embedded(Flatten(x), Offset(op), op.Float("padding_value"));
}

// With `wrap`, the diagonal of a tall matrix starts again after each gap of one row.
Term FillDiagonal(const OpTerms& op, Term x) {
  Require(x.rank() >= 2, "X is ", x.type(), ", but must have rank 2 or more");
  const Size width = Length(x, -1);
  const Term row = op.Bool("wrap") ? IotaLike(x, 0) % (width + 1) : IotaLike(x, 0);
  Term filled = (row < width) & (IotaLike(x, -1) == row + Offset(op));
  for (int axis = 1; axis < x.rank() - 1; ++axis) {
    Require(Equate(x.dim(axis), x.dim(0)) && Equate(x.dim(axis), x.dim(-1)), "the axes of ",
            x.type(), " differ in length");
    filled = filled & (IotaLike(x, axis) == row);
  }
  return Select(filled, NumberFrom(op, x.dtype(), "value"), x);
}

// The gradient op lacks Y, and fills with zeros.
Term FillDiagonalTensor(const OpTerms& op, Term x) {
  const Term matrices = Transpose(x, MatrixLast(x, op.Int("dim1"), op.Int("dim2")));
  const Terms cells = Cells(matrices, Offset(op));
  const Shape shape = Joined({ShapeOf(matrices, 0, x.rank() - 2), ShapeOf(cells[0])});
  const Arg values = op.Has("Y") ? Arg(Reshape(op.In("Y"), shape)) : Arg(0);
  return Transpose(Scatter(matrices, cells, values, Combine::kSet, -2),
                   MatrixLast(x, op.Int("dim1"), op.Int("dim2"), true));
}

absl::StatusOr<Type> TriangleType(const OpView&, Type x) {
  OARLOCK_REQUIRE(x.rank() >= 2, "the operand is ", x, ", but must have rank 2 or more");
  return x;
}

Term Triangle(const OpTerms& op, Term x) {
  const Term heights = Heights(op, ShapeOf(x, x.rank() - 2, x.rank()));
  const int64_t edge = Offset(op, "diagonal");
  return Select(op.Bool("lower") ? heights <= edge : heights >= edge, x, 0);
}

void DefineTriangleIndices(std::string_view type, std::string_view rows_attr,
                           std::string_view columns_attr, bool lower) {
  Schema& schema = Define(type).Out("out").Attr(rows_attr, 0).Attr(columns_attr, 0);
  schema.Attr("offset", 0).Attr("dtype", 3).Body([=](BodyContext& op) {
    const Size rows = op.Int(rows_attr);
    const Size columns = op.Int(columns_attr);
    const Term heights = Heights(op, {rows, columns});
    // The lower triangle reaches up to this diagonal, and the upper one is the rest.
    const Size edge = Min(Max(Size(Offset(op) - !lower), 0 - rows), columns);
    const auto sum_to = [](const Size& n) { return Max(n, 0) * (n + 1) / 2; };
    const Size below = sum_to(rows + edge) - sum_to(edge) - sum_to(rows + edge - columns);
    const Term cells = Reshape(Nonzero(Flatten(lower ? heights <= edge : heights > edge)),
                               {lower ? below : rows * columns - below});
    op.Set("out", Convert(Stack({cells / columns, cells % columns}, 0), DTypeNamed(op, "dtype")));
  });
}

void Eye(BodyContext& op) {
  const Size rows = SizeFrom(op, "num_rows");
  const Size columns = SizeFrom(op, "num_columns");
  const Term heights = Heights(op, {rows, IfEqual(columns, -1, rows, columns)});
  op.Set("Out", Convert(heights == 0, DTypeNamed(op, "dtype")));
}

}  // namespace

OARLOCK_SCHEMAS {
  Define("eye")
      .Out("Out")
      .RequiredAttr("num_rows", AttrKind::kLong)
      .Attr("num_columns", int64_t{-1})
      .Attr("dtype", 5)
      .Body(Eye);
  DefineLinear(Define("diag_v2").In("X").Out("Out").Attr("offset", 0).Attr("padding_value", 0.0),
               Diag, "X");
  DefineLinear(
      Define("diagonal").In("Input").Out("Out").Attr("offset", 0).Attr("axis1", 0).Attr("axis2", 1),
      Diagonal, "Input", "Input");
  Define("diag_embed")
      .In("Input")
      .Out("Out")
      .Attr("offset", 0)
      .Attr("dim1", -2)
      .Attr("dim2", -1)
      .Body(Applying(DiagEmbed, "Input"));
  DefineLinear(Define("fill_diagonal")
                   .In("X")
                   .Out("Out")
                   .Attr("value", 0.0)
                   .Attr("offset", 0)
                   .Attr("wrap", false)
                   .InPlace("X", "Out"),
               FillDiagonal, "");
  DefineLinear(Define("fill_diagonal_tensor")
                   .In("X Y")
                   .Out("Out")
                   .Attr("offset", int64_t{0})
                   .Attr("dim1", 0)
                   .Attr("dim2", 1)
                   .InPlace("X", "Out"),
               FillDiagonalTensor, "");

  DefineLinear(Define("tril_triu")
                   .In("X")
                   .Out("Out")
                   .Attr("diagonal", 0)
                   .Attr("lower", false)
                   .Infer(Forward(TriangleType))
                   .InPlace("X", "Out"),
               Triangle, "")
      .Infer(Forward(TriangleType, "Out@GRAD", "X@GRAD"))
      .InPlace("Out@GRAD", "X@GRAD");
  DefineTriangleIndices("tril_indices", "rows", "cols", true);
  DefineTriangleIndices("triu_indices", "row", "col", false);
}

}  // namespace oarlock::tensor_ops
