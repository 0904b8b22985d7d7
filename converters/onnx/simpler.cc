#include "converters/onnx/simpler.h"

#include <map>
#include <numbers>

#include "llvm/ADT/STLExtras.h"
#include "ops/prim/simpler.h"

namespace oarlock::to_onnx {
namespace {

using Context = const OpTerms&;

Term Combined(Combine combine, Term x, Term y) { return Scalar2(NameOf(combine), x, y); }

// What changes nothing when it is combined with an element of x.
Term Neutral(Combine combine, Term x) {
  if (combine <= Combine::kMul) return Full(x.emitter(), combine == Combine::kMul, x.dtype());
  if (IsFloat(x.dtype()))
    return Full(x.emitter(), combine == Combine::kMax ? -kInf : kInf, x.dtype());
  return Reduce(Flatten(x), combine == Combine::kMax ? Combine::kMin : Combine::kMax, {0});
}

// These two divide the rounding of the plain formula out again.
Term Log1pOf(Context, Term x) {
  const Term u = x + 1;
  return Select((u == 1) | (x == kInf), x, Log(u) * (x / (u - 1)));
}

Term Expm1Of(Context, Term x) {
  const Term u = Exp(x);
  return Select(u == 1, x, Select(Abs(x) < 1, (u - 1) * (x / Log(u)), u - 1));
}

Term Atan2(Context op, Term y) {
  const Term x = op.In("Y");
  const auto is_minus = [](Term z) { return (z < 0) | (1 / z < 0); };  // Also for -0.
  const Term slope = Select(Abs(x) == Abs(y), Select(x == 0, FullLike(x, 0), 1), Abs(y / x));
  const Term acute = Scalar1("atan", slope);
  const Term angle = Select(is_minus(x), std::numbers::pi - acute, acute);
  return Select(is_minus(y), -angle, angle);
}

// A negative number is the complement of one that is not.
Term Bitwise(Context op, Term x) {
  const std::string_view name = op.type().substr(op.type().find('.') + 1);
  Dims numbers(8 * SizeOf(x.dtype()) - (x.dtype() != DType::kU8));
  for (size_t bit = 0; bit < numbers.size(); ++bit) numbers[bit] = int64_t{1} << bit;
  const Term powers = Literal(op, Tensor::FromInts(x.dtype(), Dims{std::ssize(numbers)}, numbers));
  const auto complement_if = [](Term test, Term z) { return Select(test, -z - 1, z); };
  const auto bits = [&](Term z) {
    const Term column = Unsqueeze(z, z.rank());
    return (complement_if(column < 0, column) / powers % 2 != 0) ^ (column < 0);
  };
  const Term minus = Scalar2(name, x < 0, op.In("Y") < 0);
  const Term set = Scalar2(name, bits(x), bits(op.In("Y"))) ^ Unsqueeze(minus, x.rank());
  return complement_if(minus, Sum(Select(set, powers, 0), {-1}));
}

// By squaring, since runtimes go through floats. A negative power is cut to an integer.
Term IntegerPower(Context op, Term x) {
  const Term y = op.In("Y");
  Term result = FullLike(x, 1);
  Term square = x;
  Term rest = y;
  for (size_t bit = 0; bit < 8 * SizeOf(x.dtype()); ++bit) {
    result = Select(rest % 2 != 0, result * square, result);
    square = square * square;
    rest = rest / 2;
  }
  return Select((y < 0) & (Abs(x) != 1), 0, result);
}

Term Gathered(Context op, Term x) {
  const auto [matrix, rows, shape] = PickedRows(op, x);
  return Reshape(Gather(matrix, {rows}), shape);
}

Term Scattered(Context op, Term x) {
  const Combine combine = CombineOf(op);
  const auto [matrix, rows, shape] = PickedRows(op, x);
  const Term updates = Reshape(op.In("Updates"), {Length(rows, 0), Length(matrix, 1)});
  if (x.rank() != 2 || op.InputCount("Indices") != 1 || op.Input("Indices").rank() != 1 ||
      op.Int("axis") != 0)
    return Reshape(Scatter(matrix, {rows}, updates, combine), ShapeOf(x));
  // The opset lacks it, so each row looks at every update.
  const Term hits = Unsqueeze(Unsqueeze(Iota(op, {Length(x, 0)}), 1) == rows, 2);
  const Term own = Unsqueeze(x, 1);
  const Term idle = combine <= Combine::kMul ? Neutral(combine, x) : own;
  return Reduce(Concat({own, Select(hits, updates, idle)}, 1), combine, {1});
}

Term Scanned(Context op, Term x) {
  const Combine combine = CombineOf(op);
  const int axis = static_cast<int>(op.Int("axis"));
  const Size length = Length(x, axis);
  const Term idle = Neutral(combine, x);
  if (!length.known()) {
    Require(combine != Combine::kMul || !IsInteger(x.dtype()),
            "ONNX Runtime has no exact product of an open number of integers");
    const Term all = Unsqueeze(MoveAxis(x, axis, -1), x.rank() - 1);
    const Term counts = Iota(op, {length, length}, 1) <= Iota(op, {length, length}, 0);
    return MoveAxis(Reduce(Select(counts, all, idle), combine, {-1}), -1, axis);
  }
  for (int64_t reach = 1; reach < length.number(); reach *= 2)
    x = Combined(combine, PadAxis(SliceAxis(x, axis, 0, length - reach), axis, reach, 0, idle), x);
  return x;
}

Term Reduced(Context op, Term x) {
  const Combine combine = CombineOf(op);
  const Dims axes = op.Ints("axes");
  for (const int64_t axis : llvm::reverse(axes))
    x = Pick(Scan(PadAxis(x, axis, 1, 0, Neutral(combine, x)), combine, axis), axis,
             Length(x, axis));
  return x;
}

// As a product with the windows, for the types that runtimes do not convolve.
Term Convolved(Context op, Term x) {
  const Term filter = op.In("Filter");
  const int64_t groups = op.Int("groups");
  const int spatial = x.rank() - 2;
  Dims order = {0, 1};
  for (int i = 0; i < spatial; ++i) {
    x = Windows(x, 2 + 2 * i, Length(filter, 2 + i), op.Ints("strides")[i],
                op.Ints("dilations")[i]);
    order.insert(order.begin() + 2 + i, 3 + 2 * i);
    order.push_back(2 + 2 * i);
  }
  x = Transpose(x, order);
  const Shape pixels = ShapeOf(x, 2 + spatial, x.rank());
  const Size depth = Count(ShapeOf(filter, 1, filter.rank()));
  const Term y = Dot(Reshape(filter, {groups, Length(filter, 0) / groups, depth}),
                     Reshape(x, {Length(x, 0), groups, depth, Count(pixels)}));
  return Reshape(y, Joined({{Length(x, 0), Length(filter, 0)}, pixels}));
}

}  // namespace

void Simplify(Conversion& primitive) {
  static const auto& rules = *new std::map<std::string_view, Term (*)(Context, Term)>{
      {"prim.and", Bitwise},
      {"prim.or", Bitwise},
      {"prim.xor", Bitwise},
      {"prim.not", [](Context, Term x) { return -x - 1; }},
      {"prim.rem", [](Context op, Term x) { return x - x / op.In("Y") * op.In("Y"); }},
      {"prim.pow", IntegerPower},
      {"prim.trunc", [](Context, Term x) { return Select(x < 0, Scalar1("ceil", x), Floor(x)); }},
      {"prim.log1p", Log1pOf},
      {"prim.expm1", Expm1Of},
      {"prim.atan2", Atan2},
      {"prim.tan", [](Context, Term x) { return Scalar1("sin", x) / Scalar1("cos", x); }},
      {"prim.sinh", [](Context, Term x) { return (Expm1(x) - Expm1(-x)) / 2; }},
      {"prim.cosh", [](Context, Term x) { return (Exp(x) + Exp(-x)) / 2; }},
      {"prim.atanh", [](Context, Term x) { return (Log1p(x) - Log1p(-x)) / 2; }},
      {"prim.gather", Gathered},
      {"prim.scatter", Scattered},
      {"prim.reduce", Reduced},
      {"prim.scan", Scanned},
      {"prim.pad", PadByConcat},
      {"prim.window", WindowByReduce},
      {"prim.conv", Convolved}};
  const DType dtype = primitive.op().results()[0].type().dtype();
  const auto rule = rules.find(primitive.op().type().str());
  Require(rule != rules.end(), "ONNX Runtime has nothing like it for ", dtype);
  primitive.ReplaceByBody([&](BodyContext& op) {
    const bool half = IsFloat(dtype) && op.op().operands().size() == 1 && SizeOf(dtype) < 4;
    op.Set("Out",
           Convert(rule->second(op, half ? Convert(op.In("X"), DType::kF32) : op.In("X")), dtype));
  });
}

}  // namespace oarlock::to_onnx
