// Ops that make a tensor from attributes, sizes or the type of another.
#include "ops/paddle/creation.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

absl::StatusOr<Tensor> FromScalars(const std::vector<Scalar>& scalars, DType dtype) {
  Tensor tensor(dtype, Dims{std::ssize(scalars)});
  std::byte* element = tensor.mutable_data();
  for (const Scalar& scalar : scalars) {
    const double parts[] = {scalar.real, scalar.imaginary};
    const DType from = scalar.kind == Scalar::kComplex ? DType::kC128 : DType::kF64;
    const bool converted = scalar.kind <= Scalar::kLong
                               ? ConvertElements(DType::kI64, &scalar.integer, dtype, element, 1)
                               : ConvertElements(from, parts, dtype, element, 1);
    if (!converted) return Unsupported("values of type ", dtype, " are not supported");
    element += SizeOf(dtype);
  }
  return tensor;
}

absl::StatusOr<Type> TypeFromShape(const OpView& op) {
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op));
  const std::optional<Dims> shape = op.IntsFrom("shape", "ShapeTensor", "ShapeTensorList");
  if (!shape) return UnknownRank(dtype);
  OARLOCK_ASSIGN_OR_RETURN(const Dims dims, AsDims(*shape));
  return Type(dtype, dims);
}

bool MayBeShape(Type type) {
  return IsIndex(type.dtype()) && type.IsStatic() && type.size() <= kMaxRank;
}

absl::Status InferEmpty(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, TypeFromShape(op));
  op.Set("Out", out);
  return absl::OkStatus();
}

absl::Status InferFillConstant(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, TypeFromShape(op));
  op.Set("Out", out);
  if (op.Has("ValueTensor")) {
    OARLOCK_RETURN_IF_ERROR(RequireSize(op, "ValueTensor", op.Input("ValueTensor").dtype(), 1));
    const std::optional<Dims> value = ShapeContents(op, "ValueTensor");
    if (value && MayBeShape(out)) op.SetContents(Dims(out.size(), value->front()));
  } else if (MayBeShape(out) && !op.Has("value")) {
    OARLOCK_ASSIGN_OR_RETURN(const Tensor value, FillValue(op, out.dtype()));
    const int64_t number = value.ToInts()[0];
    if (!IsSymbol(number)) op.SetContents(Dims(out.size(), number));
  }
  return absl::OkStatus();
}

absl::StatusOr<Type> BatchSizeLike(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op));
  Dims shape = op.Ints("shape");
  OARLOCK_ASSIGN_OR_RETURN(const int from, NormalizeAxis(op.Int("input_dim_idx"), x.rank()));
  OARLOCK_ASSIGN_OR_RETURN(const int to, NormalizeAxis(op.Int("output_dim_idx"), shape.size()));
  shape[to] = 0;
  OARLOCK_ASSIGN_OR_RETURN(Dims dims, AsDims(shape));
  dims[to] = x.dim(from);
  return Type(dtype, dims);
}

absl::StatusOr<Type> FilledLike(const OpView& op, Type x) {
  if (op.type() != "fill_any_like" || op.Int("dtype") < 0) return x;
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op));
  return x.WithDType(dtype);
}

absl::Status InferAssignValue(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, TypeFromShape(op));
  op.Set("Out", out);
  if (!MayBeShape(out)) return absl::OkStatus();
  OARLOCK_ASSIGN_OR_RETURN(const Tensor values, ListedValues(op, out.dtype()));
  const Dims contents = values.ToInts();
  if (values.size() == out.size() && std::ranges::none_of(contents, IsSymbol)) {
    op.SetContents(contents);
  }
  return absl::OkStatus();
}

absl::StatusOr<Dim> IntegerRangeLength(int64_t start, int64_t end, int64_t step) {
  if (start == 0 && step == 1 && IsSymbol(end)) return AsDim(end);
  if (IsSymbol(start) || IsSymbol(end) || IsSymbol(step)) return kDynamic;
  int64_t span = 0;
  OARLOCK_REQUIRE(!__builtin_sub_overflow(end, start, &span) && !IsSymbol(span),
                  "the range is too long");
  OARLOCK_REQUIRE(step != 0 && (span == 0 || (span > 0) == (step > 0)), "step ", step,
                  " does not lead from ", start, " to ", end);
  return span / step + (span % step != 0);
}

absl::StatusOr<Dim> RangeLength(const OpView& op, DType dtype) {
  if (IsInteger(dtype)) {
    const auto number = [&](std::string_view slot) {
      const Dims contents = op.Contents(slot).value_or(Dims());
      return contents.empty() ? SymbolDim(0) : contents[0];
    };
    return IntegerRangeLength(number("Start"), number("End"), number("Step"));
  }
  const std::optional<double> start = op.FloatFrom("", "Start");
  const std::optional<double> end = op.FloatFrom("", "End");
  const std::optional<double> step = op.FloatFrom("", "Step");
  if (!start || !end || !step) return kDynamic;
  // The rounding of the quotient decides whether there is a last element.
  const double steps = dtype == DType::kF64
                           ? (*end - *start) / *step
                           : static_cast<float>(*end - *start) / static_cast<float>(*step);
  OARLOCK_REQUIRE(steps >= 0 && steps < kMaxTensorBytes, "step ", *step, " does not lead from ",
                  *start, " to ", *end);
  return static_cast<Dim>(std::ceil(steps));
}

