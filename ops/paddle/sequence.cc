// Ops on sequences, whose rows are told apart by LoD. Rules do not see the offsets, so a number of
// sequences is unknown to them.
#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

constexpr std::string_view kReadsLod = "it works on LoD sequences";

absl::StatusOr<Type> WithRows(Type x, Dim rows) {
  OARLOCK_REQUIRE(x.rank() > 0, "the operand is ", x, ", but must have rows");
  Dims dims = x.dims();
  dims[0] = rows;
  return x.WithDims(dims);
}

absl::StatusOr<Type> WithOtherRows(const OpView&, Type x) { return WithRows(x, kDynamic); }

absl::StatusOr<Type> WithSameRows(const OpView&, Type x) {
  return WithRows(x, x.rank() > 0 ? x.dim(0) : 0);
}

absl::Status InferPool(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, WithRows(op.Input("X"), kDynamic));
  op.Set("Out", out);
  op.Set("MaxIndex", out.WithDType(DType::kI32));
  return absl::OkStatus();
}

absl::StatusOr<Type> ExpandedAs(const OpView& op, Type x) {
  OARLOCK_REQUIRE(op.Input("Y").rank() > 0, "Y has no rows");
  return WithRows(x, op.Input("Y").dim(0));
}

absl::StatusOr<Type> Normalized(const OpView& op, Type x) {
  OARLOCK_REQUIRE(x.rank() > 0 && MayEqual(Product(x.dims(), 1, x.rank()), 1), "the operand is ", x,
                  ", but must have one element in each row");
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Out", x.dtype(), x.size()));
  return x;
}

absl::StatusOr<Type> Convolved(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "X", 2));
  const int64_t length = op.Int("contextLength");
  OARLOCK_REQUIRE(length > 0 && op.Int("contextStride") == 1,
                  "contextLength must be positive, and contextStride 1");
  OARLOCK_RETURN_IF_ERROR(
      RequireType(op, "Filter", x.dtype(), {Product(Dims{length, x.dim(1)}), kDynamic}));
  return x.WithDims({x.dim(0), op.Input("Filter").dim(1)});
}

absl::Status InferConvGrad(ShapeContext& op) {
  op.Set("Filter@GRAD", op.Input("Filter"));
  return Backward(Convolved)(op);
}

// A negative maxlen stands for the greatest of the lengths.
Term Mask(const OpTerms& op, Term x) {
  const Term lengths = Convert(x, IsFloat(x.dtype()) ? DType::kF64 : DType::kI64);
  const Size given = SizeFrom(op, "maxlen", "MaxLenTensor");
  const Size longest(Max(Reduce(lengths, Combine::kMax, AllAxes(x)), 0));
  const Term steps = Iota(op, {IfLess(given, 0, longest, given)}, 0, lengths.dtype());
  return Convert(steps < Unsqueeze(lengths, -1), DTypeNamed(op, "out_dtype"));
}

absl::Status InferSplitByMask(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type part, WithRows(op.Input("X"), kDynamic));
  op.Set("OutTrue", part);
  op.Set("OutFalse", part);
  return absl::OkStatus();
}

// Sequences are the rows of a matrix if their lengths are given, and otherwise a column with LoD.
absl::Status CheckTokens(const OpView& op, std::string_view tokens, std::string_view lengths) {
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, tokens));
  const Type x = op.Input(tokens);
  if (!op.Has(lengths)) return Normalized(op, x).status();
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, tokens, 2));
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, lengths));
  return RequireSize(op, lengths, op.Input(lengths).dtype(), x.dim(0));
}

absl::Status InferAlign(ShapeContext& op) {
  OARLOCK_RETURN_IF_ERROR(CheckTokens(op, "Input", "InputLength"));
  const Type x = op.Input("Input");
  op.Set("Output", op.Has("InputLength") ? x : x.WithDims({kDynamic, 1}));
  op.Set("OutputLength", x.WithDims({op.Has("InputLength") ? x.dim(0) : kDynamic, 1}));
  return absl::OkStatus();
}

absl::Status InferEditDistance(ShapeContext& op) {
  OARLOCK_RETURN_IF_ERROR(CheckTokens(op, "Hyps", "HypsLength"));
  op.Set("SequenceNum", Type(DType::kI64, {1}));
  op.Set("Out", Type(DType::kF32, {op.Has("HypsLength") ? op.Input("Hyps").dim(0) : kDynamic, 1}));
  return CheckTokens(op, "Refs", "RefsLength");
}

absl::StatusOr<Type> Padded(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Type one,
                           WithRows(x, std::max(op.Int("padded_length"), kDynamic)));
  Dims dims = one.dims();
  dims.insert(dims.begin(), kDynamic);
  return x.WithDims(dims);
}

absl::Status InferPad(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_RETURN_IF_ERROR(Forward(Padded)(op));
  const Dim given = Product(op.Input("PadValue").dims());
  const Dim size = MayEqual(given, 1) ? given : Product(x.dims(), 1, x.rank());
  op.Set("Length", Type(DType::kI64, {kDynamic}));
  return RequireSize(op, "PadValue", x.dtype(), size);
}

absl::StatusOr<Type> Unpadded(const OpView& op, Type x) {
  OARLOCK_REQUIRE(x.rank() >= 2, "X is ", x, ", but must be [sequences, steps, ...]");
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Length", DType::kI64, x.dim(0)));
  Dims dims(x.dims().begin() + 1, x.dims().end());
  if (dims.size() == 1) dims.push_back(1);
  return WithRows(x.WithDims(dims), kDynamic);
}

