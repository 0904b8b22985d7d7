// Ops that make a tensor from attributes, sizes or the type of another.
#include "ops/paddle/creation.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "ops/paddle/tensor_bodies.h"
#include "ops/prim/size_arithmetic.h"

namespace oarlock::tensor_ops {
namespace {

constexpr std::pair<std::string_view, AttrKind> kValueLists[] = {
    {"values", AttrKind::kScalars},      {"fp32_values", AttrKind::kFloats},
    {"fp64_values", AttrKind::kDoubles}, {"fp16_values", AttrKind::kFloats},
    {"int32_values", AttrKind::kInts},   {"int64_values", AttrKind::kLongs},
    {"int8_values", AttrKind::kInts},    {"bool_values", AttrKind::kInts}};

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

absl::Status InferShape(ShapeContext& op) {
  Dims contents = op.Input("Input").dims();
  for (Dim& dim : contents) dim = OfDim(dim).element();
  op.Set("Out", Type(DType::kI32, {std::ssize(contents)}));
  op.SetContents(contents);
  return absl::OkStatus();
}

absl::StatusOr<Type> OneHot(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "X"));
  const std::optional<int64_t> depth = op.IntFrom("depth", "depth_tensor");
  OARLOCK_REQUIRE(!depth || *depth >= 0, "depth is ", *depth);
  Dims dims = x.dims();
  if (op.type() == "one_hot") {
    OARLOCK_REQUIRE(!dims.empty() && Equate(dims.back(), 1), "X is ", x,
                    ", but its last dimension must be 1");
    dims.pop_back();
  }
  dims.push_back(depth.value_or(kDynamic));
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeAttr(op));
  return Type(dtype, dims);
}

// As Literal, but also of complex numbers.
Term Holding(Emitter& emitter, const Tensor& tensor) {
  if (ElementsOf(tensor.dtype()) != kComplexes) return Literal(emitter, tensor);
  const Tensor parts(DType::kF64, Dims{tensor.size(), 2}, tensor.Cast(DType::kC128).shared_data());
  const Term pairs = Literal(emitter, parts);
  return Reshape(Convert(Scalar2("complex", Pick(pairs, 1, 0), Pick(pairs, 1, 1)), tensor.dtype()),
                 AsShape(tensor.dims()));
}

Term Filled(const OpTerms& op, DType dtype, const Shape& shape) {
  if (op.Has("ValueTensor") || op.Has("value"))
    return BroadcastTo(NumberFrom(op, dtype, "value", "ValueTensor"), shape);
  const Tensor value = OrRaise(FillValue(op, dtype));
  if (ElementsOf(dtype) == kComplexes) return BroadcastTo(Holding(op, value.Reshaped({})), shape);
  return Full(op, IsFloat(dtype) ? Arg(value.ToDoubles()[0]) : Arg(value.ToInts()[0]), dtype,
              shape);
}

Shape ListedShape(const OpTerms& op) {
  return SizesFrom(op, "shape", "ShapeTensor", "ShapeTensorList");
}

void FillConstant(BodyContext& op) {
  op.Set("Out", Filled(op, DTypeNamed(op, "dtype"), ListedShape(op)));
}

// It promises nothing, but zeros keep a run repeatable.
void Empty(BodyContext& op) {
  op.Set("Out", Full(op, 0, DTypeNamed(op, "dtype"), ListedShape(op)));
}

Term FillLikeBatch(const OpTerms& op, Term x) {
  Shape shape = AsShape(op.Ints("shape"));
  shape[*NormalizeAxis(op.Int("output_dim_idx"), shape.size())] =
      Length(x, op.Int("input_dim_idx"));
  return Filled(op, DTypeNamed(op, "dtype"), shape);
}

Term FillLike(const OpTerms& op, Term x) {
  return Filled(op, OrRaise(FilledLike(op, x.type())).dtype(), ShapeOf(x));
}

Term LengthsOf(const OpTerms& op, Term x) {
  Terms lengths;
  for (const Size& length : ShapeOf(x)) lengths.push_back(Full(op, length, DType::kI32));
  return lengths.empty() ? Full(op, 0, DType::kI32, {0}) : Stack(lengths, 0);
}

Term EncodeOneHot(const OpTerms& op, Term x) {
  const Term labels = op.type() == "one_hot" ? x : Unsqueeze(x, -1);
  const Shape shape =
      Joined({ShapeOf(labels, 0, labels.rank() - 1), {SizeFrom(op, "depth", "depth_tensor")}});
  const DType dtype = DTypeNamed(op, "dtype");
  // Only a scatter refuses a label that is out of range.
  if (!op.Bool("allow_out_of_range"))
    return PutAlong(Full(op, 0, dtype, shape), labels, 1, -1, Combine::kSet);
  return Convert(Iota(op, shape, labels.rank() - 1, x.dtype()) == labels, dtype);
}