absl::Status InferRange(ShapeContext& op) {
  const DType dtype = op.Input("Start").dtype();
  for (std::string_view slot : {"Start", "End", "Step"}) {
    OARLOCK_RETURN_IF_ERROR(RequireSize(op, slot, op.Input(slot).dtype(), 1));
  }
  OARLOCK_ASSIGN_OR_RETURN(const Dim length, RangeLength(op, dtype));
  op.Set("Out", Type(dtype, {length}));
  return absl::OkStatus();
}

absl::Status InferLinspace(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op));
  for (std::string_view slot : {"Start", "Stop", "Num"}) {
    OARLOCK_RETURN_IF_ERROR(RequireSize(op, slot, op.Input(slot).dtype(), 1));
  }
  const std::optional<int64_t> count = op.IntFrom("", "Num");
  OARLOCK_REQUIRE(!count || *count > 0, "Num is ", *count, ", but must be positive");
  op.Set("Out", Type(dtype, {count.value_or(kDynamic)}));
  return absl::OkStatus();
}

absl::Status InferEye(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op));
  const int64_t rows = op.IntFrom("num_rows").value_or(SymbolDim(0));
  const int64_t columns = op.IntFrom("num_columns").value_or(SymbolDim(0));
  OARLOCK_ASSIGN_OR_RETURN(const Dims dims, AsDims({rows, columns == -1 ? rows : columns}));
  op.Set("Out", Type(dtype, dims));
  return absl::OkStatus();
}

int64_t AsElement(Dim dim) { return IsKnown(dim) || IsSymbol(dim) ? dim : SymbolDim(0); }

absl::Status InferShape(ShapeContext& op) {
  Dims contents = op.Input("Input").dims();
  for (Dim& dim : contents) dim = AsElement(dim);
  op.Set("Out", Type(DType::kI32, {std::ssize(contents)}));
  op.SetContents(contents);
  return absl::OkStatus();
}

absl::Status InferSize(ShapeContext& op) {
  op.Set("Out", Type(DType::kI64, {}));
  op.SetContents({AsElement(Product(op.Input("Input").dims()))});
  return absl::OkStatus();
}

absl::StatusOr<Type> IsEmpty(const OpView&, Type) { return Type(DType::kBool, {}); }

absl::StatusOr<Type> OneHot(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "X"));
  const std::optional<int64_t> depth = op.IntFrom("depth", "depth_tensor");
  OARLOCK_REQUIRE(!depth || *depth >= 0, "depth is ", *depth);
  Dims dims = x.dims();
  if (op.type() == "one_hot") {
    OARLOCK_REQUIRE(!dims.empty() && MayEqual(dims.back(), 1), "X is ", x,
                    ", but its last dimension must be 1");
    dims.pop_back();
  }
  dims.push_back(depth.value_or(kDynamic));
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op));
  return Type(dtype, dims);
}

absl::StatusOr<Type> Triangle(const OpView&, Type x) {
  OARLOCK_REQUIRE(x.rank() >= 2, "the operand is ", x, ", but must have rank 2 or more");
  return x;
}

absl::StatusOr<Type> Diagonal(const OpView& op, Type x) {
  const int64_t offset = static_cast<int32_t>(op.Int("offset"));
  if (x.rank() <= 1) {
    const Dim side = AddDims(Product(x.dims()), std::abs(offset));
    return x.WithDims({side, side});
  }
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "X", 2));
  if (!IsKnown(x.dim(0)) || !IsKnown(x.dim(1))) return x.WithDims({kDynamic});
  const Dim length =
      std::min(x.dim(0) - std::max<int64_t>(-offset, 0), x.dim(1) - std::max<int64_t>(offset, 0));
  return x.WithDims({std::max<Dim>(length, 0)});
}

}  // namespace

absl::StatusOr<Tensor> FillValue(const OpView& op, DType dtype) {
  Scalar scalar{Scalar::kDouble};
  if (const std::string_view text = op.String("str_value"); !text.empty()) {
    if (IsInteger(dtype) && absl::SimpleAtoi(text, &scalar.integer)) {
      scalar.kind = Scalar::kLong;
    } else {
      OARLOCK_REQUIRE(absl::SimpleAtod(text, &scalar.real), "str_value '", text, "' is no number");
    }
  } else if (op.Has("value")) {
    scalar.real = op.FloatFrom("value").value_or(0);
  } else if (const AttrValue* value = op.Find("value")) {
    const std::vector<Scalar> scalars = value->As(AttrKind::kScalars).scalars;
    if (!scalars.empty()) scalar = scalars[0];
  }
  return FromScalars({scalar}, dtype);
}

