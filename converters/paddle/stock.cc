#include "converters/paddle/stock.h"

#include <algorithm>
#include <map>

#include "absl/strings/strip.h"
#include "ir/rewrite/legalize.h"
#include "ir/user_ops.h"
#include "ops/prim/simpler.h"

namespace oarlock {
namespace {

// A rule may build simpler primitives too, which Legalize then converts in turn.
using PrimitiveRule = Term (*)(const OpTerms& op, Term x);

// Most of Paddle's kernels take only 32 or 64 bits.
Term Wide(Term x) {
  return SizeOf(x.dtype()) >= 4 ? x : Convert(x, IsFloat(x.dtype()) ? DType::kF32 : DType::kI32);
}

Term Binary(std::string_view type, const OpTerms& op) {
  return op.Call(type, {Wide(op.In("X")), Wide(op.In("Y"))});
}

// Paddle takes sizes as an attribute, or else as a list of tensors.
void AddSizes(OpSpec& spec, Emitter& emitter, std::string_view attr, std::string_view list,
              const Shape& sizes) {
  Dims numbers;
  std::vector<Value*> tensors;
  for (const Size& size : sizes) {
    numbers.push_back(size.known() ? size.number() : -1);
    tensors.push_back(Full(emitter, size, DType::kI32, {1}).get());
  }
  spec.Attr(attr, numbers);
  if (!std::ranges::all_of(sizes, &Size::known)) spec.In(list, tensors);
}

Term Sized(std::string_view type, Term x, std::string_view list, const Shape& shape) {
  // To reshape2 and expand_v2, a length of 0 means something else.
  const bool empty = std::ranges::count(DimsOf(shape), 0) > 0;
  OpSpec spec(empty ? "fill_constant" : type);
  empty ? spec.Attr("dtype", static_cast<int>(x.dtype())) : spec.In("X", x.get());
  AddSizes(spec, x.emitter(), "shape", empty ? "ShapeTensorList" : list, shape);
  return x.emitter().Emit(std::move(spec)).main();
}

void RequireFewAxes(int64_t rank) { Require(rank <= 6, "Paddle takes at most 6 axes here"); }

// Paddle's result for a NaN depends on the order of the operands.
Term Extreme(std::string_view type, const OpTerms& op, Term x) {
  const Term y = op.In("Y");
  const Term plain = Convert(Binary(type, op), x.dtype());
  return IsFloat(x.dtype()) ? Select(IsNan(x), x, Select(IsNan(y), y, plain)) : plain;
}

Term Compare(const OpTerms& op, Term x) {
  const std::string_view relation = op.String("relation");
  if (relation[0] == '<') return Binary(relation == "<" ? "less_than" : "less_equal", op);
  // Paddle's `equal` lets floats differ by 1e-8.
  const Term equal =
      IsFloat(x.dtype()) ? (x <= op.In("Y")) & (op.In("Y") <= x) : Binary("equal", op);
  return relation == "==" ? equal : ~equal;
}

Term Expanded(const OpTerms& op, Term x) {
  const Shape shape = ListedSizes(op, "shape", "Sizes");
  RequireFewAxes(std::ssize(shape));
  Shape aligned(shape.size(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) aligned[op.Ints("axes")[axis]] = Length(x, axis);
  return Sized("expand_v2", Wide(Reshape(x, aligned)), "expand_shapes_tensor", shape);
}

Term Sliced(const OpTerms& op, Term x) {
  RequireFewAxes(x.rank());
  const Shape starts = ListedSizes(op, "starts", "Starts");
  const Dims steps = op.Ints("steps").empty() ? Dims(x.rank(), 1) : op.Ints("steps");
  Shape ends = ListedSizes(op, "shape", "Sizes");
  for (int axis = 0; axis < x.rank(); ++axis) ends[axis] = starts[axis] + ends[axis] * steps[axis];
  OpSpec spec(op.Ints("steps").empty() ? "slice" : "strided_slice");
  if (spec.type != "slice") spec.Attr("strides", steps);
  AddSizes(spec.In("Input", Wide(x).get()).Attr("axes", AllAxes(x)), op, "starts",
           "StartsTensorList", starts);
  AddSizes(spec, op, "ends", "EndsTensorList", ends);
  return op.emitter().Emit(std::move(spec)).main();
}

Term Scattered(const OpTerms& op, Term x) {
  const auto [matrix, rows, shape] = PickedRows(op, Wide(x));
  const Term updates = Wide(Reshape(op.In("Updates"), {Length(rows, 0), Length(matrix, 1)}));
  const Combine combine = CombineOf(op);
  const Term column = Unsqueeze(rows, 1);
  const char* reduce = combine == Combine::kMul   ? "mul"
                       : combine == Combine::kMax ? "amax"
                                                  : "amin";
  return Reshape(
      combine == Combine::kSet ? op.Call("scatter", {matrix, rows, updates})
      : combine == Combine::kAdd
          ? op.Call("scatter_nd_add", {matrix, column, updates})
          : op.Call("put_along_axis", {matrix, BroadcastTo(column, ShapeOf(updates)), updates},
                    {{"Axis", 0}, {"Reduce", reduce}}),
      ShapeOf(x));
}

Term Convolved(const OpTerms& op, Term x) {
  Dims strides = op.Ints("strides");
  Dims dilations = op.Ints("dilations");
  if (x.rank() == 3) {
    return Squeeze(Conv(Unsqueeze(x, 2), Unsqueeze(op.In("Filter"), 2), {1, strides[0]},
                        {1, dilations[0]}, op.Int("groups")),
                   2);
  }
  return op.Call(x.rank() == 4 ? "conv2d" : "conv3d", {Wide(x), Wide(op.In("Filter"))},
                 AttrsFor("conv2d", op));
}

Term Folded(const OpTerms& op, Term x, std::array<std::string_view, 4> types,
            const AttrList& attrs) {
  return op.Call(types[static_cast<int>(CombineOf(op))], {Wide(x)}, attrs);
}

// A primitive that is not here has an op of its own name.
const std::map<std::string_view, PrimitiveRule>& Rules() {
  using Context = const OpTerms&;
  static const auto& rules = *new std::map<std::string_view, PrimitiveRule>{
      {"neg", [](Context, Term x) { return x * -1; }},
      {"not", [](Context op, Term x) { return op.Call("bitwise_not", {x}); }},
      {"round",  // Paddle's takes a half away from zero.
       [](Context op, Term x) {
         const Term away = op.Call("round", {Wide(x)});
         return Select(Abs(Wide(x) - away) < 0.5, away, op.Call("round", {Wide(x) / 2}) * 2);
       }},
      {"add", [](Context op, Term) { return Binary("elementwise_add", op); }},
      {"sub", [](Context op, Term) { return Binary("elementwise_sub", op); }},
      {"mul", [](Context op, Term) { return Binary("elementwise_mul", op); }},
      {"div", [](Context op, Term) { return Binary("elementwise_div", op); }},
      {"pow", [](Context op, Term) { return Binary("elementwise_pow", op); }},
      {"rem",
       [](Context op, Term x) {
         const Term rest = op.Call("elementwise_mod", {Abs(Wide(x)), Abs(Wide(op.In("Y")))});
         return Select(x < 0, -rest, rest);
       }},
      {"max", [](Context op, Term x) { return Extreme("elementwise_max", op, x); }},
      {"min", [](Context op, Term x) { return Extreme("elementwise_min", op, x); }},
      {"and", [](Context op, Term x) { return op.Call("bitwise_and", {x, op.In("Y")}); }},
      {"or", [](Context op, Term x) { return op.Call("bitwise_or", {x, op.In("Y")}); }},
      {"xor", [](Context op, Term x) { return op.Call("bitwise_xor", {x, op.In("Y")}); }},
      {"polygamma", [](Context, Term) -> Term { Raise(Invalid("Paddle's order is no tensor")); }},
      {"compare", Compare},
      {"select",
       [](Context op, Term x) {
         return op.Call("where", {op.In("Test"), Wide(x), Wide(op.In("Y"))});
       }},
      {"convert",
       [](Context op, Term x) {
         return op.Call("cast", {x},
                        {{"out_dtype", static_cast<int>(*ParseDType(op.String("type")))}});
       }},
      {"stop_gradient", [](Context, Term x) { return x; }},
      {"dim", [](Context op, Term x) { return Pick(op.Call("shape", {x}), 0, op.Int("axis")); }},
      {"iota",
       [](Context op, Term) {
         const Shape shape = ListedSizes(op, "shape", "Sizes");
         const Size length = shape[op.Int("axis")];
         const auto bound = [&](const Size& size) { return Full(op, size, DType::kI64, {1}); };
         const Term line = op.Call("range", {bound(0), bound(length), bound(1)});
         return BroadcastTo(Reshape(line, {length}), shape, {op.Int("axis")});
       }},
      {"random",
       [](Context op, Term) {
         OpSpec spec("uniform_random");
         spec.Attr("min", 0.0).Attr("max", 1.0).Attr("seed", op.Int("seed"));
         AddSizes(spec, op, "shape", "ShapeTensorList", ListedSizes(op, "shape", "Sizes"));
         return op.emitter().Emit(std::move(spec)).main();
       }},
      {"broadcast", Expanded},
      {"reshape",
       [](Context op, Term x) {
         return Sized("reshape2", x, "ShapeTensor", ListedSizes(op, "shape", "Sizes"));
       }},
      {"transpose",
       [](Context op, Term x) {
         return op.Call("transpose2", {Wide(x)}, {{"axis", op.Ints("order")}});
       }},
      {"reverse",
       [](Context op, Term x) { return op.Call("flip", {Wide(x)}, {{"axis", op.Ints("axes")}}); }},
      {"slice", Sliced},
      {"pad", PadByConcat},
      {"concat",
       [](Context op, Term) { return op.Call("concat", op.Ins("X"), {{"axis", op.Int("axis")}}); }},
      {"gather",
       [](Context op, Term x) {
         const auto [matrix, rows, shape] = PickedRows(op, Wide(x));
         return Reshape(op.Call("gather", {matrix, rows}), shape);
       }},
      {"scatter", Scattered},
      {"nonzero", [](Context op, Term x) { return Flatten(op.Call("where_index", {x})); }},
      {"reduce",
       [](Context op, Term x) {
         if (op.Ints("axes").empty()) return x;  // Paddle would reduce all.
         return Folded(op, x, {"reduce_sum", "reduce_prod", "reduce_max", "reduce_min"},
                       {{"dim", op.Ints("axes")}});
       }},
      {"scan",
       [](Context op, Term x) {
         return Folded(op, x, {"cumsum", "cumprod", "cummax", "cummin"},
                       {{CombineOf(op) == Combine::kMul ? "dim" : "axis", op.Int("axis")}});
       }},
      {"window", WindowByReduce},
      {"sort",
       [](Context op, Term x) {
         return op.emitter().Emit("argsort", {{"X", {Wide(x)}}},
                                  AttrsFor("argsort", op))["Indices"];
       }},
      {"dot", [](Context op, Term) { return Binary("matmul_v2", op); }},
      {"conv", Convolved},
      {"fft",
       [](Context op, Term x) {
         const bool inverse = op.Bool("inverse");
         // The norm is named after the direction that divides.
         return op.Call("fft_c2c", {x},
                        {{"axes", Dims{op.Int("axis")}},
                         {"forward", !inverse},
                         {"normalization", inverse ? "forward" : "backward"}});
       }},
  };
  return rules;
}

void ConvertConstant(Conversion& conversion) {
  const AttrReader attrs = conversion.op().attrs();
  const Type type = conversion.op().results()[0].type();
  Emitter& emitter = conversion.emitter();
  if (type.size() == 0) {
    return conversion.Replace({emitter.Call(
        "fill_constant", {}, {{"shape", type.dims()}, {"dtype", static_cast<int>(type.dtype())}})});
  }
  const Dims dims = attrs.Floats("elements").size() == 1
                        ? Dims(type.size() == 1 ? type.rank() : 0, 1)
                        : type.dims();
  const Tensor tensor = IsInteger(type.dtype())
                            ? Tensor::FromInts(type.dtype(), dims, attrs.Ints("elements"))
                            : Tensor::FromDoubles(type.dtype(), dims, attrs.Floats("elements"));
  Value* value = conversion.rewriter().CreateConstant(tensor);
  if (!value) value = conversion.rewriter().CreateWeight(tensor, {});
  Require(value, "Paddle has no op for these elements");
  conversion.Replace({BroadcastTo(emitter(value), AsShape(type.dims()))});
}

// A custom op of Paddle's takes `float`.
AttrList ForCustomKernel(const Op& op) {
  using enum AttrKind;
  AttrList attrs = op.stored_attrs();
  for (auto& [name, value] : attrs)
    value = value.As(value.kind == kDouble    ? kFloat
                     : value.kind == kDoubles ? kFloats
                                              : value.kind);
  return attrs;
}

bool ConvertPrimitive(Conversion& conversion) {
  Require(!IsUserOp(conversion.op()) || conversion.op().schema()->body,
          "it has no body; to keep it for a custom kernel, name it in --keep-ops, or keep_ops=");
  std::string_view name = conversion.op().type().str();
  if (!absl::ConsumePrefix(&name, "prim.")) return false;
  if (name == "constant") return ConvertConstant(conversion), true;
  const DType dtype =
      conversion.op().Output("Out") ? conversion.op().Output("Out")->type().dtype() : DType::kF32;
  conversion.ReplaceByBody([&](BodyContext& op) {
    const Term x = op.Has("X") ? op.In("X") : Term();
    const auto rule = Rules().find(name);
    const Term result = rule != Rules().end() ? rule->second(op, x)
                        : op.Has("Y")         ? Binary(name, op)
                                              : op.Call(name, {Wide(x)});
    op.Set("Out", Convert(result, dtype));
  });
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Graph>> ForStockPaddle(const Graph& graph,
                                                      std::span<const std::string> kept) {
  const auto is_kept = [&](const Schema* schema) {
    return schema && schema->user &&
           (std::ranges::count(kept, schema->type) || std::ranges::count(kept, schema->user->name));
  };
  for (const std::string& type : kept) {
    const auto is_named = [&](const Schema* op) {
      return op->type == type || op->user->name == type;
    };
    OARLOCK_REQUIRE(std::ranges::any_of(graph.user_ops(), is_named), "the op ", type,
                    " cannot be kept, since the program has no user's op of that name");
  }
  const auto takes = [&](const Op& op) {
    return !HasTrait(op, Trait::kOarlockOnly) || is_kept(op.schema());
  };
  const auto takes_all = [&](const Block* block) {
    return std::ranges::all_of(block->ops(), takes);
  };
  if (kept.empty() && std::ranges::all_of(graph.blocks(), takes_all)) return nullptr;
  std::unique_ptr<Graph> copy = Clone(graph);
  OARLOCK_ASSIGN_OR_RETURN(KnownValues known, InferTypes(*copy));
  Record record(*copy);
  Rewriter rewriter(*copy, record, {.pass = "export", .goal = Goal::kRun});
  OARLOCK_ASSIGN_OR_RETURN(
      const std::vector<Leftover> leftovers,
      Legalize(rewriter, {"export", takes, ConvertPrimitive}, std::move(known)));
  OARLOCK_RETURN_IF_ERROR(
      RefuseLeftovers(leftovers, "stock Paddle cannot run these ops; an .oir file keeps them:"));
  rewriter.Finish();
  Walk(copy->top(), [&](Op& op) {
    if (is_kept(op.schema())) Builder(*copy).SetAttrs(op, ForCustomKernel(op));
  });
  return copy;
}

}  // namespace oarlock
