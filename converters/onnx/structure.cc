// Loops, branches, tensor arrays and users' ops.
#include <algorithm>

#include "converters/onnx/writer.h"
#include "ir/dims.h"
#include "ir/regions.h"
#include "ir/user_ops.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::to_onnx {
namespace {

using enum DType;

// ONNX has no undefined value, so an empty one stands in. To read it was an error.
Name Defined(Writer& w, const Value* value, Type type) {
  if (const Name name = w.Of(value); !name.empty()) return name;
  if (type.kind() == TypeKind::kArray) {
    Require(type.dtype() != kBF16, "a sequence cannot hold bf16");
    return w("SequenceEmpty", {}, {{"dtype", ElementType(type.dtype())}});
  }
  return w.Constant(Tensor::FromDoubles(type.dtype(), Dims(type.rank(), 0),
                                        std::vector<double>(type.rank() == 0)));
}

Name Test(const Node& op, std::string_view slot) { return op.w.Scalar(op.InAs(kBool, slot)); }

// The variables that a region writes, but for those that nothing reads.
struct Carried {
  Carried(const Op& op, Writer& w, const Value* also = nullptr) {
    Require(!op.regions().empty(), "it has no block");
    const Block& region = *op.regions()[0];
    size_t next = 0;
    for (const Value* argument : region.arguments()) {
      Require(argument->kind() <= ValueKind::kCaptured, "it reads what another block has saved");
      const Value* outer = OperandOf(*argument)->get();
      w.scope.names[argument] = w.Of(outer);
      if (w.scope.imaginary.contains(outer))
        w.scope.imaginary[argument] = w.scope.imaginary.lookup(outer);
      if (argument->kind() != ValueKind::kCarried) continue;
      const Value& result = op.RegionResults()[next];
      const Value* last = region.yield().Inputs(kCarriedSlot)[next++].get();
      if (also && argument->home() == also->home()) condition = last;
      if (!result.type() || (!result.HasUses() && !argument->HasUses())) continue;
      ElementType(result.type().dtype());
      arguments.push_back(argument);
      initial.push_back(outer);
      yielded.push_back(last);
      results.push_back(&result);
      types.push_back(result.type());
    }
  }

  Names NamesOf(Writer& w, std::span<const Value* const> values) const {
    Names names;
    for (const auto& [value, type] : llvm::zip(values, types))
      names.push_back(Defined(w, value, type));
    return names;
  }