absl::StatusOr<Type> Concatenated(const OpView& op, Type) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Type> parts, UniformInputs(op, "X"));
  Dim rows = 0;
  for (Type part : parts) {
    OARLOCK_ASSIGN_OR_RETURN(const Type any, WithRows(part, kDynamic));
    OARLOCK_REQUIRE(MayEqual(any.dims(), parts[0].dims()), parts[0], " and ", part,
                    " have different rows");
    rows = (OfDim(rows) + OfDim(part.dim(0))).dim();
  }
  return WithRows(parts[0], rows);
}

absl::Status InferConcatGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, Concatenated(op, {}));
  for (int i = 0; i < op.InputCount("X"); ++i) op.Set("X@GRAD", i, op.Input("X", i));
  return RequireType(op, "Out@GRAD", out.dtype(), out.dims());
}

absl::StatusOr<Type> Rewrapped(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "X", 2));
  const int64_t width = op.Int("new_dim");
  OARLOCK_REQUIRE(width > 0 && (!x.IsStatic() || x.size() % width == 0), x,
                  " has no rows of length ", width);
  return x.WithDims({x.IsStatic() ? x.size() / width : kDynamic, width});
}

Schema& DefineOnSequences(std::string_view type, TypeRule rule) {
  return Define(type)
      .In("X")
      .Out("Out")
      .Infer(Forward(rule))
      .Differentiable()
      .Is(Trait::kSetsLod)
      .Opaque(kReadsLod);
}

// These read the offsets of X, so it is more than a shape to them.
Schema& DefineSequenceGradient(std::string_view type, TypeRule rule) {
  return DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
      .In("X Out@GRAD")
      .Out("X@GRAD")
      .Infer(Backward(rule));
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  DefineOnSequences("lod_reset", WithSameRows)
      .In("Y?")
      .Attr("target_lod", kInts)
      .Attr("append", false)
      .View("X", "Out");
  DefineSequenceGradient("lod_reset", nullptr).View("Out@GRAD", "X@GRAD").Is(Trait::kSetsLod);
  DefineOnSequences("sequence_reshape", Rewrapped).RequiredAttr("new_dim", kInt).View("X", "Out");
  DefineSequenceGradient("sequence_reshape", nullptr)
      .View("Out@GRAD", "X@GRAD")
      .Is(Trait::kSetsLod);

  DefineOnSequences("sequence_pool", WithOtherRows)
      .Out("MaxIndex")
      .Auxiliary("MaxIndex")
      .Attr("pooltype", "AVERAGE")
      .Attr("pad_value", 0.0)
      .Infer(InferPool);
  DefineSequenceGradient("sequence_pool", WithOtherRows).In("MaxIndex?");
  DefineOnSequences("sequence_softmax", Normalized);
  DefineSequenceGradient("sequence_softmax", Normalized).In("Out");
  DefineOnSequences("sequence_conv", Convolved)
      .In("PaddingData? Filter")
      .Attr("paddingTrainable", false)
      .RequiredAttr("contextLength", kInt)
      .Attr("contextStart", 0)
      .Attr("contextStride", 1);
  DefineSequenceGradient("sequence_conv", Convolved)
      .In("Filter")
      .Out("Filter@GRAD")
      .Infer(InferConvGrad);

  DefineOnSequences("sequence_expand", WithOtherRows).In("Y").Attr("ref_level", -1);
  DefineSequenceGradient("sequence_expand", WithOtherRows).In("Y");
  DefineOnSequences("sequence_expand_as", ExpandedAs).In("Y");
  DefineSequenceGradient("sequence_expand_as", ExpandedAs).In("Y");
  DefineOnSequences("sequence_pad", Padded)
      .In("PadValue")
      .Out("Length")
      .Attr("padded_length", -1)
      .Infer(InferPad);
  DefineSequenceGradient("sequence_pad", Padded);
  DefineOnSequences("sequence_unpad", Unpadded).In("Length");
  DefineGradient("sequence_unpad", Unpadded);
  Define("sequence_reverse")
      .Opaque(kReadsLod)
      .In("X")
      .Out("Y")
      .Infer(Forward(WithSameRows, "X", "Y"))
      .Differentiable()
      .Is(Trait::kSetsLod);
  Define("sequence_concat")
      .Opaque(kReadsLod)
      .In("X*")
      .Out("Out")
      .Infer(Forward(Concatenated))
      .Differentiable()
      .Is(Trait::kSetsLod);
  Define("sequence_concat_grad")
      .In("X* Out@GRAD")
      .Out("X@GRAD*")
      .Infer(InferConcatGrad)
      .Is(Trait::kSetsLod);
  Define("sequence_mask")
      .In("X MaxLenTensor?")
      .Out("Y")
      .Attr("maxlen", -1)
      .RequiredAttr("out_dtype", kInt)
      .SetupData("MaxLenTensor")
      .Takes("X", kIntegers | kReals)
      .Body(Applying(Mask, "X", "Y"));
  Define("split_lod_tensor")
      .Opaque(kReadsLod)
      .In("X Mask")
      .Out("OutTrue OutFalse")
      .Takes("Mask", kBooleans)
      .Attr("level", 0)
      .Infer(InferSplitByMask)
      .Is(Trait::kSetsLod);
  Define("ctc_align")
      .Opaque(kReadsLod)
      .In("Input InputLength?")
      .Out("Output OutputLength?")
      .Attr("blank", 0)
      .Attr("merge_repeated", true)
      .Attr("padding_value", 0)
      .Infer(InferAlign)
      .Is(Trait::kSetsLod);
  Define("edit_distance")
      .Opaque("it loops over the steps of sequences")
      .In("Hyps Refs HypsLength? RefsLength?")
      .Out("SequenceNum Out")
      .Auxiliary("SequenceNum")
      .Attr("normalized", false)
      .Infer(InferEditDistance);
}

}  // namespace oarlock::tensor_ops
