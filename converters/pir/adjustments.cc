// What the columns of a counterpart cannot say.
#include <cmath>

#include "absl/strings/str_format.h"
#include "converters/pir/counterparts.h"

namespace oarlock::pir {
namespace {

// As a tensor of that type would hold them.
AttrValue AsElements(const AttrValue& numbers, DType dtype) {
  if (dtype == DType::kBool) return numbers.As(AttrKind::kBools).As(AttrKind::kLongs);
  if (IsInteger(dtype)) return numbers.As(AttrKind::kLongs);
  return numbers.As(dtype == DType::kF64 ? AttrKind::kDoubles : AttrKind::kFloats);
}

void SetElements(Translation& op, const AttrValue& numbers) {
  const DType dtype = op.Out("Out").type().dtype();
  const std::string_view name = dtype == DType::kF32    ? "fp32_values"
                                : dtype == DType::kF64  ? "fp64_values"
                                : dtype == DType::kI32  ? "int32_values"
                                : dtype == DType::kI64  ? "int64_values"
                                : dtype == DType::kBool ? "bool_values"
                                                        : "";
  Require(!name.empty(), "assign_value has no values of type ", dtype);
  op.Set(name, numbers);
  if (!OverwrittenOperand(op.pir.from)) op.elements = AsElements(numbers, dtype);
}

void CountFromStart(Translation& op, std::string_view attr) {
  const Dims axis = op.Ints(attr);
  if (!axis.empty() && axis[0] < 0) op.Set(attr, axis[0] + op.In("X").type().rank());
}

}  // namespace

void AdjustAssignValue(Translation& op) {
  SetElements(op, ReadAttr(op.pir.from, "values").value_or(AttrKind::kDoubles));
}

void AdjustIntArray(Translation& op) {
  const AttrValue numbers = ReadAttr(op.pir.from, "value").value_or(AttrKind::kLongs);
  op.Set("shape", std::ssize(numbers.ints));
  SetElements(op, numbers);
}

// In test mode there is nothing to synchronise, and a CPU build of Paddle has only the plain op.
void AdjustBatchNorm(Translation& op) {
  const AttrReader attrs = op.pir.from.attrs();
  if (!attrs.Bool("is_test") || attrs.Bool("trainable_statistics")) return;
  op.to.type = "batch_norm";
  // ProgramDesc's op refuses a larger epsilon, so that goes into the variance.
  if (attrs.Float("epsilon") <= 1e-3F || !op.In("Variance")) return;
  const Term variance = Scale(op.In("Variance"), 1, attrs.Float("epsilon"));
  op.to.In("Variance", variance.get()).Out("VarianceOut", variance.get()->home());
  op.Set("epsilon", 0.0);
}

// `value` is an f32, so Paddle repeats the number as text.
void AdjustFill(Translation& op) {
  Lowering& lowering = op.pir.lowering;
  const Variable& result = op.Out("Out");
  const Type type = result.type();
  // Paddle 2.6's predictor crashes on a fill_constant that nothing reads.
  if (!lowering.named_by.contains(&result)) op.pir.writer.MakeRemovable(result);
  std::optional<AttrValue> value = ReadAttr(op.pir.from, "value");
  if (!value) value = lowering.Fold(op.Ins("ValueTensor"));
  if (!value) return;
  op.DropSlot("ValueTensor");
  op.Set("value", *value);
  AttrValue elements = AsElements(*value, type.dtype());
  op.Set("str_value", elements.ints.empty() ? absl::StrFormat("%.17g", value->ToFloats()[0])
                                            : absl::StrCat(elements.ints[0]));
  if (!op.pir.from.operands().empty() || !type.IsStatic() || type.size() > kMaxKnownElements)
    return;
  if (!elements.ints.empty()) elements.ints.resize(type.size(), int64_t{elements.ints[0]});
  if (!elements.floats.empty()) elements.floats.resize(type.size(), double{elements.floats[0]});
  op.elements = std::move(elements);
}

void AdjustFusedGrad(Translation& op) {
  std::vector<std::string> functors = op.pir.from.attrs().Strings("functor_list");
  for (std::string& functor : functors) functor += functor.ends_with("_grad") ? "" : "_grad";
  op.Set("functor_list", functors);
}

// Paddle 2.6 takes the range from the number of bits.
void AdjustQuantizeLinear(Translation& op) {
  const AttrReader attrs = op.pir.from.attrs();
  const double half = std::exp2(attrs.Float("bit_length") - 1);
  Require(
      !attrs.HasAttr("qmax") || (attrs.Float("qmin") == -half && attrs.Float("qmax") == half - 1),
      "its qmin and qmax are not those of its bit_length");
}

void AdjustReduction(Translation& op) {
  const std::string_view axes = op.to.type.str().starts_with("logsumexp") ? "axis" : "dim";
  if (op.Has(axes) && op.Ints(axes).empty() && op.Ins(axes).empty() &&
      FindAttr(op.to.attrs, axes)->kind == AttrKind::kInts)
    op.Set("reduce_all", true);
  std::erase_if(op.to.attrs, [](const Attr& attr) { return attr.name == "out_dtype"; });
  if (!op.Outs("Out").empty()) op.SetIn("X", {Cast(op.In("X"), op.Out("Out").type().dtype())});
}

// With a negative axis, Paddle 2.6's repeat_interleave corrupts its heap.
void AdjustRepeat(Translation& op) { CountFromStart(op, "dim"); }

// PIR reads the forward input for its shape, where ProgramDesc reads what the forward op recorded.
void AdjustReshapeGrad(Translation& op) {
  const Term input = op.In("XShape");
  // A beta of Paddle 3.0 reads the record too.
  if (op.Outs("X@GRAD").empty() || input.type().rank() == op.Out("X@GRAD").type().rank() + 1)
    return;
  Variable*& record = op.pir.lowering.shape_records[input.get()->home()];
  if (!op.pir.writer.IsVisible(record))
    record = Reshape(input, {-1}).get()->op()->Output("XShape")->home();
  op.SetIn("XShape", {op.pir.Read(*record)});
}

// Paddle 2.6 has no kernel for integers, which are round already.
void AdjustRounding(Translation& op) {
  if (IsInteger(op.In("X").dtype())) op.to.type = "assign";
}

void AdjustSetValue(Translation& op) {
  const DType dtype = op.Out("Out").type().dtype();
  if (const std::optional<AttrValue> values = ReadAttr(op.pir.from, "values")) {
    Require(values->strings.empty(), "its values are not real numbers");
    op.Set("values",
           dtype == DType::kBool ? values->As(AttrKind::kBools) : AsElements(*values, dtype));
  }
  op.pir.lowering.set_values.emplace(&op.pir.from, op.to);
}

// Paddle 3's gradient op is a copy, so the overwritten slice keeps its gradient. The true one has
// zeros there, and takes its bounds from the forward op.
void AdjustSetValueGrad(Translation& op) {
  const Lowering& lowering = op.pir.lowering;
  const auto forward = lowering.set_values.find(lowering.survey.forward_ops.lookup(&op.pir.from));
  Require(forward != lowering.set_values.end(),
          "the program does not say which slice it belongs to; assign a tensor to the slice, in "
          "place of a number");
  op.to = OpSpec(forward->second).In("Input", op.In("Input").get()).Out("Out", &op.Out("Out"));
  op.Set("shape", Dims{1});
  op.Set("values", AsElements(0.0, op.Out("Out").type().dtype()));
}

void AdjustShape64(Translation& op) {
  for (OpSpec::Result& result : op.Outs("Out"))
    op.ChangeResult(result, [](Term shape) { return Cast(shape, DType::kI64); });
}

// Paddle 2.6 counts the sections in the attribute, and takes no negative axis.
void AdjustSplit(Translation& op) {
  if (op.In("SectionsTensorList")) op.Set("sections", Dims(op.Outs("Out").size(), -1));
  CountFromStart(op, "axis");
}

// PIR's op has no forward input to find an XShape by, and the inverse transpose needs none.
void AdjustTransposeGrad(Translation& op) {
  const Dims order = op.Ints("axis");
  Dims inverse(order.size());
  for (int i = 0; i < std::ssize(order); ++i)
    inverse[OrRaise(NormalizeAxis(order[i], static_cast<int>(order.size())))] = i;
  op.Set("axis", inverse);
}

}  // namespace oarlock::pir
