// What the columns of a rule cannot say.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "converters/pir/composer.h"
#include "converters/pir/graph_form.h"
#include "converters/pir/rules.h"
#include "ir/infer.h"

namespace oarlock::pir {

AttrValue AsElements(const AttrValue& numbers, DType dtype) {
  if (dtype == DType::kBool) return numbers.As(AttrKind::kBools).As(AttrKind::kLongs);
  if (IsInteger(dtype)) return numbers.As(AttrKind::kLongs);
  return numbers.As(dtype == DType::kF64 ? AttrKind::kDoubles : AttrKind::kFloats);
}

namespace {

absl::Status SetElements(Translation& op, const AttrValue& numbers) {
  const DType dtype = op.Output("Out").dtype();
  const std::string_view name = dtype == DType::kF32    ? "fp32_values"
                                : dtype == DType::kF64  ? "fp64_values"
                                : dtype == DType::kI32  ? "int32_values"
                                : dtype == DType::kI64  ? "int64_values"
                                : dtype == DType::kBool ? "bool_values"
                                                        : "";
  OARLOCK_REQUIRE(!name.empty(), "assign_value has no values of type ", dtype);
  OARLOCK_RETURN_IF_ERROR(op.Set(name, numbers));
  // Paddle 3 and OpenVINO overlook fp64_values.
  if (dtype == DType::kF64)
    op.to.attrs["values"] = op.to.attrs["fp64_values"].As(AttrKind::kScalars);
  if (!OverwrittenOperand(op.from))
    op.lowering.SetConstant(*op.from.Output(kResults), AsElements(numbers, dtype));
  return absl::OkStatus();
}

AttrValue AttrOr(const Op& op, std::string_view name, AttrValue fallback) {
  return ReadAttr(op, name).value_or(std::move(fallback));
}

}  // namespace

absl::Status FinishAssignValue(Translation& op) {
  return SetElements(op, AttrOr(op.from, "values", AttrKind::kDoubles));
}

absl::Status FinishIntArray(Translation& op) {
  const AttrValue numbers = AttrOr(op.from, "value", AttrKind::kLongs);
  OARLOCK_RETURN_IF_ERROR(op.Set("shape", std::ssize(numbers.ints)));
  return SetElements(op, numbers);
}

// In test mode there is nothing to synchronise, and a CPU build of Paddle has only the plain op.
absl::Status FinishBatchNorm(Translation& op) {
  const AttrReader attrs = op.from.attrs();
  if (!attrs.Bool("is_test") || attrs.Bool("trainable_statistics")) return absl::OkStatus();
  op.to.type = "batch_norm";
  // ProgramDesc's op refuses a larger epsilon, so that goes into the variance.
  if (attrs.Float("epsilon") <= 1e-3F || !op.Input("Variance")) return absl::OkStatus();
  Composer composer(op.lowering, op.to.inputs["Variance"][0]);
  op.to.inputs["Variance"] = {
      composer.Scale(op.to.inputs["Variance"][0], 1, attrs.Float("epsilon"))};
  op.to.outputs["VarianceOut"] = op.to.inputs["Variance"];
  return op.Set("epsilon", 0.0);
}

absl::Status FinishCast(Translation& op) {
  op.to.attrs["in_dtype"] = static_cast<int>(op.Input("X").dtype());
  return absl::OkStatus();
}

// `value` is an f32, so Paddle repeats the number as text.
absl::Status FinishFill(Translation& op) {
  const Type type = op.Output("Out");
  // Paddle 2.6's predictor crashes on a fill_constant that nothing reads.
  op.lowering.MakeRemovable(*op.from.Output(kResults));
  std::optional<AttrValue> value = ReadAttr(op.from, "value");
  if (!value) value = op.lowering.Fold(op.to.inputs["ValueTensor"]);
  if (!value) return absl::OkStatus();
  op.to.inputs.erase("ValueTensor");
  OARLOCK_RETURN_IF_ERROR(op.Set("value", *value));
  AttrValue elements = AsElements(*value, type.dtype());
  const std::string text = elements.ints.empty() ? absl::StrFormat("%.17g", value->ToFloats()[0])
                                                 : absl::StrCat(elements.ints[0]);
  if (op.from.Inputs(kOperands).empty() && type.IsStatic() && type.size() <= kMaxKnownElements) {
    if (!elements.ints.empty()) elements.ints.resize(type.size(), int64_t{elements.ints[0]});
    if (!elements.floats.empty()) elements.floats.resize(type.size(), double{elements.floats[0]});
    op.lowering.SetConstant(*op.from.Output(kResults), elements);
  }
  return op.Set("str_value", text);
}

absl::Status FinishFusedGrad(Translation& op) {
  for (std::string& functor : op.to.attrs["functor_list"].strings) {
    if (!functor.ends_with("_grad")) functor += "_grad";
  }
  return absl::OkStatus();
}

// Paddle 2.6's gather_grad is wrong on any axis but the first.
absl::Status FinishGatherGrad(Translation& op) {
  OARLOCK_REQUIRE(op.to.inputs["Axis"].empty(), "its axis is computed");
  const int rank = op.Input("Index").rank();
  OARLOCK_RETURN_IF_ERROR(FinishIndexed(op));
  const AttrValue axis = op.to.attrs["axis"];
  if (axis.ints == Dims{0}) return absl::OkStatus();
  Names& index = op.to.inputs["Index"];
  Composer composer(op.lowering, index[0]);
  if (rank != 1) index = {composer.Reshape(index[0], {-1})};
  for (std::string& gradient : op.to.inputs["Out@GRAD"]) {
    if (rank == 0) gradient = composer.Unary("unsqueeze2", gradient, {{"axes", axis.ints}});
  }
  op.to.type = "index_select_grad";
  op.to.inputs.erase("Axis");
  op.to.attrs = {{"dim", axis}};
  return absl::OkStatus();
}

// Paddle 2.6 takes the range from the number of bits.
absl::Status FinishQuantizeLinear(Translation& op) {
  const AttrReader attrs = op.from.attrs();
  const double half = std::ldexp(1.0, static_cast<int>(attrs.Int("bit_length")) - 1);
  OARLOCK_REQUIRE(
      !attrs.HasAttr("qmax") || (attrs.Float("qmin") == -half && attrs.Float("qmax") == half - 1),
      "its qmin and qmax are not those of its bit_length");
  return absl::OkStatus();
}

absl::Status FinishReduction(Translation& op) {
  const Type input = op.Input("X");
  const AttrValue& axes = op.to.attrs[op.to.type.starts_with("logsumexp") ? "axis" : "dim"];
  if (axes.kind == AttrKind::kInts && axes.ints.empty())
    OARLOCK_RETURN_IF_ERROR(op.Set("reduce_all", true));
  const Type output = op.Output("Out");
  op.to.attrs.erase("out_dtype");
  if (!output || output.dtype() == input.dtype()) return absl::OkStatus();
  OARLOCK_REQUIRE(!op.to.inputs["X"].empty(), "it has no input");
  op.to.inputs["X"] = {op.lowering.Cast(op.to.inputs["X"].at(0), output.dtype())};
  return absl::OkStatus();
}

// With a negative axis, Paddle 2.6's repeat_interleave corrupts its heap.
absl::Status FinishRepeat(Translation& op) {
  for (int64_t& axis : op.to.attrs["dim"].ints) axis += axis < 0 ? op.Input("X").rank() : 0;
  return absl::OkStatus();
}

// PIR reads the forward input for its shape, where ProgramDesc reads what the forward op recorded.
absl::Status FinishReshapeGrad(Translation& op) {
  const Names input = op.to.inputs["XShape"];
  OARLOCK_REQUIRE(input.size() == 1, "it lacks its forward input");
  const Type type = op.Input("XShape");
  if (type.rank() == op.Output("X@GRAD").rank() + 1) return absl::OkStatus();  // A beta of 3.0.
  std::string& record = op.lowering.ShapeRecordOf(input[0]);
  if (!op.lowering.IsVisible(record)) {
    record = op.lowering.Temporary(input[0] + ".XShape", ShapeRecordType(type));
    const std::string flat =
        op.lowering.Temporary(input[0] + ".flat", type.WithDims({type.size()}));
    op.lowering.Emit({"reshape2",
                      {{"X", input}},
                      {{"Out", {flat}}, {"XShape", {record}}},
                      {{"shape", Dims{-1}}}});
  }
  op.to.inputs["XShape"] = {record};
  return absl::OkStatus();
}

// Paddle 2.6 has no kernel for integers, which are round already.
absl::Status FinishRounding(Translation& op) {
  if (IsInteger(op.Input("X").dtype())) op.to.type = "assign";
  return absl::OkStatus();
}

absl::Status FinishShape64(Translation& op) {
  Names& result = op.to.outputs["Out"];
  OARLOCK_REQUIRE(result.size() == 1, "it has no result");
  const std::string narrow =
      op.lowering.Temporary(result[0] + ".i32", op.Output("Out").WithDType(DType::kI32));
  op.after.push_back(CastOp(narrow, DType::kI32, result[0], DType::kI64));
  result = {narrow};
  return absl::OkStatus();
}

// Paddle 2.6 counts the sections in the attribute, and takes no negative axis.
absl::Status FinishSplit(Translation& op) {
  if (op.to.inputs.contains("SectionsTensorList"))
    op.to.attrs["sections"] = Dims(op.to.outputs["Out"].size(), -1);
  if (!op.to.attrs.contains("axis")) return absl::OkStatus();
  for (int64_t& axis : op.to.attrs["axis"].ints) axis += axis < 0 ? op.Input("X").rank() : 0;
  return absl::OkStatus();
}

// PIR's op has no forward input to find an XShape by, and the inverse transpose needs none.
absl::Status FinishTransposeGrad(Translation& op) {
  const Dims order = op.to.attrs["axis"].ints;
  Dims inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    const int64_t axis = order[i] < 0 ? order[i] + std::ssize(order) : order[i];
    OARLOCK_REQUIRE(axis >= 0 && axis < std::ssize(order), "its perm is no permutation");
    inverse[axis] = i;
  }
  return op.Set("axis", inverse);
}

}  // namespace oarlock::pir