absl::StatusOr<Tensor> ListedValues(const OpView& op, DType dtype) {
  // Several lists may be filled; that of the element type counts.
  const std::string own =
      absl::StrReplaceAll(NameOf(dtype), {{"f", "fp"}, {"i", "int"}}) + "_values";
  for (const char* name : {"values", own.c_str(), "fp32_values", "fp64_values", "fp16_values",
                           "int32_values", "int64_values", "int8_values", "bool_values"}) {
    const AttrValue* list = op.Find(name);
    if (!list) continue;
    const std::vector<Scalar> scalars = list->As(AttrKind::kScalars).scalars;
    if (!scalars.empty()) return FromScalars(scalars, dtype);
  }
  return FromScalars({}, dtype);
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  Define("fill_constant")
      .In("ValueTensor? ShapeTensor? ShapeTensorList*")
      .Out("Out")
      .Attr("dtype", 5)
      .Attr("shape", kLongs)
      .Attr("value", 0.0)
      .Attr("str_value", "")
      .Attr("force_cpu", false)
      .Attr("place_type", -1)
      .SetupData("ShapeTensor ShapeTensorList")
      .Infer(InferFillConstant);
  Define("empty")
      .In("ShapeTensor? ShapeTensorList*")
      .Out("Out")
      .Attr("shape", kLongs)
      .Attr("dtype", 5)
      .SetupData("ShapeTensor ShapeTensorList")
      .Infer(InferEmpty);
  Define("fill_constant_batch_size_like")
      .In("Input")
      .Out("Out")
      .RequiredAttr("shape", kInts)
      .Attr("input_dim_idx", 0)
      .Attr("output_dim_idx", 0)
      .Attr("dtype", 5)
      .Attr("value", 0.0)
      .Attr("str_value", "")
      .Attr("force_cpu", false)
      .ShapeOnly("Input")
      .Infer(Forward(BatchSizeLike, "Input"));
  Define("fill_zeros_like").In("X").Out("Out").ShapeOnly("X").Infer(Forward(FilledLike));
  DefineLike("fill_zeros_like2", "fill_zeros_like").Attr("dtype", 5);
  DefineLike("fill_any_like", "fill_zeros_like").Attr("value", 0.0).Attr("dtype", -1);
  DefineLike("fill_any", "fill_zeros_like").Attr("value", 0.0);
  Define("assign_value")
      .Out("Out")
      .RequiredAttr("shape", kInts)
      .RequiredAttr("dtype", kInt)
      .Attr("bool_values", kInts)
      .Attr("fp32_values", kFloats)
      .Attr("fp64_values", kDoubles)
      .Attr("int32_values", kInts)
      .Attr("int64_values", kLongs)
      .Infer(InferAssignValue);

  Define("range").In("Start End Step").Out("Out").SetupData("Start End Step").Infer(InferRange);
  Define("linspace")
      .In("Start Stop Num")
      .Out("Out")
      .RequiredAttr("dtype", kInt)
      .SetupData("Num")
      .Infer(InferLinspace);
  Define("eye")
      .Out("Out")
      .RequiredAttr("num_rows", kLong)
      .Attr("num_columns", int64_t{-1})
      .Attr("dtype", 5)
      .Infer(InferEye);

  Define("shape").In("Input").Out("Out").ShapeOnly("Input").Infer(InferShape);
  Define("size").In("Input").Out("Out").ShapeOnly("Input").Infer(InferSize);
  Define("is_empty").In("X").Out("Out").ShapeOnly("X").Infer(Forward(IsEmpty));

  Define("one_hot_v2")
      .In("X depth_tensor?")
      .Out("Out")
      .Attr("depth", -1)
      .Attr("dtype", 5)
      .Attr("allow_out_of_range", false)
      .SetupData("depth_tensor")
      .Infer(Forward(OneHot));
  DefineLike("one_hot", "one_hot_v2");
  Define("tril_triu")
      .In("X")
      .Out("Out")
      .Attr("diagonal", 0)
      .Attr("lower", false)
      .Infer(Forward(Triangle))
      .InPlace("X", "Out")
      .Differentiable();
  DefineWithAttrsOf("tril_triu_grad", "tril_triu")
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Infer(Forward(Triangle, "Out@GRAD", "X@GRAD"))
      .InPlace("Out@GRAD", "X@GRAD");
  Define("diag_v2")
      .In("X")
      .Out("Out")
      .Attr("offset", 0)
      .Attr("padding_value", 0.0)
      .Infer(Forward(Diagonal))
      .Differentiable();
}

}  // namespace oarlock::tensor_ops
