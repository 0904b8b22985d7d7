// Matrix products.
#include "ops/paddle/matmul.h"

#include <algorithm>

#include "ops/paddle/layers.h"

namespace oarlock {
namespace {

absl::Status CheckInner(Dim of_x, Dim of_y, Type x, Type y) {
  OARLOCK_REQUIRE(Equate(of_x, of_y), "cannot multiply ", x, " by ", y, ": ", of_x,
                  " columns against ", of_y, " rows");
  return absl::OkStatus();
}

// The first axes of each operand are its rows, and the others its columns.
absl::StatusOr<MatrixProduct> Flattened(Type x, int64_t x_split, Type y, int64_t y_split) {
  OARLOCK_REQUIRE(x_split >= 1 && x_split < x.rank() && y_split >= 1 && y_split < y.rank(),
                  "cannot flatten ", x, " at axis ", x_split, " and ", y, " at axis ", y_split);
  MatrixProduct product = {.m = Product(x.dims(), 0, x_split),
                           .n = Product(y.dims(), y_split, y.rank()),
                           .k = Product(y.dims(), 0, y_split)};
  OARLOCK_RETURN_IF_ERROR(CheckInner(Product(x.dims(), x_split, x.rank()), product.k, x, y));
  product.result.assign(x.dims().begin(), x.dims().begin() + x_split);
  product.result.insert(product.result.end(), y.dims().begin() + y_split, y.dims().end());
  return product;
}

// NumPy's product: a vector is a row on the left and a column on the right.
absl::StatusOr<MatrixProduct> Batched(Type x, bool transpose_x, Type y, bool transpose_y) {
  OARLOCK_REQUIRE(x.rank() > 0 && y.rank() > 0, "cannot multiply ", x, " by ", y);
  Dims a = x.dims();
  Dims b = y.dims();
  if (y.rank() == 1) b.push_back(1);
  const size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  if (transpose_x) std::swap(a[rank - 2], a[rank - 1]);
  if (transpose_y) std::swap(b[rank - 2], b[rank - 1]);
  OARLOCK_RETURN_IF_ERROR(CheckInner(a[rank - 1], b[rank - 2], x, y));
  MatrixProduct product = {.x_batch = Dims(a.begin(), a.end() - 2),
                           .y_batch = Dims(b.begin(), b.end() - 2),
                           .m = a[rank - 2],
                           .n = b[rank - 1],
                           .k = a[rank - 1],
                           .transpose_x = transpose_x,
                           .transpose_y = transpose_y};
  OARLOCK_ASSIGN_OR_RETURN(product.batch, Broadcast(product.x_batch, product.y_batch));
  product.result = product.batch;
  if (x.rank() > 1 || product.m != 1) product.result.push_back(product.m);
  if (y.rank() > 1 || product.n != 1) product.result.push_back(product.n);
  return product;
}

absl::Status InferProduct(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const MatrixProduct product, MatrixProductOf(op));
  // A vector that `matmul` transposes keeps its axis in the result, unless its length is 1.
  const Type x = op.Input("X");
  const bool undecided =
      (x.rank() == 1 && !IsKnown(product.m)) || (op.Input("Y").rank() == 1 && !IsKnown(product.n));
  op.Set("Out",
         undecided ? Type::Unranked(TypeKind::kDense, x.dtype()) : x.WithDims(product.result));
  return absl::OkStatus();
}

absl::Status InferProductGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const MatrixProduct product, MatrixProductOf(op));
  const Type grad = op.Input("Out@GRAD");
  OARLOCK_REQUIRE(Equate(grad.size(), Product(product.result)), "Out@GRAD is ", grad,
                  ", but the product is ", ToString(product.result));
  op.Set("X@GRAD", op.Input("X"));
  op.Set("Y@GRAD", op.Input("Y"));
  return absl::OkStatus();
}

absl::Status InferFc(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const MatrixProduct product, MatrixProductOf(op));
  const Type bias = op.Input("Bias");
  OARLOCK_REQUIRE(!bias || Equate(bias.size(), product.n), "Bias is ", bias, ", but W has ",
                  product.n, " columns");
  const Type residual = op.Input("Residual");
  OARLOCK_REQUIRE(!residual || Equate(residual.dims(), product.result), "Residual is ", residual,
                  ", but the product is ", ToString(product.result));
  op.Set("Out", op.Input("Input").WithDims(product.result));
  return absl::OkStatus();
}

// As a matrix whose rows are the axes before `split`.
Term AsMatrix(Term x, int split) {
  return Reshape(x, {Count(ShapeOf(x, 0, split)), Count(ShapeOf(x, split, x.rank()))});
}

void MultiplyFlattened(BodyContext& op) {
  const Term x = op.In("X");
  const Term y = op.In("Y");
  const int rows = x.Axis(op.Int("x_num_col_dims"));
  const int inner = y.Axis(op.Int("y_num_col_dims"));
  op.Set("Out", Reshape(Dot(AsMatrix(x, rows), AsMatrix(y, inner)),
                        Joined({ShapeOf(x, 0, rows), ShapeOf(y, inner, y.rank())})));
}

