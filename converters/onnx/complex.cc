// Runtimes have no complex numbers, so inside a graph each such value is two real ones.
#include "converters/onnx/writer.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/prim/prim.h"

namespace oarlock::to_onnx {
namespace {

struct Parts {
  Name real;
  Name imaginary;
};

Parts In(const Node& op, std::string_view slot) {
  const Value* value = op.op().Input(slot);
  const Name real = op.w.Of(value);
  if (!IsComplex(value->type().dtype()))
    return {real, op.w("Expand", {op.w.Number(0, value->type().dtype()), op.w("Shape", {real})})};
  const Name imaginary = op.w.scope.trial ? real : op.w.scope.imaginary.lookup(value);
  Require(!imaginary.empty(), value->name(), " is complex, which ONNX has only inside a graph");
  return {real, imaginary};
}

bool Set(const Node& op, const Parts& parts) {
  const Value* result = op.op().Output("Out");
  op.w.scope.names[result] = parts.real;
  op.w.scope.imaginary[result] = parts.imaginary;
  return true;
}

// For a primitive that treats the two parts alike.
bool Twice(const Node& op, bool (*write)(const Node&)) {
  Scope& scope = op.w.scope;
  if (!write(op)) return false;
  if (scope.trial) return true;
  std::map<const Value*, Parts> operands;
  for (const Use& use : op.op().operands()) {
    const Value* value = use.get();
    if (!IsComplex(value->type().dtype())) continue;
    Require(scope.imaginary.contains(value), value->name(),
            " is complex, which ONNX has only inside a graph");
    operands[value] = {scope.names[value], scope.imaginary[value]};
  }
  const Value* result = op.op().Output("Out");
  const Name real = scope.names[result];
  for (const auto& [value, parts] : operands) scope.names[value] = parts.imaginary;
  write(op);
  for (const auto& [value, parts] : operands) scope.names[value] = parts.real;
  scope.unexpanded.erase(result);
  return Set(op, {real, scope.names[result]});
}

Parts Product(Writer& w, const Parts& x, const Parts& y) {
  return {w("Sub", {w("Mul", {x.real, y.real}), w("Mul", {x.imaginary, y.imaginary})}),
          w("Add", {w("Mul", {x.real, y.imaginary}), w("Mul", {x.imaginary, y.real})})};
}

// With the parts exchanged, the forward transform is the inverse one, and does not divide.
bool Transformed(const Node& op) {
  Writer& w = op.w;
  w.RequireOpset(17);
  Parts x = In(op, "X");
  const bool inverse = op.Bool("inverse");
  if (inverse) std::swap(x.real, x.imaginary);
  const Name pairs = w.Unsqueeze(
      w("Concat", {w.Unsqueeze(x.real, {-1}), w.Unsqueeze(x.imaginary, {-1})}, {{"axis", -1}}),
      {0});
  const int64_t axis = op.Int("axis") + 1;
  const Name all = w.scope.opset < 20
                       ? w("DFT", {pairs}, {{"axis", axis}})
                       : w("DFT", {pairs, "", w.Number(static_cast<double>(axis), DType::kI64)});
  const auto part = [&](bool second) {
    return w("Gather", {w("Squeeze", {all, w.List({0})}), w.Number(second, DType::kI64)},
             {{"axis", -1}});
  };
  return Set(op, {part(inverse), part(!inverse)});
}

}  // namespace

bool WriteComplex(const Node& op, std::string_view name, bool (*write_real)(const Node&)) {
  Writer& w = op.w;
  const DType dtype = op.Output("Out").dtype();
  const auto among = [&](std::initializer_list<std::string_view> names) {
    return llvm::is_contained(names, name);
  };
  if (name == "dim") return write_real(op);
  if (among({"add", "sub", "neg", "select", "broadcast", "reshape", "transpose", "reverse", "slice",
             "pad", "concat", "gather", "stop_gradient"}) ||
      (among({"reduce", "scan", "scatter"}) && CombineOf(op) != Combine::kMul))
    return Twice(op, write_real);
  if (name == "fft") return Transformed(op);
  if (name == "complex") return Set(op, {op.In("X"), op.In("Y")});
  if (name == "mul") return Set(op, Product(w, In(op, "X"), In(op, "Y")));
  if (name == "constant") {
    const std::vector<double> reals = op.Floats("elements");
    const Dims dims = reals.size() == 1 ? Dims() : op.Ints("shape");
    const auto filled = [&](const Name& x) { return w("Expand", {x, w.List(op.Ints("shape"))}); };
    return Set(op, {filled(w.Constant(Tensor::FromDoubles(RealType(dtype), dims, reals))),
                    filled(w.Number(0, RealType(dtype)))});
  }
  Require(among({"real", "imag", "abs", "convert"}) && dtype != DType::kBool,
          "ONNX has nothing like it for complex numbers");
  const Parts x = In(op, "X");
  const DType from = RealType(op.Input("X").dtype());
  const auto as = [&](DType to, const Name& part) { return w.Cast(part, from, to); };
  if (name == "convert" && IsComplex(dtype))
    return Set(op, {as(RealType(dtype), x.real), as(RealType(dtype), x.imaginary)});
  if (name != "abs") return op.Set("Out", as(dtype, name == "imag" ? x.imaginary : x.real));
  // In f64, the squares of an f32 cannot overflow.
  const auto square = [&](const Name& part) {
    return w("Pow", {as(DType::kF64, part), w.Number(2, DType::kF64)});
  };
  return op.Set("Out", w.Cast(w("Sqrt", {w("Add", {square(x.real), square(x.imaginary)})}),
                              DType::kF64, dtype));
}

}  // namespace oarlock::to_onnx
