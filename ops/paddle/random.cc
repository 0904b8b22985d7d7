// Random numbers and dropout. With a seed of its own, an op draws the floats that Paddle does.
#include <cmath>
#include <numbers>

#include "ops/paddle/training.h"

namespace oarlock::elementwise {
namespace {

using enum AttrKind;

// Each of these fills a shape with numbers that the op's attributes describe.
using Draw = Term (*)(const OpTerms& op, const Shape& shape, DType dtype);

Term Fractions(const OpTerms& op, const Shape& shape, DType dtype) {
  Require(IsFloat(dtype), "it draws floats, not ", dtype);
  return Random(op, shape, AtLeastF32(dtype), op.Int("seed"));
}

Term Uniform(const OpTerms& op, const Shape& shape, DType dtype) {
  const Term low = NumberFrom(op, AtLeastF32(dtype), "min");
  const Term drawn = Fractions(op, shape, dtype) * (NumberFrom(op, low.dtype(), "max") - low) + low;
  const int64_t count = op.Int("diag_num");
  if (count <= 0) return drawn;
  const Size step = Size(op.Int("diag_step")) + 1;
  const Size size = Count(shape);
  Require(step.number() >= 1 && (!size.known() || (step * (count - 1)).number() < size.number()),
          "a diagonal of ", count, " does not fit in ", ToString(DimsOf(shape)));
  const Term position = Reshape(Iota(op, {size}), shape);
  return Select((position % step == 0) & (position / step < count), op.Float("diag_val"), drawn);
}

Term Normal(const OpTerms& op, const Shape& shape, DType dtype) {
  Terms sizes;
  for (const Size& size : shape) sizes.push_back(Reshape(Full(op, size, DType::kI64), {1}));
  const AttrList attrs = {{"mean", op.Float("mean")},
                          {"std", op.Float("std")},
                          {"seed", *op.Find("seed")},
                          {"dtype", static_cast<int>(dtype)}};
  return Reshape(op.emitter().Emit("gaussian_random", {{"ShapeTensorList", sizes}}, attrs).main(),
                 shape);
}

// Within two deviations of the mean.
Term TruncatedNormal(const OpTerms& op, const Shape& shape, DType dtype) {
  const Term drawn = (2 * Fractions(op, shape, dtype) - 1) * std::erf(std::numbers::sqrt2);
  return Scalar1("erfinv", drawn) * (op.Float("std") * std::numbers::sqrt2) + op.Float("mean");
}

Term Integers(const OpTerms& op, const Shape& shape, DType) {
  const int64_t low = op.Int("low");
  const int64_t high = op.Int("high");
  Require(low < high, "low is ", low, ", not less than high, ", high);
  return Convert(Fractions(op, shape, DType::kF64) * (Size(high) - low), DType::kI64) + low;
}

// With the mean 1.
Term Exponentials(Emitter& emitter, const Shape& shape, DType dtype) {
  return -Log1p(-Random(emitter, shape, AtLeastF32(dtype)));
}

void Permutation(BodyContext& op) {
  const Term order = SortOrder(Fractions(op, {op.Int("n")}, DType::kF64), 0);
  op.Set("Out", Convert(order, DTypeNamed(op, "dtype")));
}

void Seed(BodyContext& op) {
  op.Set("Out", op.Int("seed") != 0 ? Full(op, op.Int("seed"), DType::kI32, {1})
                                    : Convert(Random(op, {1}, DType::kF64) * 0x1p31, DType::kI32));
}

void Bernoulli(BodyContext& op) {
  const Term drawn = Random(op, ShapeOf(op.In("X")), DType::kF32);
  op.Set("Out", Convert(drawn < Convert(op.In("X"), DType::kF32), op.In("X").dtype()));
}

// Draws positions along the last axis, whose elements are their weights.
void Multinomial(BodyContext& op) {
  const Term x = Convert(op.In("X"), DType::kF64);
  Require(x.rank() == 1 || x.rank() == 2, "X is ", op.Input("X"), ", but should have rank 1 or 2");
  const Shape counts = SizesFrom(op, "num_samples");
  Require(counts.size() == 1, "num_samples must be one number");
  if (!op.Bool("replacement")) {
    Require(!counts[0].known() || !IsKnown(x.dim(-1)) || counts[0].number() <= x.dim(-1),
            "without replacement, num_samples must be at most ", x.dim(-1));
    // A race, in which each position arrives at the rate of its weight.
    const Term order = SortOrder(Exponentials(op, ShapeOf(x), x.dtype()) / Abs(x), -1);
    return op.Set("Out", SliceAxis(order, -1, 0, counts[0]));
  }
  const Term sums = Unsqueeze(Scan(x, Combine::kAdd, -1), -2);
  const Shape shape = Joined({ShapeOf(x, 0, x.rank() - 1), counts, {1}});
  const Term marks = Random(op, shape, x.dtype()) * SliceAxis(sums, -1, Length(x, -1) - 1, 1);
  op.Set("Out", Min(Sum(Convert(sums <= marks, DType::kI64), {-1}), Length(x, -1) - 1));
}

void RandomRelu(BodyContext& op) {
  const Term x = op.In("X");
  const double lower = op.Float("lower");
  const double upper = op.Float("upper");
  Require(lower >= 0 && lower <= upper && upper <= 1, "it needs 0 <= lower <= upper <= 1");
  const Term share = IsTest(op) ? Full(op, 0.5, x.dtype())
                                : Convert(Random(op, ShapeOf(x), DType::kF32), x.dtype());
  const Term slope = Select(x < 0, share * (upper - lower) + lower, 1);
  op.Set("Noise", slope);
  op.Set("Out", x * slope);
}

void GumbelSoftmax(BodyContext& op) {
  Require(op.Float("temperature") > 0, "the temperature must be positive");
  const Term x = op.In("X").rank() == 0 ? Flatten(op.In("X")) : op.In("X");
  const int64_t axis = op.Int("axis");
  const Term noise = -Log(Max(Exponentials(op, ShapeOf(x), DType::kF32), 1e-10));
  const Term scores = (x + Convert(noise, x.dtype())) / op.Float("temperature");
  Term y = Exp(LogProbabilities(scores, axis));
  if (op.Bool("hard")) {  // It keeps the gradient of the soft result.
    const Term wins = IotaLike(x, axis) == ArgReduce(scores, Combine::kMax, axis, true);
    y = Convert(wins, x.dtype()) + (y - StopGradient(y));
  }
  op.Set("Out", Reshape(y, ShapeOf(op.In("X"))));
}

void GumbelSoftmaxGradient(BodyContext& op) {
  const Term y = op.In("Out");
  const Term dy = InLike(op, "Out@GRAD", y);
  const Term mean = Sum(dy * y, y.rank() == 0 ? Dims() : Dims{op.Int("axis")}, true);
  op.Set("X@GRAD", (dy - mean) * y / op.Float("temperature"));
}

// dropout_nd draws only along the axes in `axis`, and shares each choice along the others.
Dims SharedAxes(const OpView& op, int rank) {
  Dims shared;
  if (!op.op().schema()->FindDeclared("axis") || op.Ints("axis").empty()) return shared;
  for (int axis = 0; axis < rank; ++axis) shared.push_back(axis);
  for (int64_t axis : op.Ints("axis")) std::erase(shared, OrRaise(NormalizeAxis(axis, rank)));
  return shared;
}

absl::Status InferDropout(ShapeContext& op) {
  const double probability = op.FloatFrom("dropout_prob").value_or(0);
  OARLOCK_REQUIRE(probability >= 0 && probability <= 1, "dropout_prob is ", probability,
                  ", not from 0 to 1");
  const Type x = op.Input(op.Has("X") ? "X" : "Out@GRAD");
  Dims mask = x.dims();
  for (int64_t axis : SharedAxes(op, x.rank())) mask[axis] = 1;
  op.Set("Out", x);
  op.Set("X@GRAD", x);
  op.Set("Mask", Type(DType::kU8, mask));
  if (!IsTest(op)) OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Mask", Product(mask)));
  return RequireElements(op, "Seed dropout_prob", 1);
}

// The gradient is the same function, of the mask that the forward op drew.
void Dropout(BodyContext& op) {
  const bool forward = op.Has("X");
  const Term x = op.In(forward ? "X" : "Out@GRAD");
  const std::string_view result = forward ? "Out" : "X@GRAD";
  const Term probability = NumberFrom(op, DType::kF32, "dropout_prob");
  const Term share = Convert(1 - probability, x.dtype());
  const bool upscales = op.String("dropout_implementation") == "upscale_in_train";
  if (IsTest(op)) return op.Set(result, upscales ? x : x * share);
  Shape shape = ShapeOf(x);
  for (int64_t axis : SharedAxes(op, x.rank())) shape[axis] = 1;
  const Term kept = upscales ? x / Select(share > 0, share, 1) : x;
  if (!forward) return op.Set(result, kept * Convert(InShape(op, "Mask", shape), x.dtype()));
  if (op.Has("Seed")) Raise(Unsupported("its seed is computed as the program runs"));
  const int64_t seed = op.Bool("fix_seed") ? op.Int("seed") : 0;
  const Term keeps = Random(op, shape, DType::kF32, seed) >= probability;
  op.Set("Mask", Convert(keeps, DType::kU8));
  op.Set(result, Select(keeps, kept, 0));
}

std::vector<int64_t> ViewIfIdentity(const OpView& op) {
  if (!IsTest(op)) return {};
  const bool upscales = op.String("dropout_implementation") == "upscale_in_train";
  if (!upscales && (op.Has("dropout_prob") || op.Float("dropout_prob") != 0)) return {};
  return {0};
}

absl::Status InferShaped(ShapeContext& op) {
  const DType dtype = DTypeNamed(op, "dtype");
  std::optional<Dims> dims = op.IntsFrom("shape", "ShapeTensor", "ShapeTensorList");
  for (size_t i = 0; dims && i < dims->size(); ++i) {
    Dim& dim = (*dims)[i];
    OARLOCK_REQUIRE(dim >= 0 || IsSymbol(dim), "the shape has the dimension ", dim);
    if (dim == SymbolDim(0)) dim = kDynamic;
  }
  op.Set("Out", dims ? Type(dtype, *dims) : Type::Unranked(TypeKind::kDense, dtype));
  return absl::OkStatus();
}

Shape AskedShape(const OpTerms& op) {
  if (!op.Has("Input")) return SizesFrom(op, "shape", "ShapeTensor", "ShapeTensorList");
  Shape shape = AsShape(op.Ints("shape"));
  shape[OrRaise(NormalizeAxis(op.Int("output_dim_idx"), static_cast<int>(shape.size())))] =
      Length(op.In("Input"), op.Int("input_dim_idx"));
  return shape;
}

Schema& DefineRandom(std::string_view type, DType dtype, Draw draw = nullptr) {
  Schema& schema = Define(type).Out("Out").Attr("dtype", static_cast<int>(dtype)).Attr("seed", 0);
  if (draw) {
    schema.Body([draw](BodyContext& op) {
      const DType asked = DTypeNamed(op, "dtype");
      op.Set("Out", Convert(draw(op, AskedShape(op), asked), asked));
    });
  }
  return schema.HasEffect(Effect::kRandom);
}

Schema& DefineShaped(std::string_view type, DType dtype, Draw draw) {
  return DefineRandom(type, dtype, draw)
      .In("ShapeTensor? ShapeTensorList*")
      .SetupData("ShapeTensor ShapeTensorList")
      .Attr("shape", kLongs)
      .Infer(InferShaped);
}

Schema& DefineBatchSizeLike(std::string_view type, Draw draw) {
  return DefineRandom(type, DType::kF32, draw)
      .In("Input")
      .ShapeOnly("Input")
      .RequiredAttr("shape", kInts)
      .Attr("input_dim_idx", 0)
      .Attr("output_dim_idx", 0);
}

// An op that draws a tensor of its operand's type.
Schema& DefineRefill(std::string_view type, const char* input, const char* output, Draw draw) {
  Schema& schema = Define(type).In(input).Out(output).Takes(input, kReals).Differentiable();
  schema.Is(Trait::kRoundsAsStored);  // Wider floats would be drawn with more bits.
  return schema.HasEffect(Effect::kRandom).InPlace(input, output).Body([=](BodyContext& op) {
    const Term x = op.In(input);
    op.Set(output, Convert(draw(op, ShapeOf(x), x.dtype()), x.dtype()));
  });
}

void DefineZeroGradient(Schema& forward, const char* input, const char* output) {
  DefineGradientOp(forward.Attr("seed", 0), input, output,
                   [=](BodyContext& op) { op.Set(output, FullLike(op.In(input), 0)); });
}

Schema& WithBounds(Schema& schema) {
  schema.Attr("min", -1.0).Attr("max", 1.0);
  return schema.Attr("diag_num", 0).Attr("diag_step", 0).Attr("diag_val", 1.0);
}

Schema& WithMoments(Schema& schema) { return schema.Attr("mean", 0.0).Attr("std", 1.0); }

Schema& DefineOn(std::string_view type, std::string_view outputs, BodyRule body) {
  Schema& schema = Define(type).In("X").Out(outputs).Takes("X", kReals).Body(std::move(body));
  return schema.HasEffect(Effect::kRandom);
}

// An op that draws only in training, and hands its gradient op what it drew in `drawn`.
Schema& WithTestMode(Schema& schema, std::string_view drawn) {
  return schema.Attr("is_test", false)
      .Auxiliary(drawn)
      .HasEffect(Effect::kRandom, [](const OpView& op) { return !IsTest(op); })
      .InPlace("X", "Out");
}

}  // namespace

OARLOCK_SCHEMAS {
  WithBounds(DefineShaped("uniform_random", DType::kF32, Uniform));
  WithBounds(DefineBatchSizeLike("uniform_random_batch_size_like", Uniform));
  DefineZeroGradient(WithBounds(DefineRefill("uniform_random_inplace", "X", "Out", Uniform)),
                     "Out@GRAD", "X@GRAD");
  WithMoments(DefineShaped("gaussian_random", DType::kF32, nullptr))
      .Opaque("a seed gives Paddle's numbers, by a loop that rejects some draws");
  WithMoments(DefineBatchSizeLike("gaussian_random_batch_size_like", Normal));
  DefineZeroGradient(WithMoments(DefineRefill("gaussian_inplace", "x", "out", Normal)), "out@GRAD",
                     "x@GRAD");
  WithMoments(DefineRandom("truncated_gaussian_random", DType::kF32, TruncatedNormal))
      .RequiredAttr("shape", kInts);
  DefineRefill("exponential", "X", "Out", [](const OpTerms& op, const Shape& shape, DType dtype) {
    Require(op.Float("lambda") > 0, "lambda must be positive");
    return Exponentials(op, shape, dtype) / op.Float("lambda");
  }).Attr("lambda", 1.0);
  DefineShaped("randint", DType::kI64, Integers)
      .RequiredAttr("low", kInt)
      .RequiredAttr("high", kInt);
  DefineRandom("randperm", DType::kI64).RequiredAttr("n", kInt).Body(Permutation);
  Define("seed").Out("Out").Attr("seed", 0).Body(Seed).HasEffect(Effect::kRandom);
  DefineOn("bernoulli", "Out", Bernoulli).InPlace("X", "Out");
  DefineOn("multinomial", "Out", Multinomial).Attr("num_samples", 1).Attr("replacement", false);

  Schema& gumbel = DefineOn("gumbel_softmax", "Out", GumbelSoftmax)
                       .Attr("temperature", 1.0)
                       .Attr("hard", false)
                       .Attr("axis", -1);
  DefineGradientOp(gumbel, "Out Out@GRAD", "X@GRAD", GumbelSoftmaxGradient);

  Schema& rrelu = WithTestMode(DefineOn("rrelu", "Out Noise", RandomRelu), "Noise")
                      .Attr("lower", 0.125)
                      .Attr("upper", 1.0 / 3);
  DefineGradientOp(rrelu, "X Noise Out@GRAD", "X@GRAD", [](BodyContext& op) {
    op.Set("X@GRAD", InLike(op, "Out@GRAD", op.In("X")) * InLike(op, "Noise", op.In("X")));
  }).ShapeOnly("X");

  for (const std::string_view type : {"dropout", "dropout_nd"}) {
    Schema& dropout = WithTestMode(Define(type).In("X Seed?").Out("Out Mask"), "Mask")
                          .Takes("X", kNumbers)
                          .Attr("dropout_prob", 0.5)
                          .Attr("dropout_implementation", "downgrade_in_infer")
                          .Attr("fix_seed", false)
                          .Attr("seed", 0)
                          .Unwritten("Mask", IsTest)
                          .Infer(InferDropout)
                          .Body(Dropout)
                          .View("X", "Out", ViewIfIdentity);
    if (type == "dropout_nd") dropout.Attr("axis", kInts);
    DefineGradientOp(dropout, "Mask? Out@GRAD", "X@GRAD", Dropout)
        .Takes("Out@GRAD", kNumbers)
        .MayBeUndefined("Mask")
        .Infer(InferDropout)
        .InPlace("Out@GRAD", "X@GRAD");
  }
}

}  // namespace oarlock::elementwise