void Multiply(BodyContext& op) {
  const MatrixProduct product = OrRaise(MatrixProductOf(op));
  OrRaise(RefuseHeads(op));
  const Term x = op.In("X");
  const Term y = op.In("Y");
  const auto matrices = [](Term factor, int added, bool transposed) {
    if (factor.rank() == 1) factor = Unsqueeze(factor, added);
    return transposed ? SwapAxes(factor, -1, -2) : factor;
  };
  Term out = Dot(matrices(x, 0, product.transpose_x), matrices(y, 1, product.transpose_y));
  if (x.rank() == 1 && Length(out, -2).number() == 1) out = Squeeze(out, -2);
  if (y.rank() == 1 && Length(out, -1).number() == 1) out = Squeeze(out, -1);
  op.Set("Out", product.alpha == 1 ? out : out * product.alpha);
}

Schema& DefineProduct(std::string_view type) {
  return Define(type)
      .In("X Y")
      .Out("Out")
      .Infer(InferProduct)
      .Body(type == "mul" ? MultiplyFlattened : Multiply)
      .Differentiable()
      .Is(Trait::kMatrixProduct);
}

}  // namespace

absl::StatusOr<MatrixProduct> MatrixProductOf(const OpView& op) {
  std::string_view type = op.type();
  if (type.ends_with("_grad")) type.remove_suffix(5);
  if (type.ends_with("fc")) {
    Type weight = op.Input("W");
    OARLOCK_REQUIRE(weight.rank() == 2, "W must be a matrix, not ", weight);
    if (op.Bool("padding_weights")) {  // Paddle stores four unused rows and columns.
      Dims dims = weight.dims();
      for (Dim& dim : dims) {
        OARLOCK_REQUIRE(!IsKnown(dim) || dim >= 4, "W is not padded: ", weight);
        dim = IsKnown(dim) ? dim - 4 : kDynamic;
      }
      weight = weight.WithDims(dims);
    }
    const bool transposed = type == "packed_fc" && op.Bool("transposed");
    if (transposed) weight = weight.WithDims({weight.dim(1), weight.dim(0)});
    OARLOCK_ASSIGN_OR_RETURN(MatrixProduct product,
                             Flattened(op.Input("Input"), op.Int("in_num_col_dims"), weight, 1));
    product.transpose_y = transposed;
    return product;
  }
  const Type x = op.Input("X");
  const Type y = op.Input("Y");
  if (type == "mul") return Flattened(x, op.Int("x_num_col_dims"), y, op.Int("y_num_col_dims"));
  if (type == "matmul") {
    OARLOCK_ASSIGN_OR_RETURN(MatrixProduct product,
                             Batched(x, op.Bool("transpose_X"), y, op.Bool("transpose_Y")));
    product.alpha = op.Float("alpha");
    return product;
  }
  if (type == "prim.dot") return Batched(x, false, y, false);
  if (type == "bmm") {
    OARLOCK_REQUIRE(x.rank() == 3 && y.rank() == 3 && Equate(x.dim(0), y.dim(0)),
                    "needs two equal batches of matrices, not ", x, " and ", y);
    return Batched(x, false, y, false);
  }
  return Batched(x, op.Bool("trans_x") && x.rank() > 1, y, op.Bool("trans_y") && y.rank() > 1);
}

absl::Status RefuseHeads(const OpView& op) {
  const bool has_heads = AttrReader(op.stored(), nullptr).Int("head_number") > 1;
  return has_heads ? Unsupported("head_number is not supported") : absl::OkStatus();
}

Term layers::FullyConnected(BodyContext& op, Term x, Term weights) {
  const int64_t rows = op.Int("in_num_col_dims");
  if (op.Bool("padding_weights")) {
    weights = op.Call("slice", {weights},
                      {{"axes", Dims{0, 1}}, {"starts", Dims{0, 0}}, {"ends", Dims{-4, -4}}});
  }
  Term y = rows + 1 == x.rank() ? op.Call("matmul_v2", {x, weights})
                                : op.Call("mul", {x, weights}, {{"x_num_col_dims", rows}});
  y = layers::PlusBias(y, op.In("Bias"));
  if (op.Has("Residual")) y = op.Call("elementwise_add", {y, op.In("Residual")});
  return layers::Activated(op, y);
}

Schema& layers::DefineFc(std::string_view type) {
  return Define(type)
      .In("Input W Bias?")
      .Out("Out")
      .Attr("in_num_col_dims", 1)
      .Attr("activation_type", "")
      .Attr("use_mkldnn", false)
      .Attr("padding_weights", false)
      .Infer(InferFc)
      .Body([](BodyContext& op) { op.Set("Out", FullyConnected(op, op.In("Input"), op.In("W"))); })
      .Is(Trait::kMatrixProduct);
}

OARLOCK_SCHEMAS {
  DefineProduct("matmul_v2").Attr("trans_x", false).Attr("trans_y", false);
  DefineProduct("matmul")
      .Attr("transpose_X", false)
      .Attr("transpose_Y", false)
      .Attr("alpha", 1.0)
      .OptionalAttr("head_number", AttrKind::kInt);
  DefineProduct("mul").Attr("x_num_col_dims", 1).Attr("y_num_col_dims", 1);
  DefineProduct("bmm");
  for (const char* type : {"matmul_v2", "matmul", "mul", "bmm"}) {
    DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
        .In("X Y Out@GRAD")
        .Out("X@GRAD Y@GRAD")
        .Infer(InferProductGrad)
        .Body(DerivedGradient);
  }
  layers::DefineFc("fc")
      .OptionalAttr("slope", AttrKind::kFloat)
      .OptionalAttr("offset", AttrKind::kFloat);
}

}  // namespace oarlock
