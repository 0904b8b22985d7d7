// Small ops of linear algebra, each of which is only its body.
#include <algorithm>

#include "ops/paddle/arithmetic.h"
#include "ops/paddle/elementwise.h"

namespace oarlock {
namespace {

void AddMm(BodyContext& op) {
  const Term x = op.In("X");
  const Term y = op.In("Y");
  Require(x.rank() == 2 && y.rank() == 2, "X and Y must be matrices");
  const Term product = Dot(x, y) * op.Float("Alpha");
  op.Set("Out", product + BroadcastTo(op.In("Input"), ShapeOf(product)) * op.Float("Beta"));
}

void InnerProduct(BodyContext& op) {
  RequireOneShape(op.In("X"), op.In("Y"));
  op.Set("Out", Sum(op.In("X") * op.In("Y"), {-1}));
}

void MatrixTimesVector(BodyContext& op) {
  Require(op.In("X").rank() == 2 && op.In("Vec").rank() == 1,
          "X must be a matrix, and Vec a vector");
  op.Set("Out", Squeeze(Dot(op.In("X"), Unsqueeze(op.In("Vec"), 1)), 1));
}

// The first operand may be a row, and the last a column.
void MultiDot(BodyContext& op) {
  const Terms given = op.Ins("X");
  Require(given.size() >= 2, "X must have two operands or more");
  Terms chain = given;
  if (given[0].rank() == 1) chain[0] = Unsqueeze(chain[0], 0);
  if (given.back().rank() == 1) chain.back() = Unsqueeze(chain.back(), 1);
  for (Term matrix : chain) Require(matrix.rank() == 2, matrix.type(), " is not a matrix");
  // Summing over the longest axis first keeps the products in between small.
  while (chain.size() > 1) {
    const auto right = std::ranges::max_element(chain.begin() + 1, chain.end(), {},
                                                [](Term matrix) { return matrix.dim(0); });
    right[-1] = Dot(right[-1], *right);
    chain.erase(right);
  }
  const Term product = given.back().rank() == 1 ? Squeeze(chain[0], 1) : chain[0];
  op.Set("Out", given[0].rank() == 1 ? Squeeze(product, 0) : product);
}

void MatrixPower(BodyContext& op) {
  Term x = op.In("X");
  Require(x.rank() >= 2 && Equate(x.dim(-1), x.dim(-2)), "X is ", x.type(),
          ", but must hold square matrices");
  if (op.Int("n") < 0) x = op.Call("inverse", {x});
  Term power;
  for (int64_t n = op.Int("n"); n != 0; n /= 2, x = Dot(x, x)) {
    if (n % 2 != 0) power = power ? Dot(power, x) : x;
  }
  op.Set("Out", power ? power : Convert(IotaLike(x, -1) == IotaLike(x, -2), x.dtype()));
}

// A `dim` of 9 stands for the first axis of length 3.
void Cross(BodyContext& op) {
  const Term x = op.In("X");
  const Term y = op.In("Y");
  RequireOneShape(x, y);
  int64_t axis = op.Int("dim");
  if (axis == 9) {
    axis =
        std::ranges::find_if(x.dims(), [](Dim dim) { return MayEqual(dim, 3); }) - x.dims().begin();
    Require(axis < x.rank(), "X is ", x.type(), ", which has no axis of length 3");
    if (x.dim(axis) != 3) Raise(Undecided("an open axis may have length 3"));
  }
  Require(Equate(x.dim(axis), 3), "axis ", axis, " of ", x.type(), " does not have length 3");
  const auto turned = [&](Term v, int by) {
    return Gather(ReshapeAxes(v, v.Axis(axis), v.Axis(axis) + 1, {3}), {(Iota(op, {3}) + by) % 3},
                  axis);
  };
  op.Set("Out", turned(x, 1) * turned(y, 2) - turned(x, 2) * turned(y, 1));
}

void Kronecker(BodyContext& op) {
  const Term x = op.In("X");
  const Term y = op.In("Y");
  Shape outer;
  Shape inner;
  Shape shape;
  for (int axis = -std::max(x.rank(), y.rank()); axis < 0; ++axis) {
    const auto length = [&](Term of) { return -axis <= of.rank() ? Length(of, axis) : 1; };
    outer.insert(outer.end(), {length(x), 1});
    inner.insert(inner.end(), {1, length(y)});
    shape.push_back(length(x) * length(y));
  }
  op.Set("Out", Reshape(Reshape(x, outer) * Reshape(y, inner), shape));
}

void Trace(BodyContext& op) {
  Term x = op.In("Input");
  const int first = x.Axis(op.Int("axis1"));
  const int second = x.Axis(op.Int("axis2"));
  Require(first != second, "axis1 and axis2 are the same axis");
  x = MoveAxis(MoveAxis(x, first, -1), second - (second > first), -1);
  const Size row = Max(Size(0) - op.Int("offset"), 0);
  const Size column = Max(Size(op.Int("offset")), 0);
  const Term steps = Iota(op, {Max(Min(Length(x, -2) - row, Length(x, -1) - column), 0)});
  op.Set("Out", Sum(Gather(x, {steps + row, steps + column}, -2), {-1}));
}

// Out[b, k] = X[b] Weight[k] Y[b]
Term Bilinear(const OpTerms& op) {
  const Term x = op.In("X");
  const Term y = op.In("Y");
  const Term weight = op.In("Weight");
  Require(x.rank() == 2 && y.rank() == 2 && weight.rank() == 3 && Equate(x.dim(0), y.dim(0)) &&
              Equate(y.dim(1), weight.dim(2)),
          "the weight ", weight.type(), " does not fit ", x.type(), " and ", y.type());
  return SwapAxes(Sum(Dot(x, weight) * y, {-1}), 0, 1);
}

void BilinearWithBias(BodyContext& op) {
  const Term product = Bilinear(op);
  op.Set("Out", op.Has("Bias") ? product + Reshape(op.In("Bias"), {Length(product, 1)}) : product);
}

void BilinearGradient(BodyContext& op) {
  const Term dy = op.In("Out@GRAD");
  const Terms gradients = Pullback({Bilinear(op)}, {dy}, {op.In("X"), op.In("Y"), op.In("Weight")});
  op.Set("X@GRAD", gradients[0]);
  op.Set("Y@GRAD", gradients[1]);
  op.Set("Weight@GRAD", gradients[2]);
  op.Set("Bias@GRAD", Sum(dy, {0}, true));
}

void Distance(BodyContext& op) {
  op.Set("Out", op.Call("p_norm", {op.In("X") - op.In("Y")},
                        {{"porder", op.Float("p")}, {"asvector", true}}));
}

// Scales each slice along `axis` down to a norm of at most max_norm.
void Renorm(BodyContext& op) {
  const Term x = op.In("X");
  const int axis = x.Axis(op.Int("axis"));
  const Term turned = MoveAxis(x, axis, 0);
  const Term rows = ReshapeAxes(turned, 1, x.rank(), {Count(ShapeOf(turned, 1, x.rank()))});
  const Term norm = op.Call("p_norm", {rows}, {{"porder", op.Float("p")}});
  const Term over = norm > op.Float("max_norm");
  const Term factor = Select(over, op.Float("max_norm") / Select(over, norm, 1), 1);
  op.Set("Out", x * BroadcastTo(factor, ShapeOf(x), {axis}));
}

// The largest of each `groups` neighbouring channels. Of equal ones the first gets the gradient.
void MaxOut(BodyContext& op) {
  const Term x = op.In("X");
  const int axis = x.Axis(op.Int("axis"));
  const int64_t size = op.Int("groups");
  Require(size > 0 && (!IsKnown(x.dim(axis)) || x.dim(axis) % size == 0), "groups is ", size,
          ", which does not divide axis ", axis, " of ", x.type());
  const Term parts = ReshapeAxes(x, axis, axis + 1, {Length(x, axis) / size, size});
  const Term best = ArgReduce(parts, Combine::kMax, axis + 1, true);
  op.Set("Out", Squeeze(TakeAlong(parts, best, axis + 1), axis + 1));
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  const auto define = [](std::string_view type, std::string_view inputs, BodyRule body) -> Schema& {
    return Define(type).In(inputs).Out("Out").Body(std::move(body));
  };
  DefineDerivedGradient(define("addmm", "Input X Y", AddMm).Attr("Alpha", 1.0).Attr("Beta", 1.0),
                        "Input X Y");
  DefineDerivedGradient(define("dot", "X Y", InnerProduct), "X Y");
  DefineDerivedGradient(define("mv", "X Vec", MatrixTimesVector), "X Vec");
  DefineDerivedGradient(define("multi_dot", "X*", MultiDot));
  DefineDerivedGradient(define("matrix_power", "X", MatrixPower).RequiredAttr("n", kInt));
  DefineDerivedGradient(define("cross", "X Y", Cross).Attr("dim", 9).Infer(SameType("X", "Out")),
                        "X Y")
      .Infer(elementwise::Alike("X Y Out@GRAD", "X@GRAD Y@GRAD"));
  DefineDerivedGradient(define("kron", "X Y", Kronecker), "X Y");
  DefineDerivedGradient(
      define("trace", "Input", Trace).Attr("offset", 0).Attr("axis1", 0).Attr("axis2", 1), "Input");
  DefineDerivedGradient(define("dist", "X Y", Distance).Attr("p", 2.0), "X Y");
  DefineDerivedGradient(define("renorm", "X", Renorm)
                            .RequiredAttr("p", kFloat)
                            .RequiredAttr("axis", kInt)
                            .RequiredAttr("max_norm", kFloat));
  DefineDerivedGradient(define("maxout", "X", MaxOut).RequiredAttr("groups", kInt).Attr("axis", 1));
  define("bilinear_tensor_product", "X Y Weight Bias?", BilinearWithBias).Differentiable();
  Define("bilinear_tensor_product_grad")
      .In("X Y Weight Out@GRAD")
      .Out("X@GRAD Y@GRAD Weight@GRAD Bias@GRAD")
      .Body(BilinearGradient);
}

}  // namespace oarlock