  std::vector<const Value*> arguments, initial, yielded, results;
  std::vector<Type> types;
  const Value* condition = nullptr;  // What it yields for `also`.
};

// In a trial, the ops of a region have had their own turn.
void WriteRegion(const Op& op, Writer& inner) {
  if (!inner.scope.trial) WriteBlock(*op.regions()[0], inner);
}

bool Branch(const Node& op) {
  Require(op.Bool("is_scalar_condition"), "its condition is no scalar");
  const Carried carried(op.op(), op.w);
  const Names results = op.w.If(
      Test(op, "Cond"), carried.types,
      [&](Writer& inner) {
        WriteRegion(op.op(), inner);
        return carried.NamesOf(inner, carried.yielded);
      },
      [&](Writer& inner) { return carried.NamesOf(inner, carried.initial); });
  for (const auto& [value, name] : llvm::zip(carried.results, results)) op.w.Bind(*value, name);
  return true;
}

// Its region runs once.
bool Layer(const Node& op) {
  const Carried carried(op.op(), op.w);
  WriteRegion(op.op(), op.w);
  for (const auto& [value, name] :
       llvm::zip(carried.results, carried.NamesOf(op.w, carried.yielded)))
    op.w.scope.names[value] = name;
  return true;
}

bool Loop(const Node& op) {
  Writer& w = op.w;
  Carried carried(op.op(), w, op.op().Input("Condition"));
  Require(carried.condition, "it never changes its condition");
  Names operands = {"", Test(op, "Condition")};
  llvm::append_range(operands, carried.NamesOf(w, carried.initial));
  onnx::NodeProto& node = w.Add("Loop", operands, {}, static_cast<int>(carried.types.size()));
  onnx::GraphProto& body = w.AddSubgraph(node, "body");
  DescribeValue(w.scope.Fresh("iteration"), Type(kI64, {}), true, *body.add_input());
  DescribeValue(w.scope.Fresh("condition"), Type(kBool, {}), true, *body.add_input());
  for (const auto& [argument, type] : llvm::zip(carried.arguments, carried.types)) {
    const Name name = w.scope.names[argument] = w.scope.Fresh(argument->name());
    DescribeValue(name, type, false, *body.add_input());
  }
  Writer inner(w.scope, *body.mutable_node());
  WriteRegion(op.op(), inner);
  Names results = carried.NamesOf(inner, carried.yielded);
  results.insert(results.begin(), inner.Scalar(inner.Of(carried.condition)));
  carried.types.insert(carried.types.begin(), Type(kBool, {}));
  inner.Yield(body, results, carried.types);
  for (const auto& [value, name] : llvm::zip(carried.results, node.output()))
    w.scope.names[value] = name;
  return true;
}

Name Selected(const Node& op, Writer& w, const Name& mask, int first) {
  const Type type = op.Output("Out");
  const auto own = [&](Writer& inner) {
    return Names{Defined(inner, op.op().Input("X", first), type)};
  };
  if (first + 1 == op.InputCount("X")) return own(w)[0];
  return w.If(w("Equal", {mask, w.Number(first, kI64)}), {&type, 1}, own,
              [&](Writer& inner) { return Names{Selected(op, inner, mask, first + 1)}; })[0];
}

// A position past the end, which Paddle would fill up to, is an error of the run.
bool WriteToArray(const Node& op) {
  Writer& w = op.w;
  const Type type = op.Output("Out");
  const std::span<Use> kept = op.op().Kept("Out");
  const Name array = Defined(w, kept.empty() ? nullptr : kept[0].get(), type);
  const Name position = w.Scalar(op.InAs(kI64, "I"));
  const Name others = w.If(
      w("Less", {position, w("SequenceLength", {array})}), {&type, 1},
      [&](Writer& inner) { return Names{inner("SequenceErase", {array, position})}; },
      [&](Writer&) { return Names{array}; })[0];
  return op.Set("Out", w("SequenceInsert", {others, op.In("X"), position}));
}

bool Call(const Node& op) {
  if (!op.op().schema()->body) return false;
  const auto is_complex = [](const Value* value) {
    return value && IsComplex(value->type().dtype());
  };
  if (std::ranges::any_of(op.op().operands(), is_complex, &Use::get) ||
      std::ranges::any_of(op.op().results(), is_complex, [](const Value& value) { return &value; }))
    return false;
  if (op.w.scope.trial) return true;
  Names operands;
  for (const Use& use : op.op().operands()) {
    if (use.get()) operands.push_back(op.w.Of(use.get()));
  }
  const std::span<Value> results = op.op().results();
  onnx::NodeProto& node =
      op.w.Add(op.w.scope.define(op.op()), operands, {}, static_cast<int>(results.size()));
  node.set_domain(kFunctionDomain);
  for (const Value& result : results) op.w.Bind(result, Name(node.output(result.index())));
  return true;
}

}  // namespace

bool WriteStructure(const Node& op) {
  Writer& w = op.w;
  const std::string_view type = op.type();
  if (IsUserOp(op.op())) return Call(op);
  if (type == "feed" || type == "fetch") return true;
  if (type == "assign") return !IsComplex(op.Input("X").dtype()) && op.Set("Out", op.In("X"));
  if (type == "pylayer") return Layer(op);
  if (type == "while") return Loop(op);
  if (type == "conditional_block" || type == "conditional_block_infer") return Branch(op);
  if (type == "select_input")
    return op.Set("Out", Selected(op, w, w.Scalar(op.InAs(kI64, "Mask")), 0));
  if (type == "write_to_array") return WriteToArray(op);
  if (type == "read_from_array") {
    Require(!op.Has("X_W"), "ONNX has no array with gaps");
    return op.Set("Out", w("SequenceAt", {op.In("X"), w.Scalar(op.InAs(kI64, "I"))}));
  }
  if (type == "lod_array_length")
    return op.Set("Out", op.In("X").empty() ? w.List({0})
                                            : w.Unsqueeze(w("SequenceLength", {op.In("X")}), {0}));
  if (type != "tensor_array_to_tensor") return false;
  Require(!op.IsRead("OutIndex"), "ONNX does not give the lengths of the parts");
  return op.Set("Out", w("ConcatFromSequence", {op.In("X")},
                         {{"axis", op.Int("axis")}, {"new_axis", op.Bool("use_stack")}}));
}

}  // namespace oarlock::to_onnx
