// Solvers and factorisations of batches of real matrices. Seven are opaque, and the others are
// bodies over those.
#include "ops/paddle/factorization.h"

#include <algorithm>
#include <cfloat>

#include "ops/paddle/training.h"

namespace oarlock::matrix {
namespace {

using elementwise::DefineGradientOp;
using elementwise::InLike;

Type MatricesIn(const OpView& op, std::string_view slot, bool square) {
  const Type x = op.Input(slot);
  Require(x.rank() >= 2 && (!square || Equate(x.dim(-1), x.dim(-2))), slot, " is ", x,
          ", but must hold ", square ? "square matrices" : "matrices");
  return x;
}

Term Squares(const OpTerms& op, std::string_view slot) {
  MatricesIn(op, slot, true);
  return op.In(slot);
}

// The type of a result that has these axes for each matrix.
Type Each(const OpView& op, const Dims& own) {
  Dims dims = BatchDims(op);
  dims.insert(dims.end(), own.begin(), own.end());
  return op.Input("X").WithDims(dims);
}

Dim Least(Type x) { return Min(OfDim(x.dim(-1)), OfDim(x.dim(-2))).dim(); }

// Y holds vectors if it has one axis, or the shape of X without the last. Open sizes may leave that
// undecided.
std::optional<bool> SolvesVectors(const OpView& op) {
  const Dims& x = op.Input("X").dims();
  const Dims& y = op.Input("Y").dims();
  if (op.type() != "solve" || y.size() == 1) return op.type() == "solve";
  const Dims rows(x.begin(), x.end() - 1);
  if (!MayEqual(rows, y) || MustEqual(rows, y)) return MustEqual(rows, y);
  return std::nullopt;
}

absl::Status InferSolve(ShapeContext& op) {
  const Type x = MatricesIn(op, "X", true);
  const std::optional<bool> vectors = SolvesVectors(op);
  op.Set("Out", Type::Unranked(TypeKind::kDense, x.dtype()));
  if (!vectors) return absl::OkStatus();
  const Dims y = RightSideDims(op);
  OARLOCK_REQUIRE(y.size() >= 2 && Equate(y[y.size() - 2], x.dim(-1)), "Y is ", op.Input("Y"),
                  ", which does not fit X, ", x);
  op.Set("Out", Each(op, *vectors ? Dims{x.dim(-1)} : Dims{x.dim(-1), y.back()}));
  return elementwise::RequireDType(op, "Y", x.dtype());
}

absl::Status InferCholesky(ShapeContext& op) {
  op.Set("Out", MatricesIn(op, "X", true));
  return absl::OkStatus();
}

absl::Status InferEigh(ShapeContext& op) {
  op.Set("Eigenvectors", MatricesIn(op, "X", true));
  op.Set("Eigenvalues", Each(op, {op.Input("X").dim(-1)}));
  OARLOCK_REQUIRE(op.String("UPLO") == "L" || op.String("UPLO") == "U", "UPLO must be L or U");
  return absl::OkStatus();
}

absl::Status InferLu(ShapeContext& op) {
  const Type x = MatricesIn(op, "X", false);
  op.Set("Out", x);
  op.Set("Pivots", Each(op, {Least(x)}).WithDType(DType::kI32));
  op.Set("Infos", Each(op, x.rank() == 2 ? Dims{1} : Dims()).WithDType(DType::kI32));
  return absl::OkStatus();
}

absl::Status InferQr(ShapeContext& op) {
  const Type x = MatricesIn(op, "X", false);
  const std::string_view mode = op.String("mode");
  OARLOCK_REQUIRE(mode == "reduced" || mode == "complete" || mode == "r", "mode is '", mode,
                  "', not reduced, complete or r");
  const Dim inner = mode == "complete" ? x.dim(-2) : Least(x);
  op.Set("Q", mode == "r" ? x.WithDims({0}) : Each(op, {x.dim(-2), inner}));
  op.Set("R", Each(op, {inner, x.dim(-1)}));
  return absl::OkStatus();
}

absl::Status InferSvd(ShapeContext& op) {
  const Type x = MatricesIn(op, "X", false);
  const bool full = op.Bool("full_matrices");
  op.Set("U", Each(op, {x.dim(-2), full ? x.dim(-2) : Least(x)}));
  op.Set("S", Each(op, {Least(x)}));
  op.Set("VH", Each(op, {full ? x.dim(-1) : Least(x), x.dim(-1)}));
  return absl::OkStatus();
}

Term Turned(Term x) { return SwapAxes(x, -1, -2); }
Emitted Factored(std::string_view type, Term x) { return x.emitter().Emit(type, {{"X", {x}}}); }

// How far each element of a matrix lies above the diagonal.
Term Height(Term x) {
  const Shape shape = {Length(x, -2), Length(x, -1)};
  return Iota(x.emitter(), shape, 1) - Iota(x.emitter(), shape, 0);
}

Term SolveTriangular(Term x, Term y, bool upper, bool transpose, bool unit = false) {
  return x.emitter().Call("triangular_solve", {x, y},
                          {{"upper", upper}, {"transpose", transpose}, {"unitriangular", unit}});
}

void SolveGradient(GradientContext& op) {
  const std::optional<bool> vectors = SolvesVectors(op);
  if (!vectors) Raise(Undecided("it is open whether Y holds vectors"));
  const auto columns = [&](Term y) { return *vectors ? Unsqueeze(y, -1) : y; };
  const Term dy = op.Call("solve", {Turned(op.In("X")), columns(op.Gradient())});
  op.Give("X", SumTo(-Dot(dy, Turned(columns(op.Out()))), ShapeOf(op.In("X"))));
  op.Give("Y", SumTo(*vectors ? Squeeze(dy, -1) : dy, ShapeOf(op.In("Y"))));
}

void TriangularGradient(GradientContext& op) {
  const Term x = op.In("X");
  const bool unit = op.Bool("unitriangular");
  const Term dy = SolveTriangular(x, op.Gradient(), op.Bool("upper"), !op.Bool("transpose"), unit);
  const Term whole = -Dot(dy, Turned(op.Out()));
  const Term is_read = (op.Bool("upper") ? Height(x) : -Height(x)) >= int{unit};
  op.Give("X", SumTo(Select(is_read, op.Bool("transpose") ? Turned(whole) : whole, 0), ShapeOf(x)));
  op.Give("Y", SumTo(dy, ShapeOf(op.In("Y"))));
}

// For an operand that stays symmetric, so the gradient is symmetric too.
Term CholeskyGradient(Term factor, Term gradient, bool upper) {
  const Term product = upper ? Dot(factor, Turned(gradient)) : Dot(Turned(factor), gradient);
  const Term mirrored = Select(Height(product) <= 0, product, Turned(product)) * 0.5;
  const Term half = SolveTriangular(factor, mirrored, upper, !upper);
  return SolveTriangular(factor, Turned(half), upper, !upper);
}

void CholeskySolve(BodyContext& op) {
  MatricesIn(op, "X", false);
  const bool upper = op.Bool("upper");
  const Term half = SolveTriangular(Squares(op, "Y"), op.In("X"), upper, upper);
  op.Set("Out", SolveTriangular(op.In("Y"), half, upper, !upper));
}

void Inverse(BodyContext& op) {
  const Term x = Squares(op, "Input");
  op.Set("Output", op.Call("solve", {x, Full(op, Height(x) == 0, x.dtype(), ShapeOf(x))}));
}

void InverseGradient(BodyContext& op) {
  const Term y = Squares(op, "Output");
  op.Set("Input@GRAD", -Dot(Turned(y), Dot(InLike(op, "Output@GRAD", y), Turned(y))));
}

// Numbers whose product is the determinant: the pivots, each negated if it came by a swap. They are
// in f64, where the product does not overflow on its way.
Term SignedPivots(Term x) {
  const Emitted lu = Factored("lu", Convert(x, DType::kF64));
  const Term rows = Iota(x.emitter(), {Length(x, -1)});
  const Term pivots = Gather(lu["Out"], {rows, rows}, -2);
  return Select(Convert(lu["Pivots"], DType::kI64) == rows + 1, pivots, -pivots);
}

Term DeterminantOf(Term x) {
  return Convert(Reduce(SignedPivots(x), Combine::kMul, {-1}), x.dtype());
}

// The cofactors. From singular values, they exist where the inverse does not.
void DeterminantGradient(GradientContext& op) {
  const Emitted svd = Factored("svd", op.In("Input"));
  const Term others =
      Reduce(Select(Height(svd["U"]) == 0, 1, Unsqueeze(svd["S"], -2)), Combine::kMul, {-1});
  const Term factor = op.Gradient() * Sign(DeterminantOf(svd["U"]) * DeterminantOf(svd["VH"]));
  op.Give("Input", Dot(svd["U"] * Unsqueeze(others * Unsqueeze(factor, -1), -2), svd["VH"]));
}

void SignAndLogarithm(BodyContext& op) {
  const Term pivots = SignedPivots(Squares(op, "Input"));
  const Terms both = {Reduce(Sign(pivots), Combine::kMul, {-1}), Sum(Log(Abs(pivots)), {-1})};
  op.Set("Out", Convert(Stack(both, 0), op.In("Input").dtype()));
}

// The transposed inverse, which is infinite rather than refused for a singular matrix.
void LogarithmGradient(GradientContext& op) {
  const Emitted svd = Factored("svd", op.In("Input"));
  const Term weights = Unsqueeze(Pick(op.Gradient(), 0, 1), -1) / svd["S"];
  op.Give("Input", Dot(svd["U"] * Unsqueeze(weights, -2), svd["VH"]));
}

Term EigenvalueGradient(Term vectors, Term gradient) {
  return Dot(vectors * Unsqueeze(gradient, -2), Turned(vectors));
}

void Eigenvalues(BodyContext& op) {
  const Emitted eigh = op.emitter().Emit("eigh", {{"X", {op.In("X")}}}, AttrsFor("eigh", op));
  op.Set("Eigenvalues", eigh["Eigenvalues"]);
  op.Set("Eigenvectors", eigh["Eigenvectors"]);
}

// Counts the singular values above a tolerance.
void Rank(BodyContext& op) {
  const Term x = Convert(op.In("X"), DType::kF64);
  const Term sizes =
      op.Bool("hermitian") ? Abs(Factored("eigh", x)["Eigenvalues"]) : Factored("svd", x)["S"];
  Term tolerance = op.Has("TolTensor")
                       ? Unsqueeze(Convert(op.In("TolTensor"), x.dtype()), -1)
                       : Full(op, op.Bool("use_default_tol") ? 0 : op.Float("tol"), x.dtype());
  if (op.Bool("use_default_tol")) {
    const double rounding = op.In("X").dtype() == DType::kF64 ? DBL_EPSILON : FLT_EPSILON;
    tolerance = Max(tolerance, Reduce(sizes, Combine::kMax, {-1}, true) * rounding *
                                   Max(Length(x, -1), Length(x, -2)));
  }
  op.Set("Out", Sum(Convert(sizes > tolerance, DType::kI32), {-1}));
}

void Unpack(BodyContext& op) {
  MatricesIn(op, "X", false);
  const Term x = op.In("X");
  const Size inner = Min(Length(x, -1), Length(x, -2));
  op.Set("L",
         SliceAxis(Select(Height(x) < 0, x, Convert(Height(x) == 0, x.dtype())), -1, 0, inner));
  op.Set("U", SliceAxis(Select(Height(x) >= 0, x, 0), -2, 0, inner));
  // Swapping rows i and j is the reflection I - v v' with v = e_i - e_j. With those v as the rows
  // of V, all in turn are I - V' T^-1 V, where T is the unit upper triangle of V V'.
  const Shape square = {Length(x, -2), Length(x, -2)};
  const Term identity = Convert(Iota(op, square, 0) == Iota(op, square, 1), x.dtype());
  const Term rows =
      elementwise::InShape(op, "Pivots", Joined({ShapeOf(x, 0, x.rank() - 2), {inner}})) - 1;
  const Term v = SliceAxis(identity, 0, 0, inner) - Gather(identity, {rows});
  op.Set("Pmat",
         identity - Dot(Turned(v), SolveTriangular(Dot(v, Turned(v)), v, true, false, true)));
}

Schema& DefineOn(std::string_view type, std::string_view inputs, std::string_view outputs) {
  Schema& schema = Define(type).In(inputs).Out(outputs);
  return schema.Takes(schema.inputs[0].name.str(), kReals);
}

Schema& DefineOpaque(std::string_view type, std::string_view inputs, std::string_view outputs,
                     ShapeRule rule) {
  Schema& schema = DefineOn(type, inputs, outputs).Infer(std::move(rule)).Differentiable();
  return schema.Opaque("a loop over the rows of each matrix");
}

}  // namespace

Dims RightSideDims(const OpView& op) {
  Dims dims = op.Input("Y").dims();
  if (SolvesVectors(op).value_or(false)) dims.push_back(1);
  return dims;
}

Dims BatchDims(const OpView& op) {
  const Dims& x = op.Input("X").dims();
  const Dims y = op.Has("Y") ? RightSideDims(op) : x;
  return OrRaise(Broadcast({x.begin(), x.end() - 2}, {y.begin(), y.end() - 2}));
}

OARLOCK_SCHEMAS {
  DefineDerivedGradient(DefineOpaque("solve", "X Y", "Out", InferSolve).Gradient(SolveGradient),
                        "X Y");
  DefineDerivedGradient(DefineOpaque("triangular_solve", "X Y", "Out", InferSolve)
                            .Attr("upper", true)
                            .Attr("transpose", false)
                            .Attr("unitriangular", false)
                            .Gradient(TriangularGradient),
                        "X Y");
  Schema& cholesky = DefineOpaque("cholesky", "X", "Out", InferCholesky).Attr("upper", false);
  cholesky.Gradient([](GradientContext& op) {
    op.Give("X", CholeskyGradient(op.Out(), op.Gradient(), op.Bool("upper")));
  });
  DefineGradientOp(cholesky, "Out Out@GRAD", "X@GRAD", [](BodyContext& op) {
    const Term factor = Squares(op, "Out");
    op.Set("X@GRAD", CholeskyGradient(factor, InLike(op, "Out@GRAD", factor), op.Bool("upper")));
  });
  DefineOpaque("eigh", "X", "Eigenvalues Eigenvectors", InferEigh).Attr("UPLO", "L");
  DefineOpaque("lu", "X", "Out Pivots Infos", InferLu).Attr("pivots", true);
  DefineOpaque("qr", "X", "Q R", InferQr).Attr("mode", "reduced");
  DefineOpaque("svd", "X", "U S VH", InferSvd).Attr("full_matrices", false);

  DefineGradientOp(DefineOn("inverse", "Input", "Output").Body(Inverse), "Output Output@GRAD",
                   "Input@GRAD", InverseGradient);
  DefineDerivedGradient(
      DefineOn("cholesky_solve", "X Y", "Out").Attr("upper", false).Body(CholeskySolve), "X Y");
  DefineDerivedGradient(
      DefineOn("determinant", "Input", "Out")
          .Body([](BodyContext& op) { op.Set("Out", DeterminantOf(Squares(op, "Input"))); })
          .Gradient(DeterminantGradient),
      "Input");
  DefineDerivedGradient(DefineOn("slogdeterminant", "Input", "Out")
                            .Body(SignAndLogarithm)
                            .Gradient(LogarithmGradient),
                        "Input");
  Schema& eigenvalues = DefineOn("eigvalsh", "X", "Eigenvalues Eigenvectors")
                            .Attr("UPLO", "L")
                            .Attr("is_test", false)
                            .Auxiliary("Eigenvectors")
                            .Body(Eigenvalues);
  eigenvalues.Gradient([](GradientContext& op) {
    op.Give("X", EigenvalueGradient(op.Out("Eigenvectors"), op.Gradient("Eigenvalues")));
  });
  DefineGradientOp(eigenvalues, "Eigenvectors Eigenvalues@GRAD", "X@GRAD", [](BodyContext& op) {
    op.Set("X@GRAD", EigenvalueGradient(Squares(op, "Eigenvectors"), op.In("Eigenvalues@GRAD")));
  });
  DefineOn("matrix_rank", "X TolTensor?", "Out")
      .Attr("tol", 0.0)
      .Attr("hermitian", false)
      .Attr("use_default_tol", true)
      .Is(Trait::kRoundsAsStored)
      .Body(Rank);
  DefineDerivedGradient(DefineOn("lu_unpack", "X Pivots", "Pmat L U")
                            .Attr("unpack_ludata", true)
                            .Attr("unpack_pivots", true)
                            .Takes("Pivots", kIntegers)
                            .Body(Unpack),
                        "X", "L U");
}

}  // namespace oarlock::matrix
