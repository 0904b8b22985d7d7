#include "converters/pir/indices.h"

#include <algorithm>
#include <numeric>

#include "converters/pir/composer.h"
#include "converters/pir/graph_form.h"
#include "converters/pir/rules.h"
#include "ir/dims.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {
namespace {

// Their last result counts or locates something.
constexpr std::string_view kCounting[] = {"argmax",      "argmin", "argsort",  "topk",
                                          "nonzero",     "shape",  "shape64",  "numel",
                                          "multinomial", "nms",    "randperm", "searchsorted"};
// They move the elements of their first operand.
constexpr std::string_view kMoving[] = {
    "assign",    "broadcast_tensors", "cast",    "concat",    "expand", "flatten",        "gather",
    "gather_nd", "meshgrid",          "reshape", "slice",     "split",  "split_with_num", "squeeze",
    "stack",     "strided_slice",     "tile",    "transpose", "unbind", "unsqueeze"};
// They keep the sign, if all their operands have it.
constexpr std::string_view kCombining[] = {"add",      "arange",    "floor_divide",
                                           "multiply", "remainder", "scale"};

// The first numeric attribute of these names.
const AttrValue* FindAny(const DraftOp& op, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (op.attrs.contains(name)) return &op.attrs.at(name);
  }
  return nullptr;
}

Names* FindAny(DraftOp& op, std::initializer_list<const char*> slots, size_t count) {
  for (const char* slot : slots) {
    if (op.inputs.contains(slot) && op.inputs[slot].size() == count) return &op.inputs[slot];
  }
  return nullptr;
}

}  // namespace

llvm::DenseSet<const Variable*> FindNonNegative(
    const Graph& graph, const llvm::DenseSet<const Variable*>& overwritten) {
  llvm::DenseSet<const Variable*> found;
  const auto known = [&](const Use& use) { return use.get() && found.contains(use.get()->home()); };
  Walk(graph.top(), [&](const Op& op) {
    const std::string_view name = BaseName(op);
    const std::span<Use> operands = op.Inputs(kOperands);
    const auto is_not_negative = [&](std::string_view attr) {
      const std::vector<double> numbers = ReadAttr(op, attr).value_or(0).ToFloats();
      return std::ranges::all_of(numbers, [](double number) { return number >= 0; });
    };
    std::span<Value> results = op.Outputs(kResults);
    bool holds = false;
    if (llvm::is_contained(kCounting, name)) {
      holds = !results.empty();
      results = results.last(holds);
    } else if (name == "full" || name == "full_int_array" || name == "assign_value") {
      holds = is_not_negative("value") && is_not_negative("values");
    } else if (llvm::is_contained(kMoving, name)) {
      holds = !operands.empty() && known(operands[0]);
    } else if (llvm::is_contained(kCombining, name) || op.Is("builtin.combine") ||
               op.Is("builtin.split") || op.Is("builtin.slice")) {
      holds = std::ranges::all_of(operands, known) && is_not_negative("bias");
    }
    for (const Value& result : results) {
      if (holds && !overwritten.contains(result.home())) found.insert(result.home());
    }
  });
  return found;
}

absl::Status FinishIndexed(Translation& op) {
  Names* index = FindAny(op.to, {"Index", "Ids"}, 1);
  const Names* table = FindAny(op.to, {"X", "Input", "Out@GRAD"}, 1);
  OARLOCK_REQUIRE(index && table, "it lacks an operand");
  const Type type = op.lowering.TypeOf(table->front());
  const Type index_type = op.lowering.TypeOf(index->front());
  const AttrValue* given = FindAny(op.to, {"axis", "dim", "Axis"});
  int64_t axis = given && given->ints.size() == 1 ? given->ints[0] : 0;
  if (axis < 0 && op.to.attrs.contains("axis")) op.to.attrs["axis"].ints = {axis += type.rank()};

  const auto is_index = [&](const Use& use) {
    return op.lowering.NamesOf(use.get()) == *index && op.lowering.IsNonNegative(*use.get());
  };
  if (type.rank() == 0 || std::ranges::any_of(op.from.Inputs(kOperands), is_index))
    return absl::OkStatus();
  OARLOCK_ASSIGN_OR_RETURN(axis, NormalizeAxis(axis, type.rank()));

  Composer composer(op.lowering, index->front());
  if (const Names* computed_axis = FindAny(op.to, {"Axis"}, 1)) {
    const std::string length = composer.Apply(
        {"gather",
         {{"X", {composer.ShapeOf(table->front())}}, {"Index", {composer.Join(*computed_axis)}}}},
        DType::kI32);
    *index = {composer.FromEnd(index->front(), composer.Reshape(length, {}))};
    return absl::OkStatus();
  }
  const bool coordinates = op.to.type.find("_nd") != std::string::npos;
  const Dim count = coordinates && index_type.rank() > 0 ? index_type.dim(-1) : 1;
  if (count <= 0) return absl::OkStatus();
  const std::string length =
      !coordinates && IsKnown(type.dim(axis))
          ? composer.Constant(static_cast<double>(type.dim(axis)), index_type.dtype())
          : composer.Apply({"slice",
                            {{"Input", {composer.ShapeOf(table->front())}}},
                            {},
                            {{"axes", Dims{0}},
                             {"starts", Dims{axis}},
                             {"ends", Dims{axis + count}},
                             {"infer_flags", Dims{1}},
                             {"decrease_axis", coordinates ? Dims() : Dims{0}}}},
                           DType::kI32);
  *index = {composer.FromEnd(index->front(), length)};
  return absl::OkStatus();
}

// Paddle 3 takes values beyond the shape of the index, and ignores them.
absl::Status FinishPut(Translation& op) {
  const Type index = op.Input("Index");
  const Type values = op.Input("Value");
  if (index && values && index.rank() == values.rank() && !MayEqual(index.dims(), values.dims())) {
    std::string& name = op.to.inputs["Value"][0];
    Composer composer(op.lowering, name);
    Dims axes(index.rank());
    std::iota(axes.begin(), axes.end(), 0);
    const std::string starts = composer.Vector(Dims(axes.size()));
    name = composer.Apply(SliceOp(name, axes, starts, composer.ShapeOf(op.to.inputs["Index"][0])),
                          values.dtype());
  }
  return FinishIndexed(op);
}

}  // namespace oarlock::pir
