// The primitives that make a tensor from nothing but sizes.
#include <algorithm>
#include <cmath>

#include "ops/prim/define.h"

namespace oarlock {
namespace {

// Doubles print better, but do not hold every integer.
AttrValue IntegerElements(const std::vector<int64_t>& values) {
  const auto fits = [](int64_t value) { return value > -(1LL << 53) && value < 1LL << 53; };
  const bool exact = std::ranges::all_of(values, fits);
  return AttrValue(values).As(AttrKind::kLongs).As(exact ? AttrKind::kDoubles : AttrKind::kLongs);
}

Term Constant(Emitter& emitter, DType dtype, const Dims& dims, AttrValue elements) {
  OpSpec spec("prim.constant");
  spec.attrs.push_back({"elements", std::move(elements)});
  return emitter.Emit(spec.Attr("shape", dims).Attr("type", NameOf(dtype))).main();
}

Term Shaped(Emitter& emitter, OpSpec spec, const Shape& shape, DType dtype) {
  SetSizes(spec, "shape", "Sizes", shape);
  return emitter.Emit(spec.Attr("type", NameOf(dtype))).main();
}

Type InferConstant(ShapeContext& op) {
  const Dims dims = op.Ints("shape");
  Require(std::ranges::all_of(dims, IsKnown), "the shape ", ToString(dims), " is negative");
  const Type type(prim::TypeAttr(op), dims);
  const int64_t count = std::ssize(op.Floats("elements"));
  Require(count == 1 || count == Product(dims), "there are ", count, " elements for ", type);
  if (IsInteger(type.dtype()) && type.IsStatic() && type.size() <= kMaxKnownElements) {
    const Dims contents = Tensor::FromInts(type.dtype(), dims, op.Ints("elements")).ToInts();
    if (std::ranges::none_of(contents, IsSymbol)) op.SetContents(contents);
  }
  return type;
}

Type InferShaped(ShapeContext& op) {
  return {prim::TypeAttr(op), ListedDims(op, "shape", "Sizes")};
}

Schema& DefineShaped(std::string_view name, Type (*rule)(ShapeContext&)) {
  return prim::DefinePrimitive(name, "Sizes*", rule)
      .SetupData("Sizes")
      .RequiredAttr("shape", AttrKind::kLongs)
      .RequiredAttr("type", AttrKind::kString);
}

}  // namespace

Term Full(Emitter& emitter, const Arg& value, DType dtype, const Shape& shape) {
  if (value.typed() || value.term_) return BroadcastTo(Convert(value.term_, dtype), shape);
  const double real = value.real_;
  Require(value.kind_ == Arg::kInteger || !IsInteger(dtype) ||
              (real == std::trunc(real) && real >= -0x1p63 && real < 0x1p63),
          real, " is no ", dtype);
  const bool known = std::ranges::all_of(shape, &Size::known);
  const AttrValue elements = value.kind_ == Arg::kInteger
                                 ? IntegerElements({value.integer_})
                                 : AttrValue(std::vector{real}).As(AttrKind::kDoubles);
  return BroadcastTo(Constant(emitter, dtype, known ? DimsOf(shape) : Dims(), elements), shape);
}

Term FullLike(Term x, const Arg& value) { return Full(x.emitter(), value, x.dtype(), ShapeOf(x)); }

Term Literal(Emitter& emitter, const Tensor& tensor) {
  Require(ElementsOf(tensor.dtype()) & kOrdered, "a constant cannot list elements of type ",
          tensor.dtype());
  return Constant(emitter, tensor.dtype(), tensor.dims(),
                  IsFloat(tensor.dtype()) ? AttrValue(tensor.ToDoubles()).As(AttrKind::kDoubles)
                                          : IntegerElements(tensor.ToInts()));
}

Term Iota(Emitter& emitter, const Shape& shape, int axis, DType dtype) {
  return Shaped(emitter, OpSpec("prim.iota").Attr("axis", axis), shape, dtype);
}

Term IotaLike(Term x, int64_t axis) { return Iota(x.emitter(), ShapeOf(x), x.Axis(axis)); }

Term Random(Emitter& emitter, const Shape& shape, DType dtype, int64_t seed) {
  return Shaped(emitter, OpSpec("prim.random").Attr("seed", seed), shape, dtype);
}

Term NumberFrom(const OpTerms& op, DType dtype, std::string_view attr, std::string_view tensor) {
  if (op.Has(tensor) || op.Has(attr))
    return Convert(Reshape(op.In(op.Has(tensor) ? tensor : attr), {}), dtype);
  if (!IsInteger(dtype)) return Full(op, op.Float(attr), dtype);
  return Full(op, op.Int(attr), dtype);
}

DType DTypeNamed(const OpView& op, std::string_view attr, DType fallback) {
  const int64_t number = op.Int(attr);
  const DType dtype = number == -1 ? fallback : static_cast<DType>(number);
  Require(SizeOf(dtype) != 0, attr, " is ", number, ", which is no element type");
  return dtype;
}

OARLOCK_SCHEMAS {
  prim::DefinePrimitive("constant", "", InferConstant)
      .RequiredAttr("elements", AttrKind::kDoubles)
      .RequiredAttr("shape", AttrKind::kLongs)
      .RequiredAttr("type", AttrKind::kString);
  DefineShaped("iota", [](ShapeContext& op) {
    const Type type = InferShaped(op);
    prim::AxisAttr(op, type.rank());
    return type;
  }).Attr("axis", 0);
  DefineShaped("random",
               [](ShapeContext& op) {
                 const Type type = InferShaped(op);
                 Require(IsFloat(type.dtype()), "it draws floats, not ", type.dtype());
                 return type;
               })
      .Attr("seed", int64_t{0})
      .HasEffect(Effect::kRandom);
  prim::DefinePrimitive("dim", "X",
                        [](ShapeContext& op) {
                          const Dim dim =
                              op.Input("X").dim(prim::AxisAttr(op, op.Input("X").rank()));
                          op.SetContents({dim == kDynamic ? SymbolDim(0) : dim});
                          return Type(DType::kI64, {});
                        })
      .Attr("axis", 0)
      .ShapeOnly("X");
}

}  // namespace oarlock
