// Random numbers and dropout.
#include "ops/paddle/elementwise.h"

namespace oarlock::elementwise {
namespace {

using enum AttrKind;

absl::Status SetResult(ShapeContext& op, std::optional<Dims> dims) {
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeFrom(op, "dtype"));
  if (!dims) {
    op.Set("Out", Type::Unranked(TypeKind::kDense, dtype));
    return absl::OkStatus();
  }
  for (Dim& dim : *dims) {
    OARLOCK_REQUIRE(dim >= 0 || IsSymbol(dim), "the shape has the dimension ", dim);
    if (dim == SymbolDim(0)) dim = kDynamic;
  }
  op.Set("Out", Type(dtype, *dims));
  return absl::OkStatus();
}

absl::Status InferShaped(ShapeContext& op) {
  return SetResult(op, op.IntsFrom("shape", "ShapeTensor", "ShapeTensorList"));
}

absl::Status InferBatchSizeLike(ShapeContext& op) {
  const Type input = op.Input("Input");
  Dims dims = op.Ints("shape");
  OARLOCK_ASSIGN_OR_RETURN(const int from, NormalizeAxis(op.Int("input_dim_idx"), input.rank()));
  OARLOCK_ASSIGN_OR_RETURN(const int to,
                           NormalizeAxis(op.Int("output_dim_idx"), static_cast<int>(dims.size())));
  dims[to] = input.dim(from) == kDynamic ? SymbolDim(0) : input.dim(from);
  return SetResult(op, dims);
}

absl::Status InferPermutation(ShapeContext& op) { return SetResult(op, Dims{op.Int("n")}); }

absl::Status InferSeed(ShapeContext& op) {
  op.Set("Out", Type(DType::kI32, {1}));
  return absl::OkStatus();
}

absl::Status InferDropout(ShapeContext& op) {
  const Type x = op.Input("X");
  op.Set("Out", x);
  op.Set("Mask", x.WithDType(DType::kU8));
  return RequireElements(op, "Seed dropout_prob", 1);
}

absl::Status InferDropoutGradient(ShapeContext& op) {
  const Type gradient = op.Input("Out@GRAD");
  op.Set("X@GRAD", gradient);
  return IsTest(op) ? absl::OkStatus() : RequireElements(op, "Mask", gradient.size());
}

std::vector<int64_t> ViewIfIdentity(const OpView& op) {
  if (!IsTest(op)) return {};
  const bool upscales = op.String("dropout_implementation") == "upscale_in_train";
  if (!upscales && (op.Has("dropout_prob") || op.Float("dropout_prob") != 0)) return {};
  return {0};
}

Schema& DefineRandom(std::string_view type, DType dtype, ShapeRule rule) {
  return Define(type)
      .Out("Out")
      .Attr("dtype", static_cast<int>(dtype))
      .Attr("seed", 0)
      .Infer(std::move(rule))
      .HasEffect(Effect::kRandom);
}

Schema& DefineShaped(std::string_view type, DType dtype) {
  return DefineRandom(type, dtype, InferShaped)
      .In("ShapeTensor? ShapeTensorList*")
      .SetupData("ShapeTensor ShapeTensorList")
      .Attr("shape", kLongs);
}

Schema& DefineBatchSizeLike(std::string_view type) {
  return DefineRandom(type, DType::kF32, InferBatchSizeLike)
      .In("Input")
      .ShapeOnly("Input")
      .RequiredAttr("shape", kInts)
      .Attr("input_dim_idx", 0)
      .Attr("output_dim_idx", 0);
}

void AddUniformAttrs(Schema& schema) {
  schema.Attr("min", -1.0)
      .Attr("max", 1.0)
      .Attr("diag_num", 0)
      .Attr("diag_step", 0)
      .Attr("diag_val", 1.0);
}

void AddNormalAttrs(Schema& schema) { schema.Attr("mean", 0.0).Attr("std", 1.0); }

}  // namespace

OARLOCK_SCHEMAS {
  AddUniformAttrs(DefineShaped("uniform_random", DType::kF32));
  AddUniformAttrs(DefineBatchSizeLike("uniform_random_batch_size_like"));
  AddNormalAttrs(DefineShaped("gaussian_random", DType::kF32));
  AddNormalAttrs(DefineBatchSizeLike("gaussian_random_batch_size_like"));
  AddNormalAttrs(DefineRandom("truncated_gaussian_random", DType::kF32, InferShaped)
                     .RequiredAttr("shape", kInts));
  DefineShaped("randint", DType::kI64).RequiredAttr("low", kInt).RequiredAttr("high", kInt);
  DefineRandom("randperm", DType::kI64, InferPermutation).RequiredAttr("n", kInt);
  Define("seed").Out("Out").Attr("seed", 0).Infer(InferSeed).HasEffect(Effect::kRandom);
  Define("bernoulli")
      .In("X")
      .Out("Out")
      .Infer(SameType("X", "Out"))
      .InPlace("X", "Out")
      .HasEffect(Effect::kRandom);

  Define("dropout")
      .In("X Seed?")
      .Out("Out Mask")
      .Attr("dropout_prob", 0.5)
      .Attr("is_test", false)
      .Attr("dropout_implementation", "downgrade_in_infer")
      .Attr("fix_seed", false)
      .Attr("seed", 0)
      .Auxiliary("Mask")
      .Unwritten("Mask", IsTest)
      .HasEffect(Effect::kRandom, [](const OpView& op) { return !IsTest(op); })
      .Infer(InferDropout)
      .View("X", "Out", ViewIfIdentity)
      .InPlace("X", "Out")
      .Differentiable();
  DefineWithAttrsOf("dropout_grad", "dropout")
      .In("Mask? Out@GRAD")
      .Out("X@GRAD")
      .MayBeUndefined("Mask")
      .Infer(InferDropoutGradient)
      .InPlace("Out@GRAD", "X@GRAD");
}

}  // namespace oarlock::elementwise