Term ShardIndex(const OpTerms& op, Term x) {
  const int64_t shards = op.Int("nshards");
  const int64_t shard = op.Int("shard_id");
  Require(op.Int("index_num") > 0 && shard >= 0 && shard < shards,
          "index_num must be positive, and shard_id below nshards");
  const int64_t size = (op.Int("index_num") - 1) / shards + 1;
  return Select((x >= 0) & (x / size == shard), x % size, op.Int("ignore_value"));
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
  std::vector<Scalar> found;
  for (const auto& [name, kind] : kValueLists) {
    const AttrValue* list = op.Find(name);
    if (!list || (!found.empty() && name != own)) continue;
    std::vector<Scalar> scalars = list->As(AttrKind::kScalars).scalars;
    if (!scalars.empty()) found = std::move(scalars);
    if (!found.empty() && name == "values") break;
  }
  return FromScalars(found, dtype);
}

Term ListedTerm(const OpTerms& op, DType dtype) {
  const Tensor values = OrRaise(ListedValues(op, dtype));
  const Dims dims = op.Ints("shape");
  Require(values.size() == Product(dims), "there are ", values.size(), " values for shape ",
          ToString(dims));
  return values.size() == 0 ? Full(op, 0, dtype, AsShape(dims))
                            : Holding(op, values.Reshaped(dims));
}

Schema& WithListedValues(Schema& schema) {
  for (const auto& [name, kind] : kValueLists) {
    if (!schema.FindDeclared(name)) schema.OptionalAttr(name, kind);
  }
  return schema;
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
      .Infer(InferFillConstant)
      .Body(FillConstant);
  Define("empty")
      .In("ShapeTensor? ShapeTensorList*")
      .Out("Out")
      .Attr("shape", kLongs)
      .Attr("dtype", 5)
      .SetupData("ShapeTensor ShapeTensorList")
      .Infer(InferEmpty)
      .Body(Empty);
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
      .Infer(Forward(BatchSizeLike, "Input"))
      .Body(Applying(FillLikeBatch, "Input"));
  Define("fill_zeros_like")
      .In("X")
      .Out("Out")
      .ShapeOnly("X")
      .Infer(Forward(FilledLike))
      .Body(Applying([](const OpTerms&, Term x) { return FullLike(x, 0); }));
  DefineLike("fill_zeros_like2", "fill_zeros_like").Attr("dtype", 5);
  DefineLike("fill_any", "fill_zeros_like")
      .Attr("value", 0.0)
      .OptionalAttr("str_value", kString)
      .Body(Applying(FillLike));
  DefineLike("fill_any_like", "fill_any").Attr("dtype", -1);
  WithListedValues(Define("assign_value")
                       .Out("Out")
                       .RequiredAttr("shape", kInts)
                       .RequiredAttr("dtype", kInt)
                       .Attr("bool_values", kInts)
                       .Attr("fp32_values", kFloats)
                       .Attr("fp64_values", kDoubles)
                       .Attr("int32_values", kInts)
                       .Attr("int64_values", kLongs))
      .Infer(InferAssignValue)
      .Body([](BodyContext& op) { op.Set("Out", ListedTerm(op, DTypeNamed(op, "dtype"))); });
  Define("full_int_array")
      .Out("out")
      .RequiredAttr("value", kLongs)
      .Attr("dtype", 5)
      .Body([](BodyContext& op) {
        const Dims values = op.Ints("value");
        op.Set("out", Literal(op, Tensor::FromInts(DTypeNamed(op, "dtype"),
                                                   Dims{std::ssize(values)}, values)));
      });

  Define("shape")
      .In("Input")
      .Out("Out")
      .ShapeOnly("Input")
      .Infer(InferShape)
      .Body(Applying(LengthsOf, "Input"));
  Define("size").In("Input").Out("Out").ShapeOnly("Input").Body([](BodyContext& op) {
    op.Set("Out", Full(op, Count(ShapeOf(op.In("Input"))), DType::kI64));
  });
  Define("is_empty").In("X").Out("Out").ShapeOnly("X").Body([](BodyContext& op) {
    op.Set("Out", Full(op, Count(ShapeOf(op.In("X"))), DType::kI64) == 0);
  });

  Define("one_hot_v2")
      .In("X depth_tensor?")
      .Out("Out")
      .Attr("depth", -1)
      .Attr("dtype", 5)
      .Attr("allow_out_of_range", false)
      .SetupData("depth_tensor")
      .Infer(Forward(OneHot))
      .Body(Applying(EncodeOneHot));
  DefineLike("one_hot", "one_hot_v2");
  Define("shard_index")
      .In("X")
      .Out("Out")
      .Takes("X", kIntegers)
      .RequiredAttr("index_num", kInt)
      .RequiredAttr("nshards", kInt)
      .RequiredAttr("shard_id", kInt)
      .Attr("ignore_value", -1)
      .Body(Applying(ShardIndex));
}

}  // namespace oarlock::tensor_ops
