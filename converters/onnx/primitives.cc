// The primitives that are a few nodes. simpler.cc turns the others into these.
#include <algorithm>
#include <climits>

#include "absl/strings/ascii.h"
#include "converters/onnx/writer.h"
#include "ir/dims.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/prim/prim.h"

namespace oarlock::to_onnx {
namespace {

using enum DType;

DType TypeOf(const Node& op) { return op.Output("Out").dtype(); }

// A list of sizes, as ListedSizes reads it.
Name Listed(const Node& op, std::string_view attr, std::string_view slot) {
  const Dims numbers = op.Ints(attr);
  if (!llvm::is_contained(numbers, -1)) return op.w.List(numbers);
  Names parts;
  int next = 0;
  for (const int64_t number : numbers)
    parts.push_back(number == -1 ? op.w.Unsqueeze(op.In(slot, next++), {0}) : op.w.List({number}));
  return op.w("Concat", parts, {{"axis", 0}});
}

// The operands of an elementwise primitive. ONNX broadcasts them itself, if one has the full shape.
Names Operands(const Node& op, bool wide) {
  const auto& small = op.w.scope.unexpanded;
  bool has_full = std::ranges::any_of(op.op().operands(),
                                      [&](const Use& use) { return !small.contains(use.get()); });
  Names names;
  for (const SlotSchema& slot : op.op().schema()->inputs) {
    const Value* value = op.op().Input(slot.name.str());
    const Name name = std::exchange(has_full, true) && small.contains(value) ? small.lookup(value)
                                                                             : op.w.Of(value);
    const DType dtype = value->type().dtype();
    names.push_back(op.w.Cast(name, dtype, wide && slot.name != "Test" ? Widened(dtype) : dtype));
  }
  return names;
}

bool Elementwise(const Node& op, std::string name) {
  const auto among = [&](std::initializer_list<std::string_view> names) {
    return llvm::is_contained(names, name);
  };
  const DType dtype = TypeOf(op);
  if (dtype == kBool && among({"add", "max"})) name = "or";
  if (dtype == kBool && among({"mul", "min"})) name = "and";
  std::string type = name;
  type[0] = absl::ascii_toupper(type[0]);
  if (among({"and", "or", "xor", "not"})) {
    if (dtype == kBool) return op.Set("Out", op.w(type, Operands(op, false)));
    return op.w.scope.opset >= 18 && op.SetWide(op.w("Bitwise" + type, Operands(op, true)));
  }
  if (name == "rem" && IsFloat(dtype))
    return op.SetWide(op.w("Mod", Operands(op, true), {{"fmod", 1}}));
  // ONNX Runtime turns 1 / x * y into y / x, also for integers, unless a node stands between.
  if (name == "div" && IsInteger(dtype) &&
      (op.Input("X").size() == 1 || op.w.scope.unexpanded.contains(op.op().Input("X")))) {
    const Name quotient = op.w(type, Operands(op, true));
    return op.SetWide(op.w("Max", {quotient, quotient}));
  }
  // ONNX Runtime has the second list only for f32.
  const bool exists =
      among({"add", "sub", "mul", "div", "neg", "abs", "max", "min"}) ||
      (IsFloat(dtype) &&
       among({"pow", "exp", "log", "sqrt", "tanh", "sin", "cos", "floor", "ceil", "round"})) ||
      (Widened(dtype) == kF32 &&
       among({"erf", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"}));
  return exists && op.SetWide(op.w(type, Operands(op, true)));
}

bool Compare(const Node& op) {
  const std::string_view relation = op.String("relation");
  const char* type = relation == "<" ? "Less" : relation == "<=" ? "LessOrEqual" : "Equal";
  const Name holds = op.w(type, Operands(op, true));
  return op.Set("Out", relation == "!=" ? op.w("Not", {holds}) : holds);
}

bool Choose(const Node& op) { return op.SetWide(op.w("Where", Operands(op, true))); }

// A float that is too large for a narrow integer wraps as a wide one does.
bool Converted(const Node& op) {
  const DType from = op.Input("X").dtype();
  const DType through =
      IsFloat(from) && IsInteger(TypeOf(op)) && SizeOf(TypeOf(op)) < 4 ? kI64 : from;
  return op.Set("Out", op.w.Cast(op.InAs(through, "X"), through, TypeOf(op)));
}

// `x` has the result's rank, or none.
bool Expand(const Node& op, const Name& x) {
  op.w.scope.unexpanded[op.op().Output("Out")] = x;
  const DType dtype = TypeOf(op);
  const DType wide = dtype == kBF16 ? kF32 : dtype;
  const Name full = op.w("Expand", {op.w.Cast(x, dtype, wide), Listed(op, "shape", "Sizes")});
  return op.Set("Out", op.w.Cast(full, wide, dtype));
}

// Gives `x` all axes of the result, of which it has `axes`.
Name Aligned(const Node& op, const Name& x, const Dims& axes) {
  Dims others;
  for (int64_t axis = 0; axis < op.Output("Out").rank() && !axes.empty(); ++axis) {
    if (!llvm::is_contained(axes, axis)) others.push_back(axis);
  }
  return op.w.Unsqueeze(x, others);
}

bool Broadcast(const Node& op) { return Expand(op, Aligned(op, op.In("X"), op.Ints("axes"))); }

bool Constant(const Node& op) {
  const Type type = op.Output("Out");
  const std::vector<double> reals = op.Floats("elements");
  const bool fills = reals.size() == 1 && type.size() != 1;
  const Dims dims = fills ? Dims() : type.dims();
  const Name elements = op.w.Constant(
      IsInteger(type.dtype()) ? Tensor::FromInts(type.dtype(), dims, op.Ints("elements"))
                              : Tensor::FromDoubles(type.dtype(), dims, reals));
  return fills ? Expand(op, elements) : op.Set("Out", elements);
}

bool Iota(const Node& op) {
  Writer& w = op.w;
  const int64_t axis = op.Int("axis");
  const Name count =
      w("Gather", {Listed(op, "shape", "Sizes"), w.Number(static_cast<double>(axis), kI64)});
  const Name line = w("Range", {w.Number(0, kI64), count, w.Number(1, kI64)});
  return Expand(op, Aligned(op, w.Cast(line, kI64, TypeOf(op)), {axis}));
}

bool Random(const Node& op) {
  Require(op.Int("seed") == 0, "ONNX cannot draw the numbers that its seed stands for");
  Require(op.w.scope.opset < 22, "ONNX Runtime draws random numbers only up to opset 21");
  return op.Set("Out", op.w.Cast(op.w("RandomUniformLike",
                                      {op.w("ConstantOfShape", {Listed(op, "shape", "Sizes")})}),
                                 kF32, TypeOf(op)));
}

bool LengthOf(const Node& op) {
  return op.Set("Out", op.w("Gather", {op.w("Shape", {op.In("X")}),
                                       op.w.Number(static_cast<double>(op.Int("axis")), kI64)}));
}

bool Reshaped(const Node& op) {
  Writer& w = op.w;
  const Dims& from = op.Input("X").dims();
  const Dims& to = op.Output("Out").dims();
  if (MustEqual(from, to)) return op.Set("Out", op.In("X"));
  if (llvm::is_contained(to, 0)) return Expand(op, w.Number(0, TypeOf(op)));
  // A constant shape spares the run some nodes. In it, 0 keeps a length, and -1 is what is left.
  const auto open = [](Dim dim) { return !IsKnown(dim); };
  const bool one_is_open = std::ranges::count_if(to, open) == 1;
  Dims shape = to;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (open(to[axis]))
      shape[axis] = axis < from.size() && MustEqual(from[axis], to[axis]) ? 0 : -1;
  }
  if (one_is_open || !llvm::is_contained(shape, -1))
    return op.Set("Out", w("Reshape", {op.In("X"), w.List(shape)}));
  const Name sizes = Listed(op, "shape", "Sizes");
  if (w.scope.opset >= 14)
    return op.Set("Out", w("Reshape", {op.In("X"), sizes}, {{"allowzero", 1}}));
  // Here a 0 always keeps a length. Of a vector, that is either right or an error of the run.
  return op.Set("Out", w("Reshape", {w("Reshape", {op.In("X"), w.List({-1})}), sizes}));
}

bool Transposed(const Node& op) {
  return op.Set("Out", op.w("Transpose", {op.In("X")}, {{"perm", op.Ints("order")}}));
}

bool Reversed(const Node& op) {
  Writer& w = op.w;
  const Dims axes = op.Ints("axes");
  const Name back = w.List(Dims(axes.size(), -1));
  return op.Set("Out", w("Slice", {op.In("X"), back, w.List(Dims(axes.size(), -LLONG_MAX)),
                                   w.List(axes), back}));
}

bool Sliced(const Node& op) {
  Writer& w = op.w;
  const Dims& dims = op.Input("X").dims();
  const Dims starts = op.Ints("starts");
  const Dims counts = op.Ints("shape");
  Dims steps = op.Ints("steps");
  steps.resize(dims.size(), 1);
  Dims ends;
  for (size_t i = 0; i < dims.size() && starts[i] != -1; ++i) {
    const bool whole = MustEqual(dims[i], op.Output("Out").dims()[i]);
    if (!whole && counts[i] == -1) break;
    ends.push_back(whole ? LLONG_MAX : starts[i] + counts[i] * steps[i]);
  }
  const Name first = Listed(op, "starts", "Starts");
  const Name last =
      ends.size() == dims.size()
          ? w.List(ends)
          : w("Add", {first, w("Mul", {Listed(op, "shape", "Sizes"), w.List(steps)})});
  Dims axes(dims.size());
  std::iota(axes.begin(), axes.end(), 0);
  return op.Set("Out", dims.empty()
                           ? op.In("X")
                           : w("Slice", {op.In("X"), first, last, w.List(axes), w.List(steps)}));
}

bool Padded(const Node& op) {
  if (std::ranges::any_of(op.Ints("between"), std::identity())) return false;
  const Name widths =
      op.w("Concat", {Listed(op, "before", "Before"), Listed(op, "after", "After")}, {{"axis", 0}});
  return op.SetWide(op.w("Pad", {op.Wide("X"), widths, op.Wide("Value")}));
}

bool Joined(const Node& op) {
  Names parts;
  for (int i = 0; i < op.InputCount("X"); ++i) parts.push_back(op.In("X", i));
  return op.Set("Out", op.w("Concat", parts, {{"axis", op.Int("axis")}}));
}

bool Gathered(const Node& op) {
  return op.InputCount("Indices") == 1 && op.Int("batch") == 0 &&
         op.Set("Out",
                op.w("Gather", {op.In("X"), op.InAs(kI64, "Indices")}, {{"axis", op.Int("axis")}}));
}

// Only of the rows of a matrix. ScatterND would take repeated rows in any order.
bool Scattered(const Node& op) {
  Writer& w = op.w;
  const Combine combine = CombineOf(op);
  const int opset = combine == Combine::kSet ? 13 : combine <= Combine::kMul ? 16 : 18;
  if (op.Input("X").rank() != 2 || op.InputCount("Indices") != 1 ||
      op.Input("Indices").rank() != 1 || op.Int("axis") != 0 || w.scope.opset < opset)
    return false;
  // ONNX Runtime does not expand a length of 1 to 0.
  if (op.Input("X").dim(1) == 0) return op.Set("Out", op.In("X"));
  const Name rows =
      w("Expand", {w.Unsqueeze(op.InAs(kI64, "Indices"), {1}), w("Shape", {op.In("Updates")})});
  AttrList attrs;
  if (combine != Combine::kSet)
    attrs.push_back({"reduction", std::string(oarlock::NameOf(combine))});
  return op.SetWide(w("ScatterElements", {op.Wide("X"), rows, op.Wide("Updates")}, attrs));
}

bool Found(const Node& op) {
  return op.Set("Out", op.w("Squeeze", {op.w("NonZero", {op.In("X")}), op.w.List({0})}));
}

// 1 for each NaN.
Name NanMarks(Writer& w, const Name& x) {
  return w.Cast(w("Not", {w("Equal", {x, x})}), kBool, kF32);
}

bool Reduced(const Node& op) {
  Writer& w = op.w;
  const Dims axes = op.Ints("axes");
  const Combine combine = CombineOf(op);
  const DType dtype = TypeOf(op);
  const Name x = op.Wide("X");
  // Bools are counted, which also suits an empty axis.
  if (dtype == kBool && (combine == Combine::kAdd || combine == Combine::kMax))
    return op.SetWide(w.Reduce("ReduceSum", x, axes));
  if (dtype == kBool) return op.SetWide(w.Reduce("ReduceProd", x, axes));
  // ONNX Runtime adds and multiplies integers as doubles here, but not in a scan.
  if (IsInteger(dtype) && combine <= Combine::kMul) return false;
  constexpr const char* kTypes[] = {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"};
  const Name result = w.Reduce(kTypes[static_cast<int>(combine)], x, axes);
  if (combine <= Combine::kMul || !IsFloat(dtype)) return op.SetWide(result);
  // Runtimes may skip a NaN.
  const Name has_nan = w.Cast(w.Reduce("ReduceSum", NanMarks(w, x), axes), kF32, kBool);
  return op.SetWide(w("Where", {has_nan, w.Number(kNan, Widened(dtype)), result}));
}

bool Scanned(const Node& op) {
  return CombineOf(op) == Combine::kAdd &&
         op.SetWide(op.w("CumSum",
                         {op.Wide("X"), op.w.Number(static_cast<double>(op.Int("axis")), kI64)}));
}

// TopK keeps equal elements in order, and so a second one can put each NaN in its place.
bool Sorted(const Node& op) {
  Writer& w = op.w;
  const int64_t axis = op.Int("axis");
  const bool descending = op.Bool("descending");
  const DType dtype = Widened(op.Input("X").dtype());
  const Name x = op.Wide("X");
  const auto order = [&](const Name& keys) {
    return w.Top(keys, w.Length(x, axis), axis, descending).second;
  };
  if (!IsFloat(dtype)) return op.Set("Out", order(x));
  const Name first = order(w("Where", {w("Equal", {x, x}), x, w.Number(0, dtype)}));
  const Name second = order(w("GatherElements", {NanMarks(w, x), first}, {{"axis", axis}}));
  return op.Set("Out", w("GatherElements", {first, second}, {{"axis", axis}}));
}

bool Multiplied(const Node& op) { return op.SetWide(op.w("MatMul", {op.Wide("X"), op.Wide("Y")})); }

bool Convolved(const Node& op) {
  return Widened(TypeOf(op)) == kF32 && !llvm::is_contained(op.Input("X").dims(), 0) &&
         !llvm::is_contained(op.Output("Out").dims(), 0) &&
         op.SetWide(op.w("Conv", {op.Wide("X"), op.Wide("Filter")},
                         {{"strides", op.Ints("strides")},
                          {"dilations", op.Ints("dilations")},
                          {"group", op.Int("groups")}}));
}

std::string_view NameOf(const Node& op) { return op.type().substr(op.type().find('.') + 1); }

bool WriteReal(const Node& op) {
  static const auto& rules = *new std::map<std::string_view, bool (*)(const Node&)>{
      {"broadcast", Broadcast}, {"compare", Compare}, {"concat", Joined},
      {"constant", Constant},   {"conv", Convolved},  {"convert", Converted},
      {"dim", LengthOf},        {"dot", Multiplied},  {"gather", Gathered},
      {"iota", Iota},           {"nonzero", Found},   {"pad", Padded},
      {"random", Random},       {"reduce", Reduced},  {"reshape", Reshaped},
      {"reverse", Reversed},    {"scan", Scanned},    {"scatter", Scattered},
      {"select", Choose},       {"slice", Sliced},    {"sort", Sorted},
      {"transpose", Transposed}};
  const std::string_view name = NameOf(op);
  if (name == "stop_gradient") return op.Set("Out", op.In("X"));
  return rules.contains(name) ? rules.at(name)(op) : Elementwise(op, std::string(name));
}

}  // namespace

bool WritePrimitive(const Node& op) {
  std::vector<DType> types = {TypeOf(op)};
  for (const Use& use : op.op().operands()) types.push_back(use.get()->type().dtype());
  if (std::ranges::any_of(types, IsComplex)) return WriteComplex(op, NameOf(op), WriteReal);
  for (const DType dtype : types) ElementType(dtype);
  return WriteReal(op);
}

}  // namespace oarlock::to_onnx
